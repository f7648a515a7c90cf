//! debian-installer as far as it gets without a mirror, and the commands that Subiquity is given.

use std::{fs, os::unix::fs::FileExt, path::PathBuf};

use anyhow::{Result, ensure};
use muster_lab::{
    Bus, Daemon, Firmware, Hardware, Lab, NODE, NODE_MAC, Site,
    artefacts::{debian_installer, filled_target, live_system, overlay},
    skip_unless_enabled, wait_until,
};

use crate::story::*;

const SYSTEM: &str = r#"
admin = { name = "ops", password = "in the clear" }
timezone = "Europe/Madrid"
post_scripts = [{ run = "echo script ran in $(readlink /etc/localtime) >/root/script" }]
"#;

/// Its mirror is an empty folder.
fn debian_site(lab: &Lab, more_initrds: &[PathBuf]) -> Result<Site> {
    let (installer, mirror) = (debian_installer()?, lab.directory().join("mirror"));
    fs::create_dir(&mirror)?;
    let (kernel, initrds) = (installer.join("linux"), [&[installer.join("initrd.gz")], more_initrds].concat());
    let image = format!(
        "tree = {mirror:?}\nkernel = {kernel:?}\ninitrd = {initrds:?}\ndistribution = 'debian'\nversion = '12'"
    );
    Ok(Site::with_installer("preseed", &image).profile(SYSTEM).profile("installer_args = 'DEBIAN_FRONTEND=text'"))
}

fn wait_for_failure(daemon: &Daemon) -> Result<String> {
    wait_until("the machine to fail", PATIENCE, || Ok(daemon.state(NODE)? == "failed"))?;
    Ok(daemon.machine(NODE)?["failure"].to_string())
}

fn expect_all(text: &str, parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(text.contains(part), "{part:?} is not in:\n{text}");
    }
    Ok(())
}

#[test]
fn debian_installer_takes_the_preseed_and_muster_says_where_it_is_stuck() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &debian_site(lab, &[])?)?;
        let _vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[]))?;

        let failure = wait_for_failure(&daemon)?;
        assert_eq!(events(&daemon, "ephemeral-boot")?.len(), 1);
        expect_all(&failure, &["mirror/bad (Bad archive mirror)", "/_/repo/live/dists/bookworm/Release"])?;
        assert_eq!(writes(&daemon)?, 0);
        Ok(())
    })
}

#[test]
fn the_preseeds_commands_take_an_order_and_finish_a_system_inside_debian_installer() -> Result<()> {
    skip_unless_enabled!(full);
    let target = filled_target()?;
    Lab::run(|lab| {
        let step = ("var/lib/dpkg/info/choose-mirror.postinst", 0o755, include_str!("partman.sh"));
        let site =
            debian_site(lab, &[overlay(lab.directory(), &[step])?, target])?.machine("disk = { serial = 'TARGET' }");
        let daemon = lab.muster(muster(), &site)?;
        let disk = lab.blank_disk("TARGET", 2048)?.on(Bus::Usb);
        let file = fs::File::options().read(true).write(true).open(&disk.path)?;
        file.write_all_at(b"old", 4096)?;
        daemon.cli(&["install", NODE, "--wipe"])?;
        let other = lab.blank_disk("OTHER", 8)?.on(Bus::Usb);
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&disk, &other]))?;

        wait_for_state(&daemon, "rebooting")?;
        vm.wait_for_serial("stand-in ended", PATIENCE)?;
        let serial = vm.serial()?.replace('\r', "");
        let path = daemon.machine(NODE)?["install"]["disk"]["path"].as_str().unwrap_or("none").to_owned();
        let named = ["partman-auto/disk=", "grub-installer/bootdev=", "disks left: "].map(|it| format!("{it}{path}\n"));
        expect_all(&serial, &[&named[0], &named[1], &named[2], "new_vg_name=system_"])?;
        expect_all(
            &serial,
            &["script ran in ../usr/share/zoneinfo/Europe/Madrid", "ops:$6$", NODE_MAC, "tokens left: 0"],
        )?;
        ensure!(!serial.contains("auto eth0"), "the installer's network settings are still there");
        vm.stop()?;
        let mut old = [1; 3];
        file.read_exact_at(&mut old, 4096)?;
        assert_eq!(old, [0; 3]);
        Ok(())
    })
}

fn ubuntu_site(lab: &Lab) -> Result<Site> {
    let live = live_system()?;
    let stand_in = overlay(lab.directory(), &[("stand-in", 0o755, include_str!("subiquity.sh"))])?;
    let image = format!("kernel = {:?}\ninitrd = {:?}", live.kernel, [live.initrd, stand_in, filled_target()?]);
    Ok(Site::with_installer("autoinstall", &image).profile(SYSTEM).profile("http_order_after = false"))
}

#[test]
fn autoinstalls_commands_name_the_chosen_disk_and_finish_a_system() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &ubuntu_site(lab)?.machine("disk = { serial = 'TARGET' }"))?;
        let (other, target) = (lab.blank_disk("OTHER", 16)?, lab.blank_disk("TARGET", 2048)?);
        let untouched = other.sha256()?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&other, &target]))?;

        wait_for_state(&daemon, "rebooting")?;
        vm.wait_for_serial("/stand-in ended with status 0", PATIENCE)?;
        let serial = vm.serial()?;
        expect_all(&serial, &[r#""path": "/dev/vdb""#, r#""grub_device": true"#, r#""grub_device": false"#])?;
        expect_all(
            &serial,
            &["script ran in ../usr/share/zoneinfo/Europe/Madrid", "ops:$6$", "netplan: 90-muster.yaml"],
        )?;
        vm.stop()?;
        assert_eq!(other.sha256()?, untouched);
        Ok(())
    })
}

#[test]
fn autoinstalls_error_command_reports_the_cause_and_no_password() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &ubuntu_site(lab)?.profile("installer_args = 'curtin-fails'"))?;
        let _vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&lab.blank_disk("TARGET", 8192)?]))?;
        let failure = wait_for_failure(&daemon)?;
        expect_all(&failure, &["CurtinInstallError: step extract", "Failed to fetch http://***@proxy.example.com"])
    })
}
