//! Lays the configured networks over the interfaces that exist.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use ipnet::Ipv4Net;
use muster_core::{
    dhcp::is_host_address,
    name::{ClusterName, MachineName, NetworkName},
};

use super::Link;
use crate::config::{Cluster, Config, DhcpMode, Machine, Network, Nic};

/// One of our addresses on a configured network.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub network: NetworkName,
    pub interface: String,
    pub address: Ipv4Addr,
    pub subnet: Ipv4Net,
    pub mtu: u32,
    /// Tells an interface from an earlier one of the same name.
    pub index: u32,
    pub is_loopback: bool,
}

/// Why a network has to wait.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Absence {
    #[error("network {network} waits for its interface {interface}, which does not exist")]
    Interface { network: NetworkName, interface: String },
    #[error("network {network} waits for {interface} to have an IPv4 address")]
    Address { network: NetworkName, interface: String },
    #[error("network {network} waits for {interface} to have an address in {subnet}")]
    AddressInSubnet { network: NetworkName, interface: String, subnet: Ipv4Net },
}

/// Where the configuration contradicts the interfaces.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error(
        "the range {first}-{last} of network {network} is outside {subnet}, the subnet of {interface}; \
         move the range into it, or change the interface's address"
    )]
    Range { network: NetworkName, interface: String, first: Ipv4Addr, last: Ipv4Addr, subnet: Ipv4Net },
    #[error("networks {network} and {other} both cover {subnet}; give each a subnet of its own")]
    Overlap { network: NetworkName, other: NetworkName, subnet: Ipv4Net },
    #[error(
        "the address {ip} of machine {machine} is outside {subnets}; \
         give it an address there, or change the interface's address"
    )]
    Reservation { machine: MachineName, ip: Ipv4Addr, subnets: String },
    #[error(
        "the address {ip} of machine {machine} is this computer's, the gateway's, or the first or last of its \
         subnet; give it another"
    )]
    Taken { machine: MachineName, ip: Ipv4Addr },
    #[error("the VIP {vip} of cluster {cluster} is no host's address in {subnets}; give it a free address there")]
    Vip { cluster: ClusterName, vip: Ipv4Addr, subnets: String },
}

impl Mismatch {
    pub fn machine(&self) -> Option<&MachineName> {
        match self {
            Self::Reservation { machine, .. } | Self::Taken { machine, .. } => Some(machine),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout {
    /// A network's first endpoint is the one that its clients are told about.
    pub endpoints: Vec<Endpoint>,
    /// Of the networks that can be served, relayed ones too.
    pub subnets: BTreeMap<NetworkName, Ipv4Net>,
    pub own_addresses: BTreeSet<Ipv4Addr>,
    pub absences: Vec<Absence>,
    pub mismatches: Vec<Mismatch>,
}

impl Layout {
    pub fn new(config: &Config, links: &[Link]) -> Self {
        let own_addresses = links.iter().flat_map(|link| &link.addresses).map(Ipv4Net::addr).collect();
        let mut layout = Self { own_addresses, ..Self::default() };
        for network in config.networks.values() {
            let placed = match (&network.interface, network.subnet) {
                (Some(interface), _) => match locate(config, network, interface, links) {
                    Ok((link, address)) => layout.attach(config, network, link, address),
                    Err(absence) => {
                        layout.absences.push(absence);
                        continue;
                    }
                },
                (None, Some(subnet)) => layout.claim(network, subnet),
                (None, None) => continue,
            };
            layout.mismatches.extend(placed.err());
        }
        let misplaced = config.machines.values().flat_map(|machine| layout.check_reservations(config, machine));
        layout.mismatches.extend(misplaced.collect::<Vec<_>>());
        let misplaced = config.clusters.values().filter_map(|cluster| layout.check_vips(config, cluster));
        layout.mismatches.extend(misplaced.collect::<Vec<_>>());
        layout
    }

    pub fn problem_count(&self) -> usize {
        self.absences.len() + self.mismatches.len()
    }

    pub fn network_of(&self, address: Ipv4Addr) -> Option<&NetworkName> {
        self.subnets.iter().find(|(_, subnet)| subnet.contains(&address)).map(|(name, _)| name)
    }

    /// The configured one, while the network's interface does not tell.
    pub fn subnet_of(&self, config: &Config, network: &NetworkName) -> Option<Ipv4Net> {
        self.subnets.get(network).copied().or_else(|| config.networks.get(network)?.subnet)
    }

    /// Ours on the wire that `address` belongs to.
    pub fn endpoint_beside(&self, address: Ipv4Addr) -> Option<&Endpoint> {
        self.endpoints.iter().find(|at| at.subnet.contains(&address))
    }

    pub fn check_reservations(&self, config: &Config, machine: &Machine) -> impl Iterator<Item = Mismatch> {
        machine.nics.iter().filter_map(|nic| self.check_reservation(config, &machine.name, nic))
    }

    fn attach(&mut self, config: &Config, network: &Network, link: &Link, address: Ipv4Net) -> Result<(), Mismatch> {
        // A lone /32 says nothing about the wire.
        let real = network.subnet.filter(|_| address.prefix_len() == 32).unwrap_or(address).trunc();
        if let Some(range) = network.range.as_ref().filter(|_| network.dhcp == DhcpMode::Server)
            && !(real.contains(range.start()) && real.contains(range.end()))
        {
            return Err(Mismatch::Range {
                network: network.name.clone(),
                interface: link.name.clone(),
                first: *range.start(),
                last: *range.end(),
                subnet: real,
            });
        }
        let subnet = network.subnet.unwrap_or(real);
        self.claim(network, subnet)?;
        let mut seen = BTreeSet::new();
        // Somebody else may hold a cluster's VIP on this computer, or it may be the computer's own address.
        let is_ours = |own: &Ipv4Addr| subnet.contains(own) && (*own == address.addr() || !config.is_vip(*own));
        let addresses = link.addresses.iter().map(Ipv4Net::addr).filter(|own| is_ours(own) && seen.insert(*own));
        self.endpoints.extend(addresses.map(|address| Endpoint {
            network: network.name.clone(),
            interface: link.name.clone(),
            address,
            subnet,
            mtu: link.mtu,
            index: link.index,
            is_loopback: link.is_loopback,
        }));
        Ok(())
    }

    fn claim(&mut self, network: &Network, subnet: Ipv4Net) -> Result<(), Mismatch> {
        if let Some((other, _)) =
            self.subnets.iter().find(|(_, other)| other.contains(&subnet) || subnet.contains(*other))
        {
            return Err(Mismatch::Overlap { network: network.name.clone(), other: other.clone(), subnet });
        }
        self.subnets.insert(network.name.clone(), subnet);
        Ok(())
    }

    fn check_vips(&self, config: &Config, cluster: &Cluster) -> Option<Mismatch> {
        // It may belong to a network that is yet to appear.
        let known = config.vip_networks(cluster)?.into_iter().map(|it| Some((&it.name, *self.subnets.get(&it.name)?)));
        let known = known.collect::<Option<Vec<_>>>().filter(|known| !known.is_empty())?;
        let (_, vip) =
            cluster.vips().find(|(_, vip)| !known.iter().any(|(_, subnet)| is_host_address(*subnet, *vip)))?;
        let subnets: Vec<_> = known.iter().map(|(name, subnet)| format!("{subnet} (network {name})")).collect();
        Some(Mismatch::Vip { cluster: cluster.name.clone(), vip, subnets: subnets.join(" or ") })
    }

    fn check_reservation(&self, config: &Config, machine: &MachineName, nic: &Nic) -> Option<Mismatch> {
        let ip = nic.ip?;
        let candidates = config.networks.values().filter(|it| nic.network.as_ref().is_none_or(|name| *name == it.name));
        let mut missed = Vec::new();
        for network in candidates {
            // It may belong to a network that is yet to appear, or to somebody else's DHCP server.
            let subnet = *self.subnets.get(&network.name).filter(|_| network.dhcp == DhcpMode::Server)?;
            if subnet.contains(&ip) {
                let is_taken =
                    self.own_addresses.contains(&ip) || network.gateway == Some(ip) || !is_host_address(subnet, ip);
                return is_taken.then(|| Mismatch::Taken { machine: machine.clone(), ip });
            }
            missed.push(format!("{subnet} (network {})", network.name));
        }
        (!missed.is_empty()).then(|| Mismatch::Reservation {
            machine: machine.clone(),
            ip,
            subnets: missed.join(" and "),
        })
    }
}

/// The interface, and the one of its addresses that the network is about.
fn locate<'a>(
    config: &Config,
    network: &Network,
    interface: &str,
    links: &'a [Link],
) -> Result<(&'a Link, Ipv4Net), Absence> {
    let (name, interface) = (network.name.clone(), interface.to_owned());
    let Some(link) = links.iter().find(|link| link.name == interface) else {
        return Err(Absence::Interface { network: name, interface });
    };
    let mut addresses =
        link.addresses.iter().copied().filter(|own| own.prefix_len() < 32 || !config.is_vip(own.addr()));
    let address = match network.subnet {
        Some(subnet) => addresses.find(|own| subnet.contains(&own.addr())).ok_or(Absence::AddressInSubnet {
            network: name,
            interface,
            subnet,
        }),
        None => {
            let hint = network.range.as_ref().map(|range| *range.start()).or(network.gateway);
            let hinted = addresses.clone().find(|own| hint.is_some_and(|hint| own.contains(&hint)));
            // A link-local address is what an interface has while it waits for its real one.
            hinted
                .or_else(|| addresses.find(|own| !own.addr().is_link_local()))
                .ok_or(Absence::Address { network: name, interface })
        }
    };
    Ok((link, address?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAB: &str = "[network.lab]\ninterface = 'eth1'\ndhcp = 'server'\n";
    const RANGE: &str = "range = '10.0.1.100-10.0.1.199'\n";

    fn layout(config: &str, addresses: &[&str]) -> Layout {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("muster.toml");
        std::fs::write(&path, format!("[server]\nstate_dir = 'state'\n{config}")).unwrap();
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        let link = Link { index: 2, name: "eth1".into(), mtu: 1500, addresses, ..Link::default() };
        Layout::new(&crate::config::load(&path).unwrap(), &[link])
    }

    fn machine_at(ip: &str) -> String {
        format!("[machine.node]\nmac = '52:54:00:00:00:01'\nip = '{ip}'\n")
    }

    #[test]
    fn the_range_picks_the_subnet_and_each_address_in_it_is_an_endpoint() {
        let layout = layout(&format!("{LAB}{RANGE}"), &["192.168.0.5/24", "10.0.1.1/24", "10.0.1.2/32"]);
        let endpoints: Vec<_> = layout.endpoints.iter().map(|at| format!("{} {}", at.address, at.subnet)).collect();
        assert_eq!(endpoints, ["10.0.1.1 10.0.1.0/24", "10.0.1.2 10.0.1.0/24"]);
    }

    #[test]
    fn what_is_missing_is_waited_for_and_no_reservation_is_blamed() {
        let config = format!("{LAB}[network.other]\ninterface = 'eth2'\ndhcp = 'server'\n{}", machine_at("10.0.1.11"));
        let layout = layout(&config, &["169.254.3.4/16"]);
        assert!(matches!(layout.absences[..], [Absence::Address { .. }, Absence::Interface { .. }]));
        assert_eq!((layout.endpoints, layout.mismatches), (vec![], vec![]));
    }

    #[test]
    fn a_range_beyond_the_real_subnet_is_not_served() {
        let layout = layout(&format!("{LAB}{RANGE}"), &["10.0.1.1/25"]);
        assert!(layout.mismatches[0].to_string().contains("is outside 10.0.1.0/25, the subnet of eth1; move"));
        assert_eq!(layout.endpoints, []);
    }

    #[test]
    fn a_reservation_must_be_inside_the_subnet_and_not_ours() {
        let mismatches = |ip| layout(&format!("{LAB}{}", machine_at(ip)), &["10.0.1.1/24"]).mismatches;
        assert_eq!(mismatches("10.0.1.11"), []);
        assert!(matches!(mismatches("10.0.2.11")[..], [Mismatch::Reservation { .. }]));
        assert!(matches!(mismatches("10.0.1.1")[..], [Mismatch::Taken { .. }]));
    }

    #[test]
    fn a_vip_must_be_inside_the_subnet_and_is_no_endpoint_whoever_added_it() {
        let cluster = |vip| format!("{LAB}[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\napi_vip = '{vip}'\n");
        for addresses in [["10.0.1.2/32", "10.0.1.1/24"], ["10.0.1.1/24", "10.0.1.2/24"]] {
            let layout = layout(&cluster("10.0.1.2"), &addresses);
            assert_eq!(layout.endpoints.iter().map(|at| at.address.to_string()).collect::<Vec<_>>(), ["10.0.1.1"]);
            assert_eq!(layout.mismatches, []);
        }
        assert_eq!(layout(&cluster("10.0.1.1"), &["10.0.1.1/24"]).endpoints.len(), 1);
        for vip in ["10.0.2.2", "10.0.1.255"] {
            assert!(matches!(layout(&cluster(vip), &["10.0.1.1/24"]).mismatches[..], [Mismatch::Vip { .. }]));
        }
    }

    #[test]
    fn two_networks_cannot_share_addresses() {
        let config = format!("{LAB}[network.rack]\nsubnet = '10.0.2.0/24'\ngateway = '10.0.2.1'\n");
        assert!(matches!(layout(&config, &["10.0.1.1/16"]).mismatches[..], [Mismatch::Overlap { .. }]));
    }
}
