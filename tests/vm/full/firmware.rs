//! Each kind of firmware, on its way to the installer and to the disk.

use anyhow::Result;
use muster_lab::{Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site, artefacts, skip_unless_enabled};

use crate::story::*;

#[test]
fn uefi_http_boot_needs_no_tftp() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &Site::new(Guest::Base).profile(HELD))?;
        let vm = lab.power_on(&Hardware::new(Firmware::UefiHttp, NODE_MAC, &[]))?;
        reaches_ssh_ready_by(&daemon, &["x86_64 UEFI HTTP boot", "HTTP    fetched snponly.efi", "fetched its kernel"])?;
        assert!(!explain(&daemon)?.contains("TFTP"));
        vm.stop()
    })
}

#[test]
fn arm64_gets_its_own_loader_and_ramdisk() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        lab.supply_ramdisk("aarch64", &artefacts::arm64_ramdisk()?)?;
        let site = Site::new(Guest::Base).profile(HELD).machine("kernel_args = \"console=ttyAMA0\"");
        let daemon = lab.muster(muster(), &site)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Arm64, NODE_MAC, &[]))?;
        reaches_ssh_ready_by(&daemon, &["aarch64 UEFI firmware", "fetched ipxe-arm64.efi", "fetched its kernel"])?;
        assert_eq!(ssh(&daemon, "uname -m")?, "aarch64");
        vm.stop()
    })
}

/// Installs a UEFI machine whose first card is dead, and returns the story of its way to the disk.
fn way_to_the_disk(site: Site) -> Result<String> {
    const DEAD: &str = "52:54:00:de:ad:01";
    Lab::run(|lab| {
        let daemon =
            lab.muster(muster(), &site.cards(&format!("nics = [{{ mac = {DEAD:?} }}, {{ mac = {NODE_MAC:?} }}]")))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let vm = lab
            .power_on(&Hardware { dead_mac: Some(DEAD.into()), ..Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]) })?;
        wait_for_state(&daemon, "installed")?;
        assert_eq!((ssh(&daemon, "hostname")?.as_str(), writes(&daemon)?), (NODE, 1));
        let serial = vm.serial()?;
        vm.stop()?;
        Ok(explain(&daemon)? + &serial)
    })
}

#[test]
fn an_old_ipxe_reaches_the_disk_on_uefi() -> Result<()> {
    skip_unless_enabled!(full);
    let story = way_to_the_disk(Site::new(Guest::Base).loaders(artefacts::old_ipxe()?))?;
    assert!(story.contains("which boots its disk") && story.contains("git-2019"), "{story}");
    Ok(())
}

#[test]
fn grub_starts_the_disk_itself() -> Result<()> {
    skip_unless_enabled!(full);
    let story =
        way_to_the_disk(Site::new(Guest::Base).loaders(artefacts::signed_loaders()?).profile("loader = \"grub\""))?;
    assert!(story.contains("fetched grubx64.efi") && story.contains("which boots its disk"), "{story}");
    assert!(!story.contains("UEFI HTTP boot"), "the firmware went on in its boot order:\n{story}");
    Ok(())
}

#[test]
fn without_an_offer_the_firmware_goes_on_to_the_disk() -> Result<()> {
    skip_unless_enabled!(full);
    let story = way_to_the_disk(Site::new(Guest::Base).profile("disk_boot = \"no-offer\""))?;
    assert!(
        story.contains("no boot file: it is to boot its disk") && !story.contains("which boots its disk"),
        "{story}"
    );
    Ok(())
}
