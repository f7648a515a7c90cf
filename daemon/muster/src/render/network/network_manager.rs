//! NetworkManager's keyfiles, in the words that Enterprise Linux 8 knows and 10 still takes.

use super::{BOND_NAME, Ini, Ip, Kind, Link, Links, NetworkFile, bond_options};

/// Above the connections that an installer leaves behind for the same cards.
const PRIORITY: u8 = 100;
/// In seconds. An LACP port may need over a minute before it forwards.
const BOND_DHCP_TIMEOUT: u8 = 120;

impl Links {
    pub fn network_manager(&self) -> Vec<NetworkFile> {
        let file = |link: &Link| {
            let path = format!("/etc/NetworkManager/system-connections/{}.nmconnection", id(link));
            // NetworkManager ignores a file that others can read.
            NetworkFile::private(path, self.keyfile(link))
        };
        self.0.iter().map(file).collect()
    }

    fn keyfile(&self, link: &Link) -> String {
        let mut ini = Ini::default();
        ini.section("connection").key("id", id(link)).key("uuid", uuid(link)).key("autoconnect-priority", PRIORITY);
        match &link.kind {
            Kind::Card => {
                ini.key("type", "ethernet").section("ethernet").key("mac-address", link.mac);
            }
            Kind::Member => {
                ini.key("type", "ethernet").key("master", BOND_NAME).key("slave-type", "bond");
                ini.section("ethernet").key("mac-address", link.mac);
            }
            Kind::Bond(bond) => {
                ini.key("type", "bond").key("interface-name", &link.name).key("autoconnect-slaves", 1).section("bond");
                for (name, value) in bond_options(bond) {
                    ini.key(name, value);
                }
                ini.section("ethernet").key("cloned-mac-address", link.mac);
            }
            Kind::Vlan { id, parent } => {
                let parent = self.0.iter().find(|link| link.name == *parent);
                ini.key("type", "vlan").key("interface-name", &link.name);
                ini.section("vlan").key("id", id).each("parent", parent.map(uuid)).section("ethernet");
            }
        }
        ini.each("mtu", link.mtu);
        if let Some(ip) = &link.ip {
            add_ip(&mut ini, link, ip);
        }
        ini.text
    }
}

fn add_ip(ini: &mut Ini, link: &Link, ip: &Ip) {
    ini.section("ipv4").key("route-metric", ip.metric);
    let Some(fixed) = &ip.fixed else {
        ini.key("method", "auto").key("dhcp-client-id", "mac");
        ini.each("dhcp-timeout", matches!(link.kind, Kind::Bond(_)).then_some(BOND_DHCP_TIMEOUT));
        return;
    };
    // Older versions take no route to 0.0.0.0/0.
    let (defaults, routes): (Vec<_>, Vec<_>) = fixed.all_routes().partition(|route| route.to.prefix_len() == 0);
    ini.key("method", "manual").key("address1", fixed.address).each("gateway", defaults.first().map(|it| it.via));
    for (route, number) in routes.iter().zip(1..) {
        ini.key(&format!("route{number}"), format_args!("{},{}", route.to, route.via));
    }
    let dns: String = fixed.dns.iter().map(|server| format!("{server};")).collect();
    ini.each("dns", Some(dns).filter(|dns| !dns.is_empty())).each("dns-search", &fixed.domain);
}

fn id(link: &Link) -> String {
    match link.kind {
        Kind::Card | Kind::Member => link.name.clone(),
        Kind::Bond(_) | Kind::Vlan { .. } => format!("muster-{}", link.name),
    }
}

/// A version 8 UUID, whose bits are ours to choose: "muster" in ASCII, the kind of link, the VLAN and the MAC.
fn uuid(link: &Link) -> String {
    let (kind, vlan) = match link.kind {
        Kind::Card | Kind::Member => (0, 0),
        Kind::Bond(_) => (1, 0),
        Kind::Vlan { id, .. } => (2, id),
    };
    format!("6d757374-6572-8{kind:03x}-8{vlan:03x}-{}", hex::encode(link.mac.octets()))
}
