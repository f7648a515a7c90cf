//! Undeclared machines, and machines added while the daemon runs.

use std::fs;

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Daemon, Peer, skip_unless_enabled};
use serde_json::{Value, json};

use crate::{
    firmware::*,
    neighbours::{OTHER_SERVER, other_server},
    site::{LAB, Site},
};

const FIRST: &str = "52:54:00:00:00:01";
const SECOND: &str = "52:54:00:00:00:02";

pub fn site(network: &str) -> Result<Site> {
    let site = Site::new(&format!("{network}discovery = true\n"))?;
    fs::create_dir_all(site.path("state/ramdisk/x86_64"))?;
    for file in ["vmlinuz", "initrd.img"] {
        fs::write(site.path("state/ramdisk/x86_64").join(file), file)?;
    }
    Ok(site)
}

pub fn argument(script: &str, prefix: &str) -> Result<String> {
    Ok(script.split_whitespace().find_map(|word| word.strip_prefix(prefix)).context(script.to_owned())?.to_owned())
}

pub fn post(card: &Firmware, url: &str, event: &Value) -> Result<String> {
    let arguments = ["-s", "-o", "/dev/null", "-w", "%{http_code}", "-d", &event.to_string(), url];
    Ok(String::from_utf8(card.client.output("curl", &arguments)?.stdout)?)
}

/// Follows the script as iPXE and the ramdisk would, and returns the status URL.
pub fn boot_ramdisk(card: &Firmware, script_url: &str) -> Result<String> {
    let script = card.fetch(script_url)?;
    assert_eq!(card.fetch(&argument(&script, "http://").map(|rest| format!("http://{rest}"))?)?, "vmlinuz");
    assert_has(&card.fetch(&argument(&script, "muster.runtime=")?)?, &["ORDER_URL=''"]);
    let facts = json!({
        "cpus": 8, "cpu_model": "Xeon\u{1b}[2J", "memory_bytes": 16_u64 << 30, "serial": "SN-1",
        "nics": [{"name": "eth0", "mac": FIRST}, {"name": "eth1", "mac": SECOND}],
        "disks": [{"path": "/dev/sda", "bytes": 8_u64 << 30, "contents": "used"}],
    });
    let status = argument(&script, "muster.status=")?;
    assert_eq!(post(card, &status, &json!({"stage": "ssh-ready", "boot_id": "b", "facts": facts}))?, "200");
    Ok(status)
}

fn names(daemon: &Daemon) -> Result<Vec<Value>> {
    let list: Vec<Value> = serde_json::from_str(&daemon.cli(&["machine", "list", "--json"])?)?;
    Ok(list.iter().map(|machine| machine["name"].clone()).collect())
}

#[test]
fn a_machine_with_two_cards_appears_once_and_is_adopted_with_both() -> Result<()> {
    skip_unless_enabled!();
    let site = site(LAB)?;
    let mut daemon = site.serve()?;
    let mut cards = [Firmware::plug(&site, 1, 7)?, Firmware::plug(&site, 2, 7)?];
    let mut status = String::new();
    for card in &mut cards {
        card.fetch(&card.lease_from(MUSTER)?.file())?;
        card.start_ipxe();
        status = boot_ramdisk(card, &card.lease_from(MUSTER)?.file())?;
    }
    assert_has(&explained(&daemon, SECOND, "reported")?, &["which boots the ramdisk", "muster machine add"]);
    daemon.kill()?;
    daemon.start()?;
    assert_eq!(names(&daemon)?, ["52-54-00-00-00-01"]);
    let shown = daemon.cli(&["machine", "show", SECOND])?;
    assert_has(&shown, &["discovered", "8 CPUs", "16 GiB", "Xeon\\u{1b}", "SN-1", "eth1", "/dev/sda", "hold data"]);
    assert!(!daemon.command(&["install", "52-54-00-00-00-01", "--wipe"]).succeeds()?);
    assert_eq!(post(&cards[1], &status, &json!({"stage": "install-start"}))?, "409");

    assert!(!daemon.command(&["machine", "add", "node", "--mac", SECOND, "--ip", "10.0.9.9"]).succeeds()?);
    daemon.cli(&["machine", "add", "node", "--mac", SECOND, "--ip", "10.0.1.12", "--profile", "own"])?;
    let node = daemon.machine("node")?;
    assert_eq!((&node["mac"], &node["facts"]["serial"]), (&json!([SECOND, FIRST]), &json!("SN-1")));
    assert_eq!(names(&daemon)?, ["node"]);
    assert_eq!(post(&cards[1], &status, &json!({"stage": "heartbeat"}))?, "403", "this restarts the ramdisk");

    cards[1].client.namespace.ip("address flush dev eth0")?;
    let lease = cards[1].lease_from(MUSTER)?;
    assert_eq!(lease.address().to_string(), "10.0.1.12");
    assert_has(&cards[1].fetch(&lease.file())?, &["/_/machines/node/boot/kernel"]);
    let dig =
        || Peer::Dig.command(&cards[1].client.namespace)?.args(["+short", "@10.0.1.1", "-x", "10.0.1.12"]).checked();
    assert_has(&dig()?, &["node.lab.example."]);
    daemon.cli(&["machine", "remove", "node"])?;
    assert_ne!(cards[1].offer_from(MUSTER)?.address().to_string(), "10.0.1.12");
    Ok(())
}

#[test]
fn beside_another_server_a_machine_is_discovered_forgotten_and_added_without_a_profile() -> Result<()> {
    skip_unless_enabled!();
    let site = site("[network.lab]\ninterface = 'lab0'\ndhcp = 'proxy'\n")?;
    let (daemon, _other) = (site.serve()?, other_server(&site, &[])?);
    let mut card = Firmware::plug(&site, 1, 7)?;
    card.lease_from(OTHER_SERVER)?;
    card.fetch(&card.exchange(&card.packet(REQUEST, &[]), "10.0.1.1:4011", MUSTER, 5)?.file())?;
    card.start_ipxe();
    let script = card.offer_from(MUSTER)?.file();
    let status = boot_ramdisk(&card, &script)?;
    daemon.cli(&["wait", FIRST, "--for", "discovered", "--timeout", "0"])?;

    daemon.cli(&["machine", "remove", FIRST])?;
    assert_eq!((names(&daemon)?.len(), post(&card, &status, &json!({"stage": "heartbeat"}))?), (0, "403".into()));
    boot_ramdisk(&card, &script)?;
    daemon.cli(&["machine", "add", "desktop", "--mac", FIRST])?;
    assert_has(&card.fetch(&script)?, &["booting the disk of desktop"]);

    daemon.cli(&["boot", "desktop", "--once", "rescue"])?;
    let script = card.offer_from(MUSTER)?.file();
    boot_ramdisk(&card, &script)?;
    daemon.cli(&["wait", "desktop", "--for", "rescue", "--timeout", "0"])?;
    assert_has(&card.fetch(&script)?, &["booting the disk of desktop"]);
    assert_eq!(daemon.machine("desktop")?["rescue"], json!(null));
    Ok(())
}

#[test]
fn a_card_is_sent_on_if_it_names_another_belongs_to_a_declared_machine_or_has_no_ramdisk() -> Result<()> {
    skip_unless_enabled!();
    let site = site(LAB)?;
    let daemon = site.serve()?;
    let [first, second] = [Firmware::plug(&site, 1, 7)?, Firmware::plug(&site, 2, 7)?];
    let script = |who: &str| format!("http://10.0.1.1:8888/_/boot/{who}.ipxe");
    first.lease_from(MUSTER)?;
    second.lease_from(MUSTER)?;
    assert_has(&first.fetch(&script(SECOND))?, &["booting the disk"]);
    assert_has(&second.fetch(&script(&format!("aarch64/{SECOND}")))?, &["booting the disk"]);
    assert_has(&explained(&daemon, SECOND, "file-refused")?, &["muster image ramdisk"]);

    daemon.cli(&["machine", "add", "node", "--mac", FIRST])?;
    daemon.cli(&["boot", "node", "--once", "rescue"])?;
    boot_ramdisk(&first, &script("node"))?;
    assert!(!second.fetch(&script(SECOND))?.contains("kernel"));
    assert_has(&daemon.cli(&["explain", SECOND])?, &["it is a card of node"]);
    assert_eq!(names(&daemon)?, ["node"]);
    Ok(())
}
