//! What the server is told: its networks, the declared cards, and where a packet came in.

use std::{
    collections::{BTreeSet, HashMap},
    net::Ipv4Addr,
    ops::RangeInclusive,
    time::Duration,
};

use ipnet::Ipv4Net;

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

/// A network on which we give out addresses.
#[derive(Debug, Clone)]
pub struct Scope {
    pub name: NetworkName,
    pub subnet: Ipv4Net,
    /// `None` behind a relay.
    pub attachment: Option<Attachment>,
    pub range: Option<RangeInclusive<Ipv4Addr>>,
    pub gateway: Option<Ipv4Addr>,
    pub dns: Vec<Ipv4Addr>,
    pub lease_time: Duration,
    pub tftp: bool,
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
    pub has_profile: bool,
}

/// How a packet reached us.
#[derive(Debug, Clone, Copy)]
pub struct Arrival<'a> {
    pub interface: &'a str,
    /// Our address on that interface, as clients behind a relay are to know it.
    pub address: Ipv4Addr,
    /// Whether TFTP listens on `address`.
    pub tftp: bool,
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
