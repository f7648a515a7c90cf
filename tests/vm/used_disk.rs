//! A machine that holds someone's data.

use std::fs;

use anyhow::Result;
use muster_lab::{Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site, skip_unless_enabled};

use crate::story::*;

#[test]
fn a_used_disk_is_untouched_until_wipe_and_a_deleted_database_wipes_nothing() -> Result<()> {
    skip_unless_enabled!();
    Lab::run(|lab| {
        let site =
            Site::new(Guest::Base).profile("http_order_after = \"3s\"").machine("disk = { serial = \"SYSTEM\" }");
        let mut daemon = lab.muster(muster(), &site)?;
        let (system, data) = (lab.blank_disk("SYSTEM", 512)?, lab.blank_disk("DATA", 64)?);
        system.fill_with(Guest::Base)?;
        fs::write(&data.path, b"data without any signature".repeat(1 << 18))?;
        let (system_before, data_before) = (system.sha256()?, data.sha256()?);
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&system, &data]))?;

        wait_for_text(&daemon, "status", "muster install node1 --wipe")?;
        // By the first heartbeat the runtime has asked for an order and gone without.
        wait_for_text(&daemon, "last_seen", "heartbeat")?;
        assert!(!daemon.command(&["install", NODE]).output()?.status.success());
        assert!(ssh(&daemon, "cat /proc/cmdline")?.contains("muster.status="));
        assert_eq!((daemon.state(NODE)?.as_str(), writes(&daemon)?), ("awaiting-install", 0));
        assert_eq!(system.sha256()?, system_before);

        block_ssh(lab)?;
        daemon.cli(&["install", NODE, "--wipe"])?;
        wait_for_state(&daemon, "installing")?;
        assert_eq!(events(&daemon, "order-delivered")?, ["\"fetched its order over HTTP\""]);
        allow_ssh(lab)?;
        wait_for_state(&daemon, "installed")?;
        let install = daemon.machine(NODE)?["install"]["id"].clone();
        ssh(&daemon, "echo precious >/root/file && sync")?;

        daemon.kill()?;
        for suffix in ["", "-wal", "-shm"] {
            fs::remove_file(lab.state_dir().join(format!("muster.db{suffix}")))?;
        }
        daemon.start()?;
        assert_eq!(daemon.state(NODE)?, "pending");
        vm.reset()?;
        wait_for_state(&daemon, "installed")?;
        assert_eq!((events(&daemon, "adopted")?.len(), writes(&daemon)?), (1, 0));
        assert_eq!(daemon.machine(NODE)?["install"]["id"], install);
        assert_eq!(ssh(&daemon, "cat /root/file")?, "precious");
        vm.stop()?;
        assert_eq!(data.sha256()?, data_before);
        Ok(())
    })
}
