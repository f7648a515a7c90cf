//! Machines with several disks.

use anyhow::{Result, ensure};
use muster_lab::{
    Bus, Firmware, Hardware, Lab, NODE_MAC, Site,
    artefacts::{live_system, overlay},
    skip_unless_enabled,
};

use crate::story::*;

const SSD: Bus = Bus::Scsi { wwn: 0x5002_538e_0000_0001, model: "Fast SSD", rotation_rate: 1 };
const SPINDLE: Bus = Bus::Scsi { wwn: 0x5000_c500_0000_0002, model: "Big Spindle", rotation_rate: 7200 };

#[test]
fn active_raid_and_lvm_are_cleared_from_the_named_disks_alone() -> Result<()> {
    skip_unless_enabled!(full);
    let live = live_system()?;
    Lab::run(|lab| {
        let scripts = [
            ("stand-in", 0o755, include_str!("clear_disks.sh")),
            ("facts.sh", 0o644, include_str!("../../../templates/facts.sh")),
            ("disks.sh", 0o644, include_str!("../../../templates/disks.sh")),
        ];
        let image = live.image_with(&overlay(lab.directory(), &scripts)?);
        let _daemon = lab.muster(muster(), &Site::with_installer("custom", &image))?;
        let (target, extra) = (lab.blank_disk("TARGET", 160)?.on(SSD), lab.blank_disk("EXTRA", 160)?);
        let (other, stick) = (lab.blank_disk("OTHER", 160)?.on(SPINDLE), lab.blank_disk("STICK", 8)?.on(Bus::Usb));
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&stick, &target, &extra, &other]))?;

        vm.wait_for_serial("/stand-in ended", PATIENCE)?;
        ensure!(vm.serial()?.contains("all rounds passed"), "the guest's checks failed");
        Ok(())
    })
}
