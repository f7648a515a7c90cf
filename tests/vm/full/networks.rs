//! Networks where muster is not alone, or not near.

use std::{fs, path::Path};

use anyhow::Result;
use muster_lab::{
    CommandExt, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Namespace, Peer, Process, SERVER_IP, Site, artefacts,
    skip_unless_enabled, tethered,
};

use crate::story::*;

const NEIGHBOUR: &str = "192.168.25.2";

fn unreserved() -> Site {
    Site::new(Guest::Base).cards(&format!("mac = {NODE_MAC:?}"))
}

pub fn udhcpd(lab: &Lab) -> Result<(Namespace, Process)> {
    let (host, [config, leases]) =
        (lab.neighbour(NEIGHBOUR)?, ["udhcpd.conf", "leases"].map(|it| lab.directory().join(it)));
    let settings = "interface eth0\nstart 192.168.25.50\nend 192.168.25.59\noption subnet 255.255.255.0\n";
    fs::write(&config, format!("{settings}lease_file {0}\npidfile {0}.pid\n", leases.display()))?;
    let log = lab.directory().join("udhcpd.log");
    let server = Process::spawn_logged(host.command("busybox").args(["udhcpd", "-f", "-a", "100"]).arg(config), &log)?;
    Ok((host, server))
}

#[test]
fn uefi_installs_through_the_proxy_on_an_address_from_another_server() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let _other_server = udhcpd(lab)?;
        let daemon = lab.muster(muster(), &unreserved().dhcp("proxy"))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;
        reaches_ssh_ready_by(
            &daemon,
            &["from the server at 192.168.25.2", "answered on port 4011", "fetched snponly.efi"],
        )?;
        wait_for_state(&daemon, "installed")?;
        assert!(daemon.machine(NODE)?["ip"].to_string().contains("192.168.25.5"));
        assert_eq!(daemon.cli(&["leases", "--json"])?.trim(), "[]");
        vm.stop()
    })
}

#[test]
fn bios_boots_through_the_proxy() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let _other_server = udhcpd(lab)?;
        let daemon = lab.muster(muster(), &unreserved().dhcp("proxy").profile(HELD))?;
        let vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[]))?;
        reaches_ssh_ready_by(&daemon, &["answered as a proxy; iPXE is sent to its script"])?;
        vm.stop()
    })
}

/// iPXE runs its initrd as it would an embedded script.
#[test]
fn the_script_for_embedding_asks_until_a_late_proxy_names_a_file() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let _other_server = udhcpd(lab)?;
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../ipxe/embedded.ipxe");
        let direct_boot = Some([artefacts::ipxe()?.join("ipxe.lkrn"), script]);
        let dead_mac = Some("52:54:00:de:ad:01".to_owned());
        let mut vm =
            lab.power_on(&Hardware { direct_boot, dead_mac, ..Hardware::new(Firmware::Bios, NODE_MAC, &[]) })?;
        vm.wait_for_serial("no boot file yet", PATIENCE)?;
        let daemon = lab.muster(muster(), &unreserved().dhcp("proxy").profile(HELD))?;
        reaches_ssh_ready_by(&daemon, &["iPXE is sent to its script"])?;
        vm.stop()
    })
}

#[test]
fn uefi_installs_behind_a_dnsmasq_that_has_musters_lines() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &unreserved().dhcp("off"))?;
        let (host, config) = (lab.neighbour(NEIGHBOUR)?, lab.directory().join("dnsmasq.conf"));
        let own = "port=0\nno-ping\nleasefile-ro\ndhcp-range=192.168.25.50,192.168.25.59\n";
        fs::write(&config, format!("{own}{}", daemon.cli(&["dhcp-config", "dnsmasq"])?))?;
        let mut dnsmasq = Peer::Dnsmasq.command(&host)?;
        let _server =
            Process::spawn_logged(dnsmasq.args(["-d", "-C"]).arg(config), &lab.directory().join("dnsmasq.log"))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;
        reaches_ssh_ready_by(&daemon, &["fetched snponly.efi", "fetched its script"])?;
        wait_for_state(&daemon, "installed")?;
        vm.stop()
    })
}

#[test]
fn uefi_boots_through_a_real_relay_that_adds_option_82() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let router = lab.neighbour(NEIGHBOUR)?;
        router.add_bridge("rack0", "192.168.26.1/24")?;
        router.run(|| Ok(fs::write("/proc/sys/net/ipv4/ip_forward", "1")?))?;
        lab.namespace().ip(&format!("route add 192.168.26.0/24 via {NEIGHBOUR}"))?;
        let rack = "[network.rack]\nsubnet = \"192.168.26.0/24\"\nrange = \"192.168.26.100-192.168.26.199\"\n\
                    gateway = \"192.168.26.1\"";
        let daemon = lab.muster(muster(), &unreserved().profile(HELD).table(rack))?;
        // With -D, it drops a reply whose option 82 does not name its own interface.
        let mut relay = Peer::Dhcrelay.command(&router)?;
        relay.args(["-4", "-d", "--no-pid", "-a", "-D", "-id", "rack0", "-iu", "eth0"]).arg(SERVER_IP.to_string());
        let _relay = Process::spawn_logged(&mut relay, &lab.directory().join("relay.log"))?;
        let vm = lab.power_on_at(&router, "rack0", &Hardware::new(Firmware::Uefi, NODE_MAC, &[]))?;
        reaches_ssh_ready_by(&daemon, &["leased 192.168.26.100 on rack", "fetched snponly.efi"])?;
        assert!(ssh(&daemon, "ip -4 address")?.contains("192.168.26.100/24"));
        vm.stop()
    })
}

/// Not every host's kernel has VLANs, so muster runs inside a guest.
#[test]
fn a_trunk_and_its_vlans_are_separate_networks() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let daemon = lab.muster(muster(), &Site::new(Guest::Base))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&disk]))?;
        wait_for_state(&daemon, "installed")?;
        let busybox = tethered("which").arg("busybox").checked()?;
        for (name, program) in [("muster", muster()), ("busybox", Path::new(busybox.trim()))] {
            let install = format!("install -m 755 /dev/stdin /usr/bin/{name}");
            daemon.command(&["ssh", NODE, &install]).stdin(fs::File::open(program)?).checked()?;
        }
        let leases = ssh(&daemon, include_str!("vlans.sh"))?;
        assert_eq!(leases.lines().collect::<Vec<_>>(), ["far 10.0.1.100", "far.5 10.0.5.100", "far.6 none"]);
        vm.stop()
    })
}
