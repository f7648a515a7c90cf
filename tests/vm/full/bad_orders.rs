//! The runtime's own checks, which stand between a wrong order and a disk.

use std::{fs, os::unix::fs::FileExt};

use anyhow::Result;
use muster_lab::{Daemon, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site, skip_unless_enabled, wait_until};

use crate::story::*;

const DISK_MIB: u64 = 512;

/// Places an order that is right in every way but `change`, and that muster has not given.
fn place(daemon: &Daemon, number: usize, change: &str) -> Result<()> {
    let order = format!(
        "ORDER_ACTION=install ORDER_BOOT_ID=$BOOT_ID INSTALL_ID={number:032} ORDER_WIPE=yes DISK_PATH=/dev/vda \
         DISK_SERIAL=SYSTEM DISK_WWN= DISK_BYTES={} {change}; system_files() {{ :; }}",
        DISK_MIB << 20
    );
    ssh(daemon, &format!("cd /run/muster && echo '{order}' >order.new && mv order.new order")).map(drop)
}

#[test]
fn the_runtime_refuses_wrong_orders_and_a_damaged_image() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &Site::new(Guest::Base).machine("disk = \"/dev/vda\""))?;
        let disk = lab.blank_disk("SYSTEM", DISK_MIB)?;
        disk.fill_with(Guest::Base)?;
        let before = disk.sha256()?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&disk]))?;
        wait_for_state(&daemon, "awaiting-install")?;

        let refusals = [
            ("ORDER_BOOT_ID=earlier", "an order for another boot"),
            ("", "muster withdrew the order"),
            ("DISK_SERIAL=OTHER", "the order is for 'OTHER'"),
            ("DISK_WWN=0x5", "the order is for '0x5'"),
            ("DISK_BYTES=512", "the order is for 512"),
            ("DISK_PATH=/dev/vdb", "is not a disk of this machine"),
            (r#"; wipe_disks() { "$1" /dev/vda SWAPPED "" 512; }"#, "the order is for 'SWAPPED'"),
            ("ORDER_WIPE=no", "does not allow a wipe"),
        ];
        for (number, (change, refusal)) in refusals.into_iter().enumerate() {
            place(&daemon, number, change)?;
            vm.wait_for_serial(refusal, PATIENCE)?;
        }
        wait_until("every refusal to be reported", PATIENCE, || Ok(events(&daemon, "failed")?.len() == 6))?;
        assert_eq!((disk.sha256()?, writes(&daemon)?), (before, 0));

        // A skippable frame of zstd's, so that nothing but the checksum can notice.
        let image = Guest::Base.image()?;
        let stored = lab.state_dir().join("images/files").join(&image.sha256);
        let stored = fs::File::options().write(true).open(stored)?;
        stored.write_all_at(&[0x50, 0x2a, 0x4d, 0x18, 0, 0, 0, 0], stored.metadata()?.len())?;
        daemon.cli(&["install", NODE, "--wipe"])?;
        wait_for_text(&daemon, "status", &format!("but should be {}", image.sha256))?;
        vm.stop()?;
        assert_ne!(fs::read(&disk.path)?[510..512], [0x55, 0xaa], "a damaged system must not boot");
        Ok(())
    })
}
