//! The installed system's network: one model of its links, and the files for each program that can set them up.
//!
//! Cards are matched by MAC, since their names depend on the system. No value here is free text.

mod ifupdown;
mod netplan;
mod network_manager;
mod networkd;
mod surroundings;
#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use muster_core::{dhcp::Route, mac::MacAddr, name::Domain};

pub use surroundings::{Surroundings, UnknownSubnet};

use crate::config::{Addressing, Bond, Config, Machine, Profile};

const BOND_NAME: &str = "bond0";

// The lowest metric has the default route. Each link adds its position, since some programs refuse a tie.
const VLAN_GATEWAY_METRIC: usize = 50;
const CARD_METRIC: usize = 100;
const LAST_RESORT_METRIC: usize = 500;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NetworkFile {
    pub path: String,
    pub mode: u32,
    pub content: String,
}

impl NetworkFile {
    fn public(path: impl Into<String>, content: String) -> Self {
        Self { path: path.into(), mode: 0o644, content }
    }

    fn private(path: impl Into<String>, content: String) -> Self {
        Self { mode: 0o600, ..Self::public(path, content) }
    }
}

/// Each link comes after those that it is made of.
#[derive(Debug)]
pub struct Links(Vec<Link>);

#[derive(Debug)]
struct Link {
    /// That of the interface, except for cards, which keep the name that the system gives them.
    name: String,
    /// A bond has its holder's, and a VLAN its parent's.
    mac: MacAddr,
    kind: Kind,
    mtu: Option<u16>,
    /// `None` for a member of the bond.
    ip: Option<Ip>,
}

#[derive(Debug)]
enum Kind {
    Card,
    Member,
    Bond(Bond),
    Vlan { id: u16, parent: String },
}

#[derive(Debug)]
struct Ip {
    /// Of the routes through this link.
    metric: usize,
    /// `None`: DHCP.
    fixed: Option<Fixed>,
}

#[derive(Debug, Default)]
struct Fixed {
    address: Ipv4Net,
    gateway: Option<Ipv4Addr>,
    routes: Vec<Route>,
    dns: Vec<Ipv4Addr>,
    domain: Option<Domain>,
}

impl Fixed {
    /// With the default route.
    fn all_routes(&self) -> impl Iterator<Item = Route> {
        let default = self.gateway.map(|via| Route { to: Ipv4Net::default(), via });
        default.into_iter().chain(self.routes.iter().copied())
    }
}

impl Links {
    pub fn of(
        machine: &Machine,
        profile: &Profile,
        config: &Config,
        surroundings: &Surroundings,
    ) -> Result<Self, UnknownSubnet> {
        let (networking, nics) = (&profile.networking, &machine.nics);
        let mut links = Vec::new();
        for (position, nic) in networking.addressed(nics).enumerate() {
            let (fixed, mtu) = match networking.addressing {
                Addressing::Dhcp => (None, None),
                Addressing::Static => surroundings.settings(config, machine, nic).map(|(it, mtu)| (Some(it), mtu))?,
            };
            let metric = position + if nic.default_route { CARD_METRIC } else { LAST_RESORT_METRIC };
            let ip = Some(Ip { metric, fixed });
            let bond = networking.bond.as_ref().filter(|bond| bond.has(nic.mac));
            let cards = nics.iter().enumerate().map(|(index, card)| (format!("muster{index}"), card.mac));
            let mut cards = cards.filter(|(_, mac)| bond.map_or(*mac == nic.mac, |bond| bond.has(*mac)));
            if let Some(bond) = bond {
                links.extend(cards.map(|(name, mac)| Link { name, mac, kind: Kind::Member, mtu, ip: None }));
                links.push(Link { name: BOND_NAME.into(), mac: nic.mac, kind: Kind::Bond(bond.clone()), mtu, ip });
            } else if let Some((name, mac)) = cards.next() {
                links.push(Link { name, mac, kind: Kind::Card, mtu, ip });
            }
        }
        let mut links = Self(links);
        links.add_vlans(machine, profile);
        Ok(links)
    }

    fn add_vlans(&mut self, machine: &Machine, profile: &Profile) {
        let vlans = &profile.networking.vlans;
        for (position, vlan) in vlans.iter().enumerate() {
            let (id, mac) = (vlan.id, profile.networking.parent(vlan, &machine.nics));
            let Some(parent) = self.0.iter().find(|link| link.mac == mac && link.ip.is_some()) else { continue };
            let name = match vlans[..position].iter().filter(|earlier| earlier.id == id).count() {
                0 => format!("vlan{id}"),
                earlier => format!("vlan{id}-{}", earlier + 1),
            };
            let metric = vlan.gateway.map_or(LAST_RESORT_METRIC + self.0.len(), |_| VLAN_GATEWAY_METRIC);
            let fixed = vlan.address.map(|address| Fixed { address, gateway: vlan.gateway, ..Fixed::default() });
            let kind = Kind::Vlan { id, parent: parent.name.clone() };
            self.0.push(Link { name, mac, kind, mtu: parent.mtu, ip: Some(Ip { metric, fixed }) });
        }
    }

    fn members(&self) -> impl Iterator<Item = &Link> {
        self.0.iter().filter(|link| matches!(link.kind, Kind::Member))
    }

    fn vlans_on(&self, link: &Link) -> impl Iterator<Item = &Link> {
        self.0.iter().filter(|vlan| matches!(&vlan.kind, Kind::Vlan { parent, .. } if *parent == link.name))
    }
}

/// By the names that the kernel, `ip` and NetworkManager share.
fn bond_options(bond: &Bond) -> impl Iterator<Item = (&'static str, String)> {
    let number = |number: Option<u32>| number.map(|number| number.to_string());
    let options = [
        ("mode", Some(bond.mode.to_owned())),
        ("miimon", number(Some(bond.miimon))),
        ("updelay", number(bond.updelay)),
        ("downdelay", number(bond.downdelay)),
        ("lacp_rate", bond.lacp_rate.map(str::to_owned)),
        ("min_links", number(bond.min_links)),
        ("xmit_hash_policy", bond.xmit_hash_policy.map(str::to_owned)),
    ];
    options.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// The syntax of keyfiles and of systemd's files. A section without keys is left out.
#[derive(Default)]
struct Ini {
    text: String,
    unwritten_section: Option<&'static str>,
}

impl Ini {
    fn section(&mut self, name: &'static str) -> &mut Self {
        self.unwritten_section = Some(name);
        self
    }

    fn key(&mut self, key: &str, value: impl std::fmt::Display) -> &mut Self {
        if let Some(section) = self.unwritten_section.take() {
            self.text += &format!("{}[{section}]\n", if self.text.is_empty() { "" } else { "\n" });
        }
        self.text += &format!("{key}={value}\n");
        self
    }

    /// The key, once for each value.
    fn each(&mut self, key: &str, values: impl IntoIterator<Item: std::fmt::Display>) -> &mut Self {
        values.into_iter().fold(self, |ini, value| ini.key(key, value))
    }
}
