//! From a blank machine to a Ready node.

use std::fs;

use anyhow::{Context, Result};
use muster_lab::{
    CommandExt, Daemon, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Process, Site, skip_unless_enabled, tethered,
    wait_until,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::story::*;

#[test]
fn the_demo_ends_on_a_ready_node() -> Result<()> {
    skip_unless_enabled!();
    let shown = tethered(muster().with_file_name("muster-demo")).arg(muster()).checked()?;
    for step in ["ssh-ready", "was given its order over SSH", "told to boot its disk", "its node is Ready"] {
        assert!(shown.contains(step), "{step:?} is missing from:\n{shown}");
    }
    assert!(shown.lines().any(|line| line.split_whitespace().take(2).eq([NODE, "Ready"])), "{shown}");
    Ok(())
}

#[test]
fn ctrl_c_ends_the_demo_and_leaves_nothing_behind() -> Result<()> {
    skip_unless_enabled!();
    let scratch = tempfile::tempdir()?;
    let log = scratch.path().join("demo.log");
    let mut demo = Process::spawn_logged(tethered(muster().with_file_name("muster-demo")).arg(muster()), &log)?;
    // Other stories may have their turn first.
    wait_until("the machine to netboot", PATIENCE * 4, || Ok(fs::read_to_string(&log)?.contains("its firmware")))?;
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", demo.id()))?;
    let folders: Vec<String> = children.split_whitespace().map(|child| format!("/proc/{child}")).collect();
    let commands: String = folders.iter().flat_map(|it| fs::read_to_string(format!("{it}/cmdline"))).collect();
    let config = commands.split('\0').find(|word| word.ends_with("muster.toml")).context("muster is not running")?;
    assert!(commands.contains("qemu-system") && commands.contains("kube-apiserver"), "{commands}");

    kill(Pid::from_raw(demo.id().try_into()?), Signal::SIGINT)?;
    assert_eq!(demo.wait(PATIENCE)?.code(), Some(130));
    for left in folders.iter().map(String::as_str).chain([config]) {
        assert!(!fs::exists(left)?, "{left} is left");
    }
    Ok(())
}

fn crash_in(daemon: &mut Daemon, state: &str) -> Result<()> {
    assert_eq!(daemon.state(NODE)?, state);
    daemon.kill()?;
    daemon.start()
}

#[test]
fn kill_9_in_each_state_and_the_machine_still_joins_installed_once() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        const MEMBER: &str = "cluster = \"demo\"\nrole = \"worker\"";
        let cluster = lab.control_plane()?;
        let mut daemon =
            lab.muster(muster(), &Site::new(Guest::Node).joining(&cluster).profile("http_order_after = false"))?;
        // `awaiting-install` and `installed` last an instant, unless SSH and the cluster are held back.
        block_ssh(lab)?;
        edit_config(lab, |config| config.replace(MEMBER, "# member"))?;
        crash_in(&mut daemon, "pending")?;

        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;
        wait_for_text(&daemon, "last_seen", "its loader")?;
        crash_in(&mut daemon, "booting")?;
        wait_for_state(&daemon, "awaiting-install")?;
        crash_in(&mut daemon, "awaiting-install")?;
        allow_ssh(lab)?;
        wait_for_text(&daemon, "last_seen", "installing: ")?;
        crash_in(&mut daemon, "installing")?;
        wait_for_state(&daemon, "rebooting")?;
        crash_in(&mut daemon, "rebooting")?;
        wait_for_state(&daemon, "installed")?;
        edit_config(lab, |config| config.replace("# member", MEMBER))?;
        crash_in(&mut daemon, "installed")?;

        let tokens = || cluster.kubectl(&["get", "secrets", "--namespace", "kube-system", "--output", "yaml"]);
        let before = tokens()?;
        wait_until("a join token", PATIENCE, || Ok(tokens()? != before))?;
        wait_until("kubeadm to run", PATIENCE, || {
            daemon.command(&["ssh", NODE, "test -e /var/log/muster-join.log"]).succeeds()
        })?;
        crash_in(&mut daemon, "joining")?;
        assert_eq!(events(&daemon, "joining")?.len(), 1);
        wait_for_state(&daemon, "joined")?;
        crash_in(&mut daemon, "joined")?;

        assert!(cluster.is_ready(NODE)?);
        assert_eq!((daemon.state(NODE)?.as_str(), writes(&daemon)?), ("joined", 1));
        assert_eq!(ssh(&daemon, "hostname")?, NODE);
        let root_mib: u64 = ssh(&daemon, "df --block-size=1M --output=size / | tail -n 1")?.parse()?;
        assert!(root_mib > 3500, "the root file system was not grown: {root_mib} MiB");
        vm.stop()
    })
}
