//! `dhcp = "off"`: real DHCP servers with the lines of `muster dhcp-config`.

mod command;
mod discover;
pub mod servers;

use std::{collections::BTreeSet, fs, net::UdpSocket};

use anyhow::{Context, Result};
use muster_core::firmware::Loader;
use muster_lab::{skip_unless_enabled, wait_for};

use self::discover::Discover;
use crate::{
    clients::Client,
    site::{PATIENCE, Site, loader},
};

const CONFIG: &str = r#"
[network.lab]
interface = "lab0"
dhcp = "off"

[machine.plain]
mac = "52:54:00:00:00:01"
profile = "own"

[machine.secure]
nics = [{ mac = "52:54:00:00:00:11" }, { mac = "52:54:00:00:00:12" }]
profile = "own"
loader = "grub"

[machine.signed]
mac = "52:54:00:00:00:13"
profile = "own"
loader = "signed-ipxe"

[machine.native]
mac = "52:54:00:00:00:14"
profile = "own"
loader = "ipxe"
"#;
/// No distribution has it, so the host cannot stand in.
const ABSENT_LOADER: &str = "ipxe-signed-arm64.efi";
const SCRIPT: &str = "http://10.0.1.1:8888/_/boot.ipxe";
const NOTHING: &str = "";
const HTTP: u8 = 0x13;
const BZIMAGE: u8 = 0x18;
const EFI: u8 = 0x24;

fn cases() -> Vec<(Discover, &'static str)> {
    let (firmware, ipxe) = (Discover::firmware, Discover::ipxe);
    let (pi, other_pi) = ("b8:27:eb:00:00:01", "e4:5f:01:00:00:01");
    let [secure, secure_too, signed, native] =
        ["52:54:00:00:00:11", "52:54:00:00:00:12", "52:54:00:00:00:13", "52:54:00:00:00:14"];
    vec![
        (firmware(0), "undionly.kpxe"),
        (Discover::bare().with(60, b"PXEClient"), "undionly.kpxe"),
        (firmware(7), "snponly.efi"),
        (firmware(9), "snponly.efi"),
        (firmware(11), "snponly-arm64.efi"),
        (firmware(16), "http://10.0.1.1:8888/_/ipxe/snponly.efi"),
        (firmware(19), "http://10.0.1.1:8888/_/ipxe/snponly-arm64.efi"),
        (firmware(6), NOTHING),
        (ipxe(0, &[HTTP, BZIMAGE]), SCRIPT),
        (ipxe(7, &[EFI, HTTP]), SCRIPT),
        (ipxe(11, &[HTTP, EFI]), SCRIPT),
        (Discover::nameless_ipxe(0, &[HTTP, BZIMAGE]), SCRIPT),
        (ipxe(6, &[HTTP, EFI]), NOTHING),
        (ipxe(0, &[HTTP]), "tftp://10.0.1.1/ipxe.pxe"),
        (ipxe(7, &[EFI]), "tftp://10.0.1.1/snponly.efi"),
        (Discover::nameless_ipxe(11, &[]), "tftp://10.0.1.1/snponly-arm64.efi"),
        (firmware(0).with(77, b"iPXE"), "tftp://10.0.1.1/ipxe.pxe"),
        (firmware(7).with(77, b"\x04iPXE"), "tftp://10.0.1.1/snponly.efi"),
        (firmware(7).with(175, &[HTTP, 9, 1]), "tftp://10.0.1.1/snponly.efi"),
        (firmware(0).sent_by(pi), NOTHING),
        (firmware(7).sent_by(other_pi), NOTHING),
        (Discover::bare().with(60, b"PXEClient").sent_by(pi), NOTHING),
        (ipxe(0, &[HTTP]).sent_by(pi), NOTHING),
        (firmware(11).sent_by(pi), "snponly-arm64.efi"),
        (ipxe(11, &[HTTP, EFI]).sent_by(pi), SCRIPT),
        (Discover::bare(), NOTHING),
        (Discover::bare().with(60, b"MSFT 5.0").with(93, &[0, 7]), NOTHING),
        (firmware(7).sent_by(secure), "secure/shimx64.efi"),
        (firmware(11).sent_by(secure_too), "secure/shimaa64.efi"),
        (firmware(16).sent_by(secure), "http://10.0.1.1:8888/_/ipxe/secure/shimx64.efi"),
        (firmware(0).sent_by(secure), "undionly.kpxe"),
        (Discover::bare().sent_by(secure), NOTHING),
        (firmware(7).sent_by(signed), "signed/ipxe-shimx64.efi"),
        (ipxe(7, &[HTTP, EFI]).sent_by(signed), SCRIPT),
        (firmware(11).sent_by(signed), NOTHING),
        (firmware(19).sent_by(signed), NOTHING),
        (firmware(0).sent_by(native), "ipxe.pxe"),
        (firmware(9).sent_by(native), "ipxe.efi"),
        (ipxe(7, &[EFI]).sent_by(native), "tftp://10.0.1.1/ipxe.efi"),
    ]
}

fn content_of(name: &str) -> Vec<u8> {
    [&loader()[..2000], name.as_bytes()].concat()
}

fn fetch(client: &Client, url: &str) -> Result<Vec<u8>> {
    Ok(client.output("curl", &["-sf", "--max-time", "60", url])?.stdout)
}

fn sends_each_client_to_a_file_that_muster_serves(server: &str, start: servers::Start) -> Result<()> {
    let site = Site::new(CONFIG)?;
    for name in Loader::all().map(Loader::file_name).filter(|name| *name != ABSENT_LOADER) {
        fs::write(site.path("loaders").join(name), content_of(name))?;
    }
    let (host, client) = (site.plug("lab0", 2)?, site.plug("lab0", 1)?);
    host.namespace.ip("address add 10.0.1.2/24 brd + dev eth0")?;
    client.namespace.ip("address add 10.0.1.9/24 dev eth0")?;
    client.namespace.ip("route add default dev eth0")?;
    let lines = String::from_utf8(command::run(&site, &[server])?.stdout)?;
    let mut process = start(&host, &lines)?;
    let socket = client.namespace.run(|| Ok(UdpSocket::bind("0.0.0.0:68")?))?;
    socket.set_broadcast(true)?;

    let mut named = BTreeSet::new();
    for (discover, file) in cases() {
        let offer = wait_for("an offer", PATIENCE, || process.ensure_running().and_then(|()| discover.ask(&socket)))
            .with_context(|| format!("{discover:?}"))?;
        let vendor_class = file.contains("/_/ipxe/").then_some("HTTPClient");
        assert_eq!((offer.file.as_str(), offer.vendor_class.as_deref()), (file, vendor_class), "{discover:?}");
        assert_eq!(offer.next_server.octets() == [10, 0, 1, 1], file != NOTHING, "{discover:?}");
        if file != NOTHING {
            named.insert(if file.contains("://") {
                offer.file
            } else {
                format!("tftp://{}/{file}", offer.next_server)
            });
        }
    }

    let _daemon = site.serve()?;
    for url in named.iter().filter(|url| *url != SCRIPT) {
        assert!(fetch(&client, url)? == content_of(url.rsplit('/').next().unwrap_or_default()), "{url}");
    }
    let entry = String::from_utf8(fetch(&client, SCRIPT)?)?;
    let chained = entry.split_whitespace().find(|word| word.starts_with("/_/")).context("it chains to nothing")?;
    for (mac, expected) in [("52-54-00-00-00-01", "muster.status="), ("52-54-00-00-00-99", "sanboot")] {
        let path = chained.replace("${buildarch}", "x86_64").replace("${netX/mac:hexhyp}", mac);
        let script = String::from_utf8(fetch(&client, &format!("http://10.0.1.1:8888{path}"))?)?;
        assert!(script.contains(expected), "{path}: {script}");
    }
    Ok(())
}

#[test]
fn dnsmasq_sends_each_client_to_a_file_that_muster_serves() -> Result<()> {
    skip_unless_enabled!();
    sends_each_client_to_a_file_that_muster_serves("dnsmasq", servers::dnsmasq)
}

#[test]
fn kea_sends_each_client_to_a_file_that_muster_serves() -> Result<()> {
    skip_unless_enabled!();
    sends_each_client_to_a_file_that_muster_serves("kea", servers::kea)
}

#[test]
fn isc_dhcpd_sends_each_client_to_a_file_that_muster_serves() -> Result<()> {
    skip_unless_enabled!();
    sends_each_client_to_a_file_that_muster_serves("isc", servers::isc)
}

#[test]
fn isc_dhcpd_decides_the_same_inside_a_subnets_block() -> Result<()> {
    skip_unless_enabled!();
    sends_each_client_to_a_file_that_muster_serves("isc", servers::isc_for_one_subnet)
}
