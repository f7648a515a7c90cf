//! From the configuration and the present interfaces to what the DHCP server is told.

use std::collections::BTreeMap;

use muster_core::dhcp::{Arrival, Attachment, Host, Plan, Scope};

use super::wire::Packet;
use crate::{
    config::{Config, DhcpMode, Network},
    loaders::Loaders,
    net::{Endpoint, Layout},
};

/// An interface on which DHCP listens.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Interface {
    first: Address,
    others: Vec<Address>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Address {
    endpoint: Endpoint,
    tftp: bool,
}

impl Interface {
    pub fn endpoint(&self) -> &Endpoint {
        &self.first.endpoint
    }

    pub(super) fn name(&self) -> &str {
        &self.endpoint().interface
    }

    pub(super) fn arrival(&self, packet: &Packet<'_>) -> Arrival<'_> {
        let addressed = self.others.iter().find(|other| packet.to == Some(other.endpoint.address));
        let Address { endpoint, tftp } = addressed.unwrap_or(&self.first);
        Arrival {
            interface: &endpoint.interface,
            address: endpoint.address,
            tftp: *tftp,
            mtu: endpoint.mtu,
            unicast: packet.to.is_some(),
        }
    }
}

/// The interfaces whose networks we serve. Where only relayed networks are served, their relays
/// still need a way in, and every named interface is one.
pub fn interfaces(config: &Config, layout: &Layout) -> Vec<Interface> {
    let served = || config.networks.values().filter(|network| network.dhcp == DhcpMode::Server);
    let only_relayed = served().next().is_some() && served().all(|network| network.interface.is_none());
    let mut interfaces = BTreeMap::<u32, Interface>::new();
    for endpoint in &layout.endpoints {
        let network = &config.networks[&endpoint.network];
        if network.dhcp == DhcpMode::Server || only_relayed {
            let address = Address { endpoint: endpoint.clone(), tftp: network.tftp };
            interfaces
                .entry(endpoint.index)
                .and_modify(|interface| interface.others.push(address.clone()))
                .or_insert(Interface { first: address, others: Vec::new() });
        }
    }
    interfaces.into_values().collect()
}

pub fn plan(config: &Config, layout: &Layout, loaders: &Loaders) -> Plan {
    let hosts = config.machines.values().flat_map(|machine| {
        machine.nics.iter().map(|nic| {
            let host = Host {
                name: machine.name.clone(),
                reserved: nic.ip,
                network: nic.network.clone(),
                default_route: nic.default_route,
                has_profile: machine.profile.is_some(),
            };
            (nic.mac, host)
        })
    });
    let served = config.networks.values().filter(|network| network.dhcp == DhcpMode::Server);
    Plan {
        scopes: served.filter_map(|network| scope(network, layout)).collect(),
        hosts: hosts.collect(),
        own_addresses: layout.own_addresses.clone(),
        domain: config.server.domain.clone(),
        http_port: config.server.http_port,
        loaders: loaders.available().collect(),
    }
}

fn scope(network: &Network, layout: &Layout) -> Option<Scope> {
    let endpoint = layout.endpoints.iter().find(|endpoint| endpoint.network == network.name);
    Some(Scope {
        name: network.name.clone(),
        subnet: *layout.subnets.get(&network.name)?,
        attachment: endpoint.map(|at| Attachment { interface: at.interface.clone(), address: at.address }),
        range: network.range.clone(),
        gateway: network.gateway,
        dns: network.dns.clone(),
        lease_time: network.lease_time,
        tftp: network.tftp,
    })
}
