//! Installs that do not end as they should.

use anyhow::Result;
use muster_lab::{Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site, skip_unless_enabled, wait_until};

use crate::story::*;

#[test]
fn a_reboot_in_mid_install_fails_and_is_not_wiped_again() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &Site::new(Guest::Base).profile("timeouts = { reboot = \"15s\" }"))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&disk]))?;
        wait_for_state(&daemon, "installing")?;
        vm.reset()?;

        wait_for_text(&daemon, "status", "failed at step install")?;
        let status = daemon.machine(NODE)?["status"].to_string();
        assert!(status.contains("half written") && status.contains("muster install node1 --wipe"), "{status}");

        let sent_to_disk = events(&daemon, "boot-disk")?.len();
        vm.reset()?;
        wait_until("another netboot", PATIENCE, || Ok(events(&daemon, "boot-disk")?.len() > sent_to_disk))?;
        assert_eq!(
            (daemon.state(NODE)?.as_str(), events(&daemon, "netboot")?.len(), writes(&daemon)?),
            ("failed", 1, 1)
        );
        vm.stop()
    })
}

#[test]
fn a_lost_completed_still_ends_installed_once() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let mut daemon = lab.muster(muster(), &Site::new(Guest::Base))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&disk]))?;
        wait_until("the image to be written", PATIENCE, || {
            Ok(events(&daemon, "installing")?.iter().any(|step| step.contains("grow")))
        })?;
        daemon.kill()?;
        vm.wait_for_serial("did not take completed", PATIENCE)?;
        vm.reset()?;
        daemon.start()?;

        wait_for_state(&daemon, "installed")?;
        assert_eq!(
            (events(&daemon, "completed")?.len(), events(&daemon, "boot-disk")?.len(), writes(&daemon)?),
            (0, 1, 1)
        );
        assert_eq!(ssh(&daemon, "cat /etc/muster/install-id")?, daemon.machine(NODE)?["install"]["id"]);
        vm.stop()
    })
}
