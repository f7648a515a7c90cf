//! The files of systemd-networkd, for version 245 and later.

use super::{BOND_NAME, Ini, Kind, Link, Links, NetworkFile};

impl Links {
    pub fn networkd(&self) -> Vec<NetworkFile> {
        let mut files = Vec::new();
        for link in &self.0 {
            let stem = format!("/etc/systemd/network/10-muster-{}", link.name.replace("muster", "card"));
            files.extend(netdev(link).map(|text| NetworkFile::public(format!("{stem}.netdev"), text)));
            files.push(NetworkFile::public(format!("{stem}.network"), self.network(link)));
        }
        files
    }

    fn network(&self, link: &Link) -> String {
        let mut ini = Ini::default();
        ini.section("Match");
        match link.kind {
            // `Type` keeps out bridges and VLANs, which borrow their card's address.
            Kind::Card => ini.key("MACAddress", link.mac).key("Type", "ether"),
            // A member's present address is the bond's.
            Kind::Member => ini.key("PermanentMACAddress", link.mac),
            Kind::Bond(_) | Kind::Vlan { .. } => ini.key("Name", &link.name),
        };
        ini.section("Link").each("MTUBytes", link.mtu);
        let Some(ip) = &link.ip else {
            // The bond is there to outlive a dead card.
            ini.key("RequiredForOnline", "no").section("Network").key("Bond", BOND_NAME);
            return ini.text;
        };
        ini.section("Network").each("VLAN", self.vlans_on(link).map(|vlan| &vlan.name));
        let Some(fixed) = &ip.fixed else {
            ini.key("DHCP", "ipv4").section("DHCPv4").key("ClientIdentifier", "mac").key("RouteMetric", ip.metric);
            ini.key("UseMTU", "yes").key("UseDomains", "yes");
            return ini.text;
        };
        ini.key("Address", fixed.address).each("DNS", &fixed.dns).each("Domains", &fixed.domain);
        for route in fixed.all_routes() {
            ini.section("Route").key("Destination", route.to).key("Gateway", route.via).key("Metric", ip.metric);
        }
        ini.text
    }
}

fn netdev(link: &Link) -> Option<String> {
    let mut ini = Ini::default();
    ini.section("NetDev").key("Name", &link.name);
    let milliseconds = |time| format!("{time}ms");
    match &link.kind {
        Kind::Card | Kind::Member => return None,
        Kind::Vlan { id, .. } => ini.key("Kind", "vlan").section("VLAN").key("Id", id),
        Kind::Bond(bond) => ini
            .key("Kind", "bond")
            .key("MACAddress", link.mac)
            .section("Bond")
            .key("Mode", bond.mode)
            .key("MIIMonitorSec", milliseconds(bond.miimon))
            .each("UpDelaySec", bond.updelay.map(milliseconds))
            .each("DownDelaySec", bond.downdelay.map(milliseconds))
            .each("LACPTransmitRate", bond.lacp_rate)
            .each("MinLinks", bond.min_links)
            .each("TransmitHashPolicy", bond.xmit_hash_policy),
    };
    Some(ini.text)
}
