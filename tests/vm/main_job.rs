//! From a blank machine to a Ready node.

use anyhow::Result;
use muster_lab::{
    CommandExt, Daemon, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site, skip_unless_enabled, tethered, wait_until,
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

fn crash_in(daemon: &mut Daemon, state: &str) -> Result<()> {
    assert_eq!(daemon.state(NODE)?, state);
    daemon.kill()?;
    daemon.start()
}

#[test]
fn kill_9_in_each_state_and_the_machine_still_joins_installed_once() -> Result<()> {
    skip_unless_enabled!();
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
        wait_for_text(&daemon, "last_seen", "iPXE")?;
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
        daemon.kill()?;
        daemon.start()?;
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
