//! A machine that nobody has declared.

use anyhow::Result;
use muster_lab::{Firmware, Guest, Hardware, Lab, NODE, NODE_IP, NODE_MAC, Site, skip_unless_enabled, wait_until};

use crate::story::*;

#[test]
fn an_unknown_machine_is_discovered_added_held_installed_and_rescued() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let mut daemon = lab.muster(muster(), &Site::new(Guest::Base))?;
        edit_config(lab, |config| {
            let declared = config.find("[machine.").unwrap_or(config.len());
            config[..declared].replace("[network.lab]", "[network.lab]\ndiscovery = true")
        })?;
        daemon.kill()?;
        daemon.start()?;
        let disk = lab.blank_disk("SYSTEM", 512)?;
        disk.fill_with(Guest::Base)?;
        let before = disk.sha256()?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&disk]))?;
        let wait = |who, goal| daemon.cli(&["wait", who, "--for", goal, "--timeout", &PATIENCE.as_secs().to_string()]);

        wait(NODE_MAC, "discovered")?;
        let facts = daemon.machine(NODE_MAC)?["facts"].clone();
        assert_eq!((&facts["disks"][0]["serial"], &facts["nics"][0]["mac"]), (&"SYSTEM".into(), &NODE_MAC.into()));
        assert!(facts["cpus"].as_u64() > Some(0) && facts["memory_bytes"].as_u64() > Some(256 << 20), "{facts}");
        assert!(daemon.cli(&["ssh", NODE_MAC, "cat /proc/cmdline"])?.contains("rescue.sh"));

        let keys = ["--mac", NODE_MAC, "--ip", NODE_IP, "--profile", "node", "--disk", "serial=SYSTEM"];
        daemon.cli(&[&["machine", "add", NODE], &keys[..]].concat())?;
        assert!(daemon.cli(&["install", NODE, "--wipe", "--dry-run"])?.contains("would wipe /dev/"));
        wait_for_text(&daemon, "status", "not every disk is blank")?;
        daemon.cli(&["install", NODE, "--hold"])?;
        wait_for_text(&daemon, "status", "held in its installer")?;
        wait_for_text(&daemon, "last_seen", "heartbeat")?;
        assert_eq!(disk.sha256()?, before);

        let netboots = events(&daemon, "netboot")?.len();
        daemon.cli(&["install", NODE, "--wipe"])?;
        wait(NODE, "installed")?;
        assert_eq!(events(&daemon, "netboot")?.len(), netboots);
        ssh(&daemon, "echo precious >/root/file && sync")?;

        daemon.cli(&["boot", NODE, "--once", "rescue"])?;
        vm.reset()?;
        wait(NODE, "rescue")?;
        let rescued = disk.sha256()?;
        assert!(ssh(&daemon, "cat /proc/cmdline")?.contains("rescue.sh"));
        let machine = daemon.machine(NODE)?;
        assert_eq!(
            (&machine["state"], &machine["facts"]["disks"][0]["install_id"]),
            (&"installed".into(), &machine["install"]["id"])
        );
        wait_for_text(&daemon, "last_seen", "heartbeat")?;
        assert_eq!(disk.sha256()?, rescued);

        daemon.cli(&["cancel", NODE])?;
        wait_until("the installed system", PATIENCE, || {
            Ok(ssh(&daemon, "cat /root/file").is_ok_and(|text| text == "precious"))
        })?;
        assert_eq!(writes(&daemon)?, 1);
        Ok(())
    })
}
