//! Whether the clusters' VIPs are free and can be held, and their names in DNS.

use std::{collections::HashMap, net::Ipv4Addr};

use hickory_proto::rr::{Name, RData};
use muster_core::dhcp::is_host_address;

use super::{Balancer, Cluster, Config, Network, declarations::Declarations, value::Value};

impl Cluster {
    /// Each with its key.
    pub fn vips(&self) -> impl Iterator<Item = (&'static str, Ipv4Addr)> + use<> {
        let keys = [("api_vip", self.balancing.api_vip), ("ingress_vip", self.balancing.ingress_vip)];
        keys.into_iter().filter_map(|(key, vip)| Some((key, vip?)))
    }
}

impl Config {
    pub fn is_vip(&self, address: Ipv4Addr) -> bool {
        self.clusters.values().flat_map(|cluster| cluster.vips()).any(|(_, vip)| vip == address)
    }

    /// The networks on one of which the cluster's VIPs must be. `None` where they may be anywhere.
    pub fn vip_networks(&self, cluster: &Cluster) -> Option<Vec<&Network>> {
        let own = cluster.network.as_ref().and_then(|name| self.networks.get(name));
        match (cluster.balancing.by, own) {
            (Balancer::External, _) | (Balancer::KubeVip | Balancer::Cluster, None) => None,
            (Balancer::KubeVip | Balancer::Cluster, Some(own)) => Some(vec![own]),
            (Balancer::Muster, Some(own)) if own.interface.is_some() => Some(vec![own]),
            // ARP does not cross a relay. Machines behind one reach a VIP as they reach muster, by their gateway.
            (Balancer::Muster, _) => {
                Some(self.networks.values().map(AsRef::as_ref).filter(|it| it.interface.is_some()).collect())
            }
        }
    }
}

/// `has_all_networks` is false if one of them has a mistake of its own.
pub fn check(config: &Config, declared: &Declarations, has_all_networks: bool) {
    let mut owners = HashMap::<Ipv4Addr, (&Cluster, Value)>::new();
    for cluster in config.clusters.values() {
        let entries = declared.find("cluster", cluster.name.as_str()).and_then(|table| table.entries("").ok());
        for (key, vip) in cluster.vips() {
            let Some(&value) = entries.iter().flatten().find(|value| value.key == key) else { continue };
            // One cluster may use one address for both: the ports differ.
            let (owner, first) = *owners.entry(vip).or_insert((cluster, value));
            if owner.name != cluster.name {
                let cause = format!("duplicate address {vip}: cluster `{}` has it already", owner.name);
                value.clash(first, "first used here", cause, "give each cluster addresses of its own");
            } else if let Some(user) = user_of(config, vip) {
                value.refuse(
                    format!("{vip} is {user}"),
                    "give an address that nothing else has, outside the DHCP range",
                );
            } else if let Some((cause, mend)) = misplacement(config, cluster, vip).filter(|_| has_all_networks) {
                value.refuse(cause, mend);
            }
        }
    }
}

fn user_of(config: &Config, vip: Ipv4Addr) -> Option<String> {
    let of_network = config.networks.values().find_map(|network| {
        let range = network.range.as_ref().filter(|range| range.contains(&vip));
        let range = range.map(|it| format!("inside the DHCP range {}-{}", it.start(), it.end()));
        let what = (network.gateway == Some(vip)).then(|| "the gateway".to_owned()).or(range)?;
        Some(format!("{what} of network `{}`", network.name))
    });
    of_network.or_else(|| {
        let mut machines = config.machines.values();
        let owner = machines
            .find(|it| it.nics.iter().any(|nic| nic.ip == Some(vip)) || it.static_addresses().contains(&vip))?;
        Some(format!("the address of machine `{}`", owner.name))
    })
}

/// The cause and the mend.
fn misplacement(config: &Config, cluster: &Cluster, vip: Ipv4Addr) -> Option<(String, String)> {
    let networks = config.vip_networks(cluster)?;
    let known = config.networks.values().find_map(|it| Some((it, it.subnet.filter(|subnet| subnet.contains(&vip))?)));
    let is_allowed = |network: &Network| networks.iter().any(|allowed| allowed.name == network.name);
    let list = networks.iter().map(|network| match network.subnet {
        Some(subnet) => format!("network `{}` ({subnet})", network.name),
        None => format!("network `{}`", network.name),
    });
    let list = list.collect::<Vec<_>>().join(" or ");
    let mend = match (cluster.balancing.by, networks.is_empty()) {
        (Balancer::Muster, true) => {
            "declare a network with an `interface`, or choose another `load_balancer`".to_owned()
        }
        (Balancer::Muster, false) => format!("give a free address of {list}, or choose another `load_balancer`"),
        _ => format!("give a free address of {list}"),
    };
    let cause = match known {
        Some((network, subnet)) if is_allowed(network) => {
            (!is_host_address(subnet, vip)).then(|| format!("{vip} is the network or broadcast address of {subnet}"))?
        }
        Some((network, _)) if network.interface.is_none() && cluster.balancing.by == Balancer::Muster => {
            format!("muster cannot hold {vip}, since network `{}` is behind a relay", network.name)
        }
        None if config.networks.is_empty() || networks.iter().any(|network| may_cover(network, vip)) => return None,
        _ if networks.is_empty() => format!("muster has no interface on which to hold {vip}"),
        _ => format!("{vip} is outside the subnet of {list}"),
    };
    Some((cause, mend))
}

/// Whether the subnet that its interface will tell may hold `address`. None is wider than a /8.
fn may_cover(network: &Network, address: Ipv4Addr) -> bool {
    let inside = network.range.as_ref().map(|range| *range.start()).or(network.gateway);
    network.subnet.is_none() && inside.is_none_or(|inside| inside.octets()[0] == address.octets()[0])
}

/// A record of the operator's under the same name is left as it is.
pub fn add_names(config: &mut Config) {
    for cluster in config.clusters.values().filter(|cluster| cluster.openshift.is_none()) {
        let apps = config.server.domain.as_ref().map(|domain| format!("*.apps.{}.{domain}", cluster.name));
        let names =
            [(cluster.api_name(&config.server), cluster.balancing.api_vip), (apps, cluster.balancing.ingress_vip)];
        for (name, vip) in names.into_iter().filter_map(|(name, vip)| name.zip(vip)) {
            if let Ok(name) = Name::from_labels(name.split('.').map(str::as_bytes)) {
                config.dns.records.entry(name).or_insert_with(|| vec![RData::A(vip.into())]);
            }
        }
    }
}
