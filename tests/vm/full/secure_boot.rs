//! Firmware that starts only what is signed.

use std::time::{Duration, Instant};

use anyhow::Result;
use muster_lab::{Daemon, Firmware, Guest, Hardware, Lab, NODE_MAC, Site, artefacts, skip_unless_enabled, wait_until};

use crate::story::*;

fn assert_secure_boot_is_on(daemon: &Daemon) -> Result<()> {
    assert!(ssh(daemon, "busybox dmesg")?.contains("Secure boot enabled"));
    Ok(())
}

#[test]
fn the_images_own_shim_and_a_grub_without_http_boot_by_tftp() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let [shim, grub] = ["shimx64.efi", "grubx64.efi"]
            .map(|name| Ok::<_, anyhow::Error>(artefacts::old_signed_loaders()?.join(name)));
        let loaders = format!("loader = \"grub\"\nshim = {:?}\ngrub = {:?}", shim?, grub?);
        let site = Site::new(Guest::Base).profile(HELD).profile(&loaders);
        let daemon = lab.muster(muster(), &site.machine(r#"kernel_args = "console=ttyS0 a=$b;c=(d)""#))?;
        let vm = lab.power_on(&Hardware::new(Firmware::SecureBoot, NODE_MAC, &[]))?;
        reaches_ssh_ready_by(&daemon, &["fetched shimx64.efi", "fetched grubx64.efi", "TFTP    fetched its kernel"])?;
        assert_secure_boot_is_on(&daemon)?;
        assert!(ssh(&daemon, "cat /proc/cmdline")?.ends_with(" a=$b;c=(d)"));
        vm.stop()
    })
}

#[test]
fn a_machine_that_rejects_ipxe_gets_shim_on_a_later_try_with_nothing_configured() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon =
            lab.muster(muster(), &Site::new(Guest::Base).profile(HELD).loaders(artefacts::signed_loaders()?))?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::SecureBoot, NODE_MAC, &[]))?;
        vm.wait_for_serial("Access Denied", PATIENCE)?;
        wait_for_cause(&daemon, "loader-not-started")?;
        assert!(explain(&daemon)?.contains("Secure Boot rejected it"));

        // This firmware stops at the end of its boot order, where a server's starts over.
        let mut last_try = Instant::now();
        wait_until("shim to be offered", PATIENCE, || {
            if last_try.elapsed() > Duration::from_secs(25) {
                vm.reset()?;
                last_try = Instant::now();
            }
            Ok(explain(&daemon)?.contains("sent to shimx64.efi by TFTP, since it did not start snponly.efi"))
        })?;
        reaches_ssh_ready_by(&daemon, &["fetched shimx64.efi", "fetched its kernel"])?;
        assert_secure_boot_is_on(&daemon)?;
        vm.stop()
    })
}

#[test]
fn a_shim_that_the_firmware_does_not_trust_is_named_as_the_cause() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let site = Site::new(Guest::Base).loaders(artefacts::signed_loaders()?).profile("loader = \"grub\"");
        let daemon = lab.muster(muster(), &site)?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::SecureBootWithOtherKey, NODE_MAC, &[]))?;
        vm.wait_for_serial("Access Denied", PATIENCE)?;
        wait_for_cause(&daemon, "shim-not-started")?;
        vm.stop()
    })
}

#[test]
fn http_boot_goes_through_shim_and_a_grub_that_has_http() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let site =
            Site::new(Guest::Base).profile(HELD).loaders(artefacts::signed_loaders()?).profile("loader = \"grub\"");
        let daemon = lab.muster(muster(), &site)?;
        let vm = lab.power_on(&Hardware::new(Firmware::UefiHttp, NODE_MAC, &[]))?;
        reaches_ssh_ready_by(
            &daemon,
            &["HTTP    fetched shimx64.efi", "HTTP    fetched grubx64.efi", "fetched its kernel"],
        )?;
        vm.stop()
    })
}
