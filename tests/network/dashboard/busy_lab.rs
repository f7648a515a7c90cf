//! A lab with something on every page. The README's picture is one of those that this leaves.

use std::fs;

use anyhow::Result;
use muster_lab::{Manners, WebServer, skip_unless_enabled};
use serde_json::{Value, json};

use super::{Desk, URL};
use crate::{
    discovery::{argument, boot_ramdisk, post},
    firmware::{Firmware, MUSTER, assert_has},
};

const NETWORK: &str = "[network.lab]\ninterface = 'lab0'\nrange = '10.0.1.100-10.0.1.199'\nprobe = false\n";
const TABLES: &str = "[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\n[image.debian]\ndisk_image = 'disk.raw'\n\
    [profile.debian]\ninstaller = 'disk-image'\nimage = 'debian'\n";
const BACKGROUND: &str = "getComputedStyle(document.documentElement).backgroundColor";

fn sheet() -> String {
    let row = |number: u8| {
        let (name, rest) = match number {
            10 => ("control1".to_owned(), "own,prod,control-plane,no"),
            11..=15 => (format!("worker{}", number - 10), "own,prod,worker,no"),
            16..=17 => (format!("store{}", number - 15), "debian,,,no"),
            _ => (format!("rack2-{}", number - 17), "debian,,,yes"),
        };
        format!("{name},52:54:00:00:00:{number:02x},10.0.1.{number},{rest}\n")
    };
    format!("name,mac,ip,profile,cluster,role,installed\n{}", (10..42).map(row).collect::<String>())
}

fn facts() -> Value {
    let disk = |path, serial, contents, signature| json!({"path": path, "bytes": 960_u64 << 30, "model": "SSD", "serial": serial, "contents": contents, "signature": signature});
    json!({
        "vendor": "QEMU", "product": "Standard PC", "serial": "LAB-0016", "arch": "x86_64", "firmware": "uefi", "cpus": 32,
        "memory_bytes": 128_u64 << 30, "nics": [{"name": "eno1", "mac": "52:54:00:00:00:10", "carrier": true}],
        "disks": [disk("/dev/sda", "S4EVNX01", "used", "gpt"), disk("/dev/sdb", "S4EVNX02", "blank", "")],
    })
}

/// From its firmware on, with these events at the end.
fn boot(desk: &Desk, number: u8, events: &[Value]) -> Result<Firmware> {
    let mut card = Firmware::plug(&desk.site, number, 7)?;
    card.fetch(&card.lease_from(MUSTER)?.file())?;
    card.start_ipxe();
    let status = argument(&card.fetch(&card.lease_from(MUSTER)?.file())?, "muster.status=")?;
    events.iter().try_for_each(|event| post(&card, &status, event).map(drop))?;
    Ok(card)
}

#[test]
fn every_page_shows_its_part_in_light_and_dark_with_nothing_from_elsewhere() -> Result<()> {
    skip_unless_enabled!();
    let desk = Desk::new(NETWORK, "")?;
    let Desk { browser, daemon, site } = &desk;
    let mirror = site.namespace.run(|| WebServer::start("127.0.0.1"))?;
    mirror.behave(Manners { stalls_after: Some(6 << 20), ..Manners::default() });
    let download = format!("[image.rocky9]\niso = '{}'\n", mirror.put("rocky9.iso", vec![1; 16 << 20]));
    let spare = "[machine.spare]\nmac = '52:54:00:00:01:01'\ninstaller = 'kickstart'\nimage = 'rocky9'\n";
    fs::write(site.path("disk.raw"), [[0; 510].as_slice(), &[0x55, 0xaa]].concat())?;
    site.configure(&format!("{NETWORK}discovery = true\n[api]\n{TABLES}{download}{spare}"))?;
    daemon.cli(&["reload"])?;
    fs::write(site.path("lab.csv"), sheet())?;
    daemon.cli(&["machine", "import", &site.path("lab.csv").to_string_lossy()])?;

    let start = || json!({"stage": "install-start"});
    let failure =
        json!({"stage": "failed", "detail": "the mirror does not answer", "log": "curl: (7) Failed to connect"});
    let _cards = [
        boot(&desk, 10, &[start(), json!({"stage": "completed"})])?,
        boot(&desk, 11, &[start(), json!({"stage": "installing", "detail": "writing the disk, 62%"})])?,
        boot(&desk, 12, &[start(), json!({"stage": "installing", "detail": "writing the disk, 35%"})])?,
        boot(&desk, 13, &[start(), failure])?,
        boot(&desk, 14, &[])?,
        boot(&desk, 16, &[json!({"stage": "ssh-ready", "boot_id": "b", "facts": facts()})])?,
    ];
    let mut stranger = Firmware::plug(site, 1, 7)?;
    stranger.start_ipxe();
    boot_ramdisk(&stranger, &stranger.lease_from(MUSTER)?.file())?;

    desk.log_in(&["ops", "--admin"])?;
    browser.wait_for_text("#machines", "discovered")?;
    assert_has(&browser.text(".tiles")?.replace('\n', " "), &["34 all", "2 installing", "24 installed", "1 failed"]);
    assert!(browser.text("#machines tbody th")?.starts_with("worker3\nstore1\n"), "what needs an operator comes first");
    assert_eq!(browser.evaluate("document.title")?, "(1 failed) muster · lab.example");
    let mut backgrounds = Vec::new();
    for scheme in ["light", "dark"] {
        browser.prefer(scheme)?;
        backgrounds.push(browser.evaluate(BACKGROUND)?);
        for (page, place, text) in [
            ("machines", "#machines", "writing the disk, 62%"),
            ("machines/store1", "aside .verdict", "muster install store1 --wipe"),
            ("machines/worker3", "aside pre", "Failed to connect"),
            ("clusters", "main", "0 of 6 joined"),
            ("leases", "#leases", "worker4"),
            ("images", "#images", "6 MiB of 16 MiB"),
        ] {
            browser.open(&format!("{URL}#/{page}"))?;
            browser.wait_for_text(place, text)?;
            desk.picture(&format!("{}-{scheme}", page.replace('/', "-")))?;
        }
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    browser.click("[data-key=Theme]")?;
    assert_eq!(browser.evaluate(BACKGROUND)?, backgrounds[0]);

    browser.open(&format!("{URL}#/machines"))?;
    browser.click("[data-key=installing]")?;
    browser.wait_for("document.querySelectorAll('#machines tbody tr').length == 2")?;
    browser.resize(420, 800)?;
    desk.picture("phone")?;
    let elsewhere =
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(location.origin)).length";
    assert_eq!((browser.evaluate(elsewhere)?, browser.errors()?), (json!(0), Vec::new()));
    Ok(())
}
