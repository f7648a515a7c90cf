//! A kickstart file's own scripts, run in a guest that boots from an ISO.

use std::{fs, net::Ipv4Addr};

use anyhow::Result;
use muster_lab::{
    CommandExt, Firmware, Guest, Hardware, Lab, NODE, NODE_IP, NODE_MAC, Site,
    artefacts::{live_system, overlay},
    make_iso, skip_unless_enabled, wait_until,
};

use crate::story::*;

const TREEINFO: &str = "[header]\nversion = 1.2\n[release]\nname = Rocky Linux\nshort = Rocky\nversion = 9.6\n\
    [tree]\narch = x86_64\nvariants = BaseOS\n[variant-BaseOS]\nid = BaseOS\nrepository = .\npackages = Packages\n\
    [images-x86_64]\nkernel = images/pxeboot/vmlinuz\ninitrd = images/pxeboot/initrd.img\n";

/// The system that stands in for Rocky has systemd-networkd, and no NetworkManager.
const KEYS: &str = r#"
disk = { serial = "SYSTEM" }
admin = "ops"
files = { path = "/etc/systemd/network/lab.network", content = "[Match]\nType=ether\n[Network]\nDHCP=ipv4\n[DHCPv4]\nClientIdentifier=mac\n" }
post_scripts = { run = "id -un ops >/made-by-script" }
"#;

/// What the installer's sshd says to a stranger.
fn ways_to_log_in(lab: &Lab, address: Ipv4Addr) -> Result<String> {
    let mut ssh = lab.namespace().command("ssh");
    ssh.args(["-F", "/dev/null", "-oBatchMode=yes", "-oPubkeyAuthentication=no", "-oStrictHostKeyChecking=no"]);
    ssh.args(["-oUserKnownHostsFile=/dev/null", &format!("root@{address}"), "true"]);
    Ok(ssh.checked().map_or_else(|refusal| refusal.to_string(), |_| "no way needed".to_owned()))
}

#[test]
fn pre_onerror_and_post_carry_a_machine_through_a_failure_to_installed() -> Result<()> {
    skip_unless_enabled!(full);
    let (live, payload) = (live_system()?, fs::read(Guest::Base.image()?.path)?);
    Lab::run(|lab| {
        let stand_in = overlay(lab.directory(), &[("stand-in", 0o755, include_str!("anaconda.sh"))])?;
        let (iso, initrd) =
            (lab.directory().join("rocky.iso"), [fs::read(stand_in)?, fs::read(&live.initrd)?].concat());
        let contents = [
            (".treeinfo", TREEINFO.as_bytes()),
            ("images/pxeboot/vmlinuz", &fs::read(&live.kernel)?),
            ("images/pxeboot/initrd.img", &initrd),
            ("repodata/repomd.xml", b"<repomd/>"),
            ("Packages/system.img.zst", &payload),
        ];
        make_iso(&iso, "Rocky-9-6-x86_64-dvd", &contents)?;
        let daemon =
            lab.muster(muster(), &Site::with_installer("kickstart", &format!("iso = {iso:?}")).profile(KEYS))?;
        let (data, system) = (lab.blank_disk("DATA", 64)?, lab.blank_disk("SYSTEM", 512)?);
        fs::write(&data.path, b"data without any signature".repeat(1 << 18))?;
        let data_before = data.sha256()?;
        let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&data, &system]))?;

        wait_for_text(&daemon, "status", "muster install node1 --wipe")?;
        let refusal = ways_to_log_in(lab, NODE_IP.parse()?)?;
        assert!(refusal.contains("Permission denied (publickey)"), "{refusal}");
        daemon.cli(&["install", NODE, "--wipe"])?;
        wait_until("the installer's failure", PATIENCE, || Ok(daemon.state(NODE)? == "failed"))?;
        let failure = &daemon.machine(NODE)?["failure"];
        assert_eq!(failure["cause"], "pyanaconda.errors.NonInteractiveError: missing packages: \"nonesuch\"");
        assert!(failure["log"].to_string().contains("CRT exception: Traceback"));
        assert!(ssh(&daemon, "cat /tmp/muster-storage.ks")?.contains("--drives=vdb\n"));

        daemon.cli(&["install", NODE, "--wipe"])?;
        wait_for_state(&daemon, "installed")?;
        assert_eq!(events(&daemon, "order-delivered")?, ["\"was given its order over SSH\""; 3]);
        assert!(events(&daemon, "installing")?.concat().contains("Anaconda: Install the payload"));
        let id = daemon.machine(NODE)?["install"]["id"].to_string().replace('"', "");
        let facts = "hostname; cat /made-by-script /etc/muster/install-id; ls /etc/NetworkManager/system-connections";
        assert_eq!(ssh(&daemon, facts)?, format!("node1\nops\n{id}\nmuster0.nmconnection"));
        let entries = ssh(&daemon, "cat /boot-entries")?;
        let number = |mark| entries.lines().find(|line| line.contains(mark)).map(|line| &line[4..8]).unwrap_or("none");
        assert!(entries.contains(&format!("BootOrder: {},{},", number("PXEv4"), number("Rocky"))), "{entries}");
        vm.stop()?;
        assert!(fs::read(&system.path)?[2047 * 512..].starts_with(format!("muster-install-id={id}\n").as_bytes()));
        assert_eq!(data.sha256()?, data_before);
        Ok(())
    })
}
