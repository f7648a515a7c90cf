//! What a shim asks for. The files here are stand-ins; real ones boot in the VM stories.

use std::fs;

use anyhow::Result;
use muster_lab::skip_unless_enabled;

use crate::{
    firmware::*,
    site::{LAB, Site},
};

/// Each file holds its own path.
fn site_with(config: &str, files: &[&str]) -> Result<Site> {
    let site = Site::new(&format!("{LAB}{config}"))?;
    files.iter().try_for_each(|file| fs::write(site.path(file), file))?;
    Ok(site)
}

#[test]
fn each_machine_gets_its_own_second_stage_beside_its_shim_and_at_the_root() -> Result<()> {
    skip_unless_enabled!();
    let other = NODE.replace("node", "other").replace(":01", ":02");
    let config = format!("{NODE}loader = 'grub'\n{other}loader = 'grub'\nshim = 'own-shim'\ngrub = 'own-grub'");
    let site = site_with(&config, &["loaders/shimx64.efi", "loaders/grubx64.efi", "own-shim", "own-grub"])?;
    let daemon = site.serve()?;
    for (number, name, shim, grub) in
        [(1, "node", "loaders/shimx64.efi", "loaders/grubx64.efi"), (2, "other", "own-shim", "own-grub")]
    {
        let card = Firmware::plug(&site, number, 7)?;
        assert_eq!(card.fetch(&card.lease_from(MUSTER)?.file())?, shim);
        assert_has(&explained(&daemon, name, "shim-not-started")?, &["and nothing after", "signature"]);
        let beside = format!("{name}/grubx64.efi");
        for path in [
            &beside,
            "grubx64.efi",
            &format!("http://10.0.1.1:8888/_/ipxe/{beside}"),
            "http://10.0.1.1:8888/grubx64.efi",
        ] {
            assert_eq!(card.fetch(path)?, grub);
        }
        assert!(card.fetch("grub/grub.cfg")?.contains("${net_default_mac}"));
        let script = card.fetch(&format!("_/boot/x86_64/52:54:00:00:00:0{number}.grub"))?;
        assert_has(&script, &[&format!("linux '(tftp,10.0.1.1)/_/machines/{name}/boot/kernel' 'muster.status=")]);
        assert!(card.fetch(&format!("_/boot/x86_64/52:54:00:00:00:0{}.grub", 3 - number)).is_err());
    }
    Ok(())
}

#[test]
fn the_pair_that_lies_beside_the_images_kernel_is_taken() -> Result<()> {
    skip_unless_enabled!();
    let site = site_with(&format!("{NODE}loader = 'grub'"), &["loaders/shimx64.efi", "bootnetx64.efi", "grubx64.efi"])?;
    let _daemon = site.serve()?;
    let card = Firmware::plug(&site, 1, 7)?;
    assert_eq!(card.fetch(&card.lease_from(MUSTER)?.file())?, "bootnetx64.efi");
    assert_eq!(card.fetch("node/grubx64.efi")?, "grubx64.efi");
    Ok(())
}

#[test]
fn ipxes_shim_gets_the_signed_build_as_ipxe_efi_and_the_script_names_the_distributions_shim() -> Result<()> {
    skip_unless_enabled!();
    let files = ["loaders/ipxe-shimx64.efi", "loaders/ipxe-signed.efi", "loaders/ipxe.efi", "loaders/shimx64.efi"];
    let site = site_with(NODE, &files)?;
    let _daemon = site.serve()?;
    let (node, stranger) = (Firmware::plug(&site, 1, 7)?, Firmware::plug(&site, 2, 7)?);
    assert_eq!(node.fetch(&node.lease_from(MUSTER)?.file())?, files[0]);
    assert_eq!([node.fetch("node/ipxe.efi")?, node.fetch("ipxe.efi")?], [files[1]; 2]);
    stranger.lease_from(MUSTER)?;
    assert_eq!(stranger.fetch("ipxe.efi")?, files[2]);

    let shim = "http://10.0.1.1:8888/_/machines/node/boot/shim";
    assert_has(&node.fetch("http://10.0.1.1:8888/_/boot/node.ipxe")?, &[&format!("\nshim {shim} ||\nboot")]);
    assert_eq!(node.fetch(shim)?, files[3]);
    Ok(())
}

#[test]
fn the_way_to_the_disk_and_the_exit_code_are_the_machines_own() -> Result<()> {
    skip_unless_enabled!();
    let site = site_with(&format!("{NODE}protected = true\ndisk_boot = 'exit'\nexit_code = 0"), &[])?;
    let _daemon = site.serve()?;
    let node = Firmware::plug(&site, 1, 7)?;
    node.lease_from(MUSTER)?;
    assert!(node.fetch("_/boot/node.ipxe")?.ends_with("the disk of node\nexit 0\n"));
    assert!(node.fetch("_/boot/node.grub")?.ends_with("the disk of 'node'\nexit '0'\n"));
    Ok(())
}

#[test]
fn behind_another_dhcp_server_the_shim_that_was_fetched_decides_the_second_stage() -> Result<()> {
    skip_unless_enabled!();
    let files = ["loaders/ipxe-shimaa64.efi", "loaders/ipxe-signed-arm64.efi", "loaders/ipxe-signed.efi"];
    let site = site_with(NODE, &files)?;
    site.configure(&format!("{}{NODE}", LAB.replace("\"server\"", "\"off\"")))?;
    let _daemon = site.serve()?;
    let node = Firmware::plug(&site, 1, 11)?;
    node.client.namespace.ip("address add 10.0.1.9/24 dev eth0")?;
    node.fetch("node/ipxe-shimaa64.efi")?;
    assert_eq!([node.fetch("node/ipxe.efi")?, node.fetch("ipxe.efi")?], [files[1]; 2]);
    Ok(())
}
