//! What a card with a static address is told: the same as DHCP would tell it.

use std::{collections::BTreeMap, net::Ipv4Addr};

use ipnet::Ipv4Net;
use muster_core::{
    dhcp::is_host_address,
    mac::MacAddr,
    name::{MachineName, NetworkName},
};

use super::Fixed;
use crate::{
    config::{Config, Machine, Network, Nic},
    net::Layout,
};

/// Reserved for documentation, so nobody takes it for real.
const SERVER_PLACEHOLDER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const PREFIX_PLACEHOLDER: u8 = 24;

const ROUTER: u8 = 3;
const DNS_SERVERS: u8 = 6;
const DOMAIN_NAME: u8 = 15;
const MTU: u8 = 26;

#[derive(Debug, thiserror::Error)]
#[error(
    "{machine} has static addressing, and its card {mac} has no address that a host can have in a network that muster \
     serves now; correct its `ip`, or declare that network with its `subnet`"
)]
pub struct UnknownSubnet {
    machine: MachineName,
    mac: MacAddr,
}

/// What only the running daemon knows.
#[derive(Debug, Clone)]
pub struct Surroundings {
    /// For networks that leave it to their interface.
    subnets: BTreeMap<NetworkName, Ipv4Net>,
    /// muster's address on each network that it is attached to.
    attachments: BTreeMap<NetworkName, Ipv4Addr>,
    /// muster's address as the machine knows it, for networks behind a relay.
    server: Ipv4Addr,
}

impl Surroundings {
    /// `server` is the address at which the machine reached muster.
    pub fn new(layout: &Layout, server: Ipv4Addr) -> Self {
        // Of several addresses on one network, the first counts.
        let attachments = layout.endpoints.iter().rev().map(|at| (at.network.clone(), at.address)).collect();
        Self { subnets: layout.subnets.clone(), attachments, server }
    }

    /// Without a daemon: muster is at 192.0.2.1, and an interface's subnet is the /24 of the card's address.
    pub fn placeholders(config: &Config, machine: &Machine) -> Self {
        let mut subnets = BTreeMap::new();
        for (nic, ip) in machine.nics.iter().filter_map(|nic| Some((nic, nic.ip?))) {
            if candidates(config, nic).any(|network| network.subnet.is_some_and(|subnet| subnet.contains(&ip))) {
                continue;
            }
            let open = candidates(config, nic).filter(|it| it.subnet.is_none() && !subnets.contains_key(&it.name));
            let guesses = open.map(|network| (network, guess_subnet(network, ip)));
            let best = guesses.min_by_key(|(it, subnet)| (u8::MAX - subnet.prefix_len(), landmarks(it).count() == 0));
            subnets.extend(best.map(|(network, subnet)| (network.name.clone(), subnet)));
        }
        Self { subnets, attachments: BTreeMap::new(), server: SERVER_PLACEHOLDER }
    }

    /// Also returns the MTU.
    pub(super) fn settings(
        &self,
        config: &Config,
        machine: &Machine,
        nic: &Nic,
    ) -> Result<(Fixed, Option<u16>), UnknownSubnet> {
        let placed = candidates(config, nic).find_map(|network| {
            let (ip, subnet) = (nic.ip?, network.subnet.or(self.subnets.get(&network.name).copied())?);
            is_host_address(subnet, ip).then(|| (network, Ipv4Net::new_assert(ip, subnet.prefix_len())))
        });
        let (network, address) = placed.ok_or_else(|| UnknownSubnet { machine: machine.name.clone(), mac: nic.mac })?;

        let layers = [&machine.dhcp_options, &network.dhcp_options];
        let option = |code| layers.iter().find_map(|extras| extras.options.get(&code));
        let addresses = |code| option(code).map(|data| data.as_chunks().0.iter().copied().map(Ipv4Addr::from));
        let mut routes = layers.iter().find_map(|extras| extras.routes.clone()).unwrap_or_default();
        routes.retain(|route| address.contains(&route.via));
        let gateway = addresses(ROUTER).and_then(|mut routers| routers.next()).or(network.gateway);
        let own_domain = option(DOMAIN_NAME).and_then(|name| str::from_utf8(name).ok()?.parse().ok());
        let fixed = Fixed {
            address,
            gateway: gateway.filter(|_| nic.default_route && routes.iter().all(|route| route.to.prefix_len() > 0)),
            routes,
            dns: addresses(DNS_SERVERS).map_or_else(|| self.resolvers(config, network), Iterator::collect),
            domain: own_domain.or(config.server.domain.clone()),
        };
        Ok((fixed, option(MTU).and_then(|data| Some(u16::from_be_bytes(data[..].try_into().ok()?)))))
    }

    fn resolvers(&self, config: &Config, network: &Network) -> Vec<Ipv4Addr> {
        let own = self.attachments.get(&network.name).copied().unwrap_or(self.server);
        let host = self.attachments.iter().find(|(_, address)| **address == own);
        let listens = host.and_then(|(name, _)| config.networks.get(name)).is_none_or(|host| host.services.dns);
        network.dns.clone().unwrap_or_else(|| Vec::from_iter((network.services.dns && listens).then_some(own)))
    }
}

fn candidates<'a>(config: &'a Config, nic: &Nic) -> impl Iterator<Item = &'a Network> {
    let all = config.networks.values().map(AsRef::as_ref);
    all.filter(|network: &&Network| nic.network.as_ref().is_none_or(|name| *name == network.name))
}

/// Addresses that are known to be on the network.
fn landmarks(network: &Network) -> impl Iterator<Item = Ipv4Addr> {
    network.range.iter().flat_map(|range| [*range.start(), *range.end()]).chain(network.gateway)
}

fn guess_subnet(network: &Network, ip: Ipv4Addr) -> Ipv4Net {
    let mut subnets = (0..=PREFIX_PLACEHOLDER).rev().map(|length| Ipv4Net::new_assert(ip, length).trunc());
    subnets.find(|subnet| landmarks(network).chain([ip]).all(|it| is_host_address(*subnet, it))).unwrap_or_default()
}
