//! Machines with several disks.

use std::{fs::File, os::unix::fs::FileExt};

use anyhow::{Context, Result, ensure};
use muster_lab::{
    Bus, Disk, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site,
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

fn scribble_on(disk: &Disk) -> Result<()> {
    Ok(File::options().write(true).open(&disk.path)?.write_all_at(b"somebody's data", 4096)?)
}

#[test]
fn a_usb_disk_comes_first_and_two_disks_swap_yet_the_same_one_is_written() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let site = Site::new(Guest::Base).machine(r#"disk = { size = "512MiB", pick = "smallest" }"#);
        let mut daemon = lab.muster(muster(), &site)?;
        let (system, data) = (lab.blank_disk("SYSTEM", 512)?, lab.blank_disk("DATA", 512)?);
        let (stick, old) = (lab.blank_disk("STICK", 512)?.on(Bus::Usb), lab.blank_disk("OLD", 16)?.on(SPINDLE));
        let blank = old.sha256()?;
        [&stick, &data, &old].into_iter().try_for_each(scribble_on)?;
        let untouched = [stick.sha256()?, data.sha256()?];

        daemon.cli(&["install", NODE, "--wipe"])?;
        let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&stick, &system, &data]))?;
        wait_for_state(&daemon, "installed")?;
        let first = daemon.machine(NODE)?;
        let listed = &first["facts"]["disks"][0];
        assert_eq!([&listed["path"], &listed["serial"], &listed["transport"]], ["/dev/sda", "STICK", "usb"]);
        assert_eq!([&first["install"]["disk"]["path"], &first["install"]["disk"]["serial"]], ["/dev/vda", "SYSTEM"]);
        vm.stop()?;
        assert_eq!([stick.sha256()?, data.sha256()?], untouched);

        // SCSI disks could have taken `sda` from the stick, so they come only now.
        edit_config(lab, |config| config + r#"wipe_disks = [{ model = "spindle", rotational = true }]"#)?;
        daemon.kill()?;
        daemon.start()?;
        daemon.cli(&["install", NODE, "--wipe"])?;
        let paths = [lab.blank_disk("PATH1", 512)?, lab.blank_disk("PATH2", 512)?]
            .map(|path| Disk { serial: "LUN".into(), ..path.on(SSD) });
        let floppy = Bus::Scsi { wwn: 0, model: "Virtual Floppy", rotation_rate: 1 };
        let floppy = lab.blank_disk("BMC", 2)?.on(floppy);
        let disks = [&stick, &data, &system, &old, &paths[0], &paths[1], &floppy];
        let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &disks))?;
        wait_for_state(&daemon, "installed")?;
        let second = daemon.machine(NODE)?;
        assert_eq!([&second["install"]["disk"]["path"], &second["install"]["disk"]["serial"]], ["/dev/vdb", "SYSTEM"]);
        assert_ne!(second["install"]["id"], first["install"]["id"]);
        let facts = second["facts"]["disks"].as_array().context("no disks")?;
        let flagged = |flag: &str| -> Vec<_> {
            facts.iter().filter(|disk| disk[flag] == true).map(|disk| &disk["serial"]).collect()
        };
        assert_eq!(flagged("multipath"), ["LUN", "LUN"]);
        assert_eq!(flagged("virtual_media"), ["BMC"]);
        vm.stop()?;
        assert_eq!([stick.sha256()?, data.sha256()?], untouched);
        assert_eq!(old.sha256()?, blank);
        Ok(())
    })
}
