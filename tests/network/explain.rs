//! Boots that are broken on purpose, and what `muster explain` says of each.

use anyhow::Result;
use muster_lab::skip_unless_enabled;

use crate::{
    firmware::*,
    site::{LAB, Site},
};

#[test]
fn a_mistyped_mac_is_never_seen_and_the_real_one_is_pointed_out() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NODE}"))?;
    let daemon = site.serve()?;
    Firmware::plug(&site, 0x10, 7)?.offer_from(MUSTER)?;
    assert_has(&explained(&daemon, "node", "never-seen")?, &["never seen", "tried to netboot", "52:54:00:00:00:10"]);
    assert_has(&explained(&daemon, "5254.0000.0010", "undeclared")?, &["not a declared machine", "offered 10.0.1.100"]);
    assert_has(&explained(&daemon, "52-54-00-00-00-01", "never-seen")?, &["node (52:54:00:00:00:01) is pending"]);
    assert!(daemon.cli(&["explain", "nobody"]).is_err());
    Ok(())
}

#[test]
fn an_unsupported_architecture_and_a_missing_loader_are_named() -> Result<()> {
    skip_unless_enabled!();
    let signed = NODE.replace("node", "signed").replace(":01", ":02");
    let site = Site::new(&format!("{LAB}{NODE}{signed}loader = 'signed-ipxe'"))?;
    let daemon = site.serve()?;
    Firmware::plug(&site, 1, 6)?.offer_from(MUSTER)?;
    assert_has(&explained(&daemon, "node", "unsupported-architecture")?, &["architecture 6", "64-bit UEFI or BIOS"]);
    Firmware::plug(&site, 2, 7)?.offer_from(MUSTER)?;
    assert_has(&explained(&daemon, "signed", "loader-missing")?, &["ipxe-shimx64.efi is missing", "muster ipxe add"]);
    Ok(())
}

#[test]
fn a_full_pool_is_named() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{}{NODE}", LAB.replace("1.101", "1.100")))?;
    let daemon = site.serve()?;
    Firmware::plug(&site, 2, 7)?.lease_from(MUSTER)?;
    let node = Firmware::plug(&site, 1, 7)?;
    node.broadcast(&node.packet(DISCOVER, &[]))?;
    assert_has(&explained(&daemon, "node", "no-address")?, &["the pool of network lab is full"]);
    Ok(())
}

#[test]
fn a_boot_that_stops_after_any_step_is_told_apart_until_it_reports() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NODE}"))?;
    let daemon = site.serve()?;
    let mut node = Firmware::plug(&site, 1, 7)?;
    node.offer_from(MUSTER)?;
    explained(&daemon, "node", "offer-not-taken")?;
    let loader = node.lease_from(MUSTER)?.file();
    assert_has(&explained(&daemon, "node", "loader-not-fetched")?, &["open UDP 69"]);

    node.socket.send_to(b"\0\x01snponly.efi\0octet\0", (MUSTER, 69))?;
    assert_has(&explained(&daemon, "node", "transfer-broken")?, &["firewall"]);
    node.fetch(&loader)?;
    assert_has(&explained(&daemon, "node", "loader-not-started")?, &["Secure Boot"]);
    assert!(node.fetch("autoexec.ipxe").is_err());
    assert_has(&explained(&daemon, "node", "loader-stalled")?, &["snponly.efi started", "edge port"]);

    node.start_ipxe();
    let url = node.lease_from(MUSTER)?.file();
    explained(&daemon, "node", "script-not-fetched")?;
    let script = node.fetch(&url)?;
    explained(&daemon, "node", "kernel-not-fetched")?;
    let word = |part: &str| script.split([' ', '\n']).find(|word| word.contains(part)).unwrap_or_default();
    node.fetch(word("/kernel"))?;
    explained(&daemon, "node", "kernel-not-accepted")?;
    node.fetch(word("/initrd0"))?;
    assert_has(&explained(&daemon, "node", "no-event")?, &["it fetched its kernel, but no event came"]);

    let status = word("muster.status=").trim_start_matches("muster.status=");
    let post = |url: &str| node.client.output("curl", &["-d", r#"{"stage":"ssh-ready"}"#, url]);
    post(&format!("{status}0"))?;
    assert_has(&explained(&daemon, "node", "event-refused")?, &["the token is not"]);
    post(status)?;
    let story = explained(&daemon, "node", "reported")?;
    assert_has(&story, &["DHCP    x86_64 UEFI firmware: leased", "TFTP    fetched snponly.efi", "event   ssh-ready"]);
    assert!(!story.contains(status.rsplit('=').next().unwrap_or_default()), "the token is in\n{story}");

    let stranger = Firmware::plug(&site, 2, 7)?;
    stranger.lease_from(MUSTER)?;
    assert!(stranger.fetch(&url).is_err());
    assert_eq!(explained(&daemon, "node", "reported")?, story);
    Ok(())
}

#[test]
fn a_kernel_that_muster_cannot_read_is_named() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NODE}"))?;
    std::fs::remove_file(site.path("kernel"))?;
    let daemon = site.serve()?;
    let node = Firmware::plug(&site, 1, 7)?;
    node.lease_from(MUSTER)?;
    assert!(node.fetch("http://10.0.1.1:8888/_/machines/node/boot/kernel").is_err());
    assert_has(&explained(&daemon, "node", "file-refused")?, &["was refused its kernel", "cannot read"]);
    Ok(())
}

#[test]
fn neither_a_restart_nor_a_netboot_after_a_failure_hides_the_status() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NODE}"))?;
    let mut daemon = site.serve()?;
    let node = Firmware::plug(&site, 1, 7)?;
    node.lease_from(MUSTER)?;
    let script = node.fetch("_/boot/node.ipxe")?;
    daemon.kill()?;
    daemon.start()?;
    assert_has(&explained(&daemon, "node", "steps-lost")?, &["booting its installer", "waiting for the event"]);

    let status = script.split(' ').find_map(|word| word.strip_prefix("muster.status=")).unwrap_or_default();
    for event in [r#"{"stage":"install-start"}"#, r#"{"stage":"failed","detail":"disk on fire"}"#] {
        node.client.output("curl", &["-d", event, status])?;
    }
    node.fetch("_/boot/node.ipxe")?;
    assert_has(
        &explained(&daemon, "node", "sent-to-disk")?,
        &["disk on fire", "then run `muster install node --wipe`"],
    );
    Ok(())
}

#[test]
fn a_new_reservation_gives_nothing_to_the_stranger_that_still_leases_it() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(LAB)?;
    let mut daemon = site.serve()?;
    let stranger = Firmware::plug(&site, 2, 7)?;
    let address = stranger.lease_from(MUSTER)?.address();
    daemon.kill()?;
    site.configure(&format!("{LAB}{NODE}ip = '{address}'"))?;
    daemon.start()?;
    assert!(stranger.fetch("http://10.0.1.1:8888/_/boot/node.ipxe").is_err());
    assert_has(&explained(&daemon, "52:54:00:00:00:02", "file-refused")?, &["is not the address of the machine"]);
    assert_eq!(daemon.state("node")?, "pending");
    Ok(())
}
