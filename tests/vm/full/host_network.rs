//! The network of the installed system.

use anyhow::Result;
use muster_lab::{Firmware, Guest, Hardware, Lab, NODE, NODE_IP, NODE_MAC, SERVER_IP, Site, skip_unless_enabled};

use super::networks::udhcpd;
use crate::story::*;

const DEAD_MAC: &str = "52:54:00:de:ad:01";

/// The other server gives the installer another address than the system is to have.
#[test]
fn a_static_bond_with_a_vlan_is_found_beside_another_dhcp_server() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let _other_server = udhcpd(lab)?;
        let site = Site::new(Guest::Base)
            .dhcp("proxy")
            .cards(&format!("nics = [{{ mac = {DEAD_MAC:?} }}, {{ mac = {NODE_MAC:?}, ip = {NODE_IP:?} }}]"))
            .profile("addressing = 'static'\nbond = 'active-backup'")
            .machine("vlans = [{ id = 100, address = '10.0.100.5/24', gateway = '10.0.100.1' }]");
        let daemon = lab.muster(muster(), &site)?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let dead_mac = Some(DEAD_MAC.to_owned());
        let mut vm = lab.power_on(&Hardware { dead_mac, ..Hardware::new(Firmware::Bios, NODE_MAC, &[&disk]) })?;
        vm.take_dead_cards_link_down()?;
        wait_for_state(&daemon, "installed")?;

        let shown = ssh(&daemon, "cat /proc/net/bonding/bond0; ip -d -o link; ip -4 -o address; ip route")?;
        for part in [
            "Bonding Mode: fault-tolerance (active-backup)",
            "MII Polling Interval (ms): 100",
            &format!("Permanent HW addr: {NODE_MAC}"),
            &format!("Permanent HW addr: {DEAD_MAC}"),
            &format!("bond0    inet {NODE_IP}/24"),
            "vlan100@bond0",
            "vlan protocol 802.1Q id 100",
            "vlan100    inet 10.0.100.5/24",
            "default via 10.0.100.1 dev vlan100 proto static metric 50",
            &format!("default via {SERVER_IP} dev bond0 proto static metric 100"),
        ] {
            assert!(shown.contains(part), "no {part:?} in\n{shown}");
        }
        assert!(!shown.contains("global dynamic") && !shown.contains("192.168.25.50"), "{shown}");
        assert_eq!(ssh(&daemon, "cat /sys/class/net/bond0/address")?, NODE_MAC);
        assert_eq!(daemon.machine(NODE)?["ip"], NODE_IP);
        vm.stop()
    })
}
