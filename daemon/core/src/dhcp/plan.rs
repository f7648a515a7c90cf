//! What the server is told: its networks, the declared cards, and where a packet came in.

use std::{
    collections::{BTreeSet, HashMap},
    net::{Ipv4Addr, SocketAddrV4},
    ops::RangeInclusive,
    time::Duration,
};

use ipnet::Ipv4Net;

use super::{Extras, Wishes};
use crate::{
    firmware::Loader,
    mac::MacAddr,
    name::{Domain, MachineName, NetworkName},
};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// Their subnets do not overlap.
    pub scopes: Vec<Scope>,
    pub hosts: HashMap<MacAddr, Host>,
    /// Every address of this computer.
    pub own_addresses: BTreeSet<Ipv4Addr>,
    pub domain: Option<Domain>,
    pub http_port: u16,
    /// The loaders that can be served.
    pub loaders: BTreeSet<Loader>,
}

/// A network on which we answer.
#[derive(Debug, Clone)]
pub struct Scope {
    pub name: NetworkName,
    pub subnet: Ipv4Net,
    /// `None` behind a relay.
    pub attachment: Option<Attachment>,
    pub range: Option<RangeInclusive<Ipv4Addr>>,
    pub gateway: Option<Ipv4Addr>,
    /// `None` names muster, where it serves DNS.
    pub dns: Option<Vec<Ipv4Addr>>,
    pub lease_time: Duration,
    pub extras: Extras,
    pub services: Services,
    /// Another server gives out the addresses.
    pub is_proxy: bool,
    /// Whether to ask the wire before an address is first offered.
    pub probe: bool,
    /// Whether undeclared cards are booted.
    pub discovery: bool,
}

/// What is served beside DHCP.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Services {
    pub dns: bool,
    pub tftp: bool,
    pub http: bool,
}

impl Services {
    pub const ALL: Self = Self { dns: true, tftp: true, http: true };

    pub(super) fn also_in(self, other: Self) -> Self {
        Self { dns: self.dns && other.dns, tftp: self.tftp && other.tftp, http: self.http && other.http }
    }
}

#[derive(Debug, Clone)]
pub struct Attachment {
    pub interface: String,
    pub address: Ipv4Addr,
}

/// One card of a declared machine.
#[derive(Debug, Clone)]
pub struct Host {
    pub name: MachineName,
    pub reserved: Option<Ipv4Addr>,
    pub network: Option<NetworkName>,
    pub default_route: bool,
    pub extras: Extras,
    /// `None` without a profile.
    pub wishes: Option<Wishes>,
}

/// How a packet reached us.
#[derive(Debug, Clone, Copy)]
pub struct Arrival<'a> {
    pub interface: &'a str,
    /// Our address on that interface, as clients behind a relay are to know it.
    pub address: Ipv4Addr,
    /// What listens on `address`.
    pub services: Services,
    pub sender: SocketAddrV4,
    /// On port 4011 rather than 67.
    pub on_proxy_port: bool,
    pub can_probe: bool,
    pub mtu: u32,
    /// Sent to us alone, so its sender may be beyond a router.
    pub unicast: bool,
}

/// Whether a machine can have `address`: inside `subnet`, and neither its first nor its last.
pub fn is_host_address(subnet: Ipv4Net, address: Ipv4Addr) -> bool {
    let is_point_to_point = subnet.prefix_len() >= 31;
    subnet.contains(&address) && (is_point_to_point || (address != subnet.network() && address != subnet.broadcast()))
}

impl Plan {
    /// Whether `address` may go to anyone at all.
    pub(super) fn is_assignable(&self, scope: &Scope, address: Ipv4Addr) -> bool {
        is_host_address(scope.subnet, address)
            && scope.gateway != Some(address)
            && !self.own_addresses.contains(&address)
    }
}
