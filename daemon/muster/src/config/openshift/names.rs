//! The names that an OpenShift cluster needs in DNS.

use std::net::Ipv4Addr;

use hickory_proto::rr::{
    Name, RData,
    rdata::{PTR, SRV},
};
use muster_core::cluster::Role;

use super::Openshift;
use crate::config::{Cluster, Config, Machine};

const ETCD_PEER_PORT: u16 = 2380;

impl Openshift {
    /// `labels` may hold `*` and `_`.
    pub fn name(&self, labels: &str) -> Option<Name> {
        Name::from_labels(format!("{labels}.{}", self.domain).split('.').map(str::as_bytes)).ok()
    }
}

impl Machine {
    /// The one that is reserved for it on its cluster's network.
    pub fn node_address(&self, config: &Config) -> Option<Ipv4Addr> {
        let network = self.openshift()?.0.network.as_ref().and_then(|name| config.networks.get(name));
        let known: Vec<_> = self.nics.iter().filter_map(|nic| nic.ip).chain(self.static_addresses()).collect();
        let Some(network) = network else { return known.first().copied() };
        // Where only its interface tells a network's subnet, one address is all that there is to go by.
        let only = known.first().filter(|_| known.len() == 1 && network.subnet.is_none());
        known.iter().find(|address| self.has_on(&network.name, network.subnet, **address)).or(only).copied()
    }
}

/// A record of the operator's under the same name is left as it is. Nodes are looked up as they are asked for.
pub fn add_names(config: &mut Config) {
    let records: Vec<_> = config.clusters.values().flat_map(|cluster| services(config, cluster)).collect();
    let own: Vec<_> = records.into_iter().filter(|(name, _)| !config.dns.records.contains_key(name)).collect();
    own.into_iter().for_each(|(name, data)| config.dns.records.entry(name).or_default().push(data));
}

/// With each node that has a reserved address.
pub fn zone(config: &Config, cluster: &Cluster) -> Vec<(Name, RData)> {
    let nodes = config.machines.values().filter_map(|machine| {
        let (_, settings) = machine.openshift().filter(|(its, _)| its.name == cluster.name)?;
        let (name, address) = (settings.name(machine.name.as_str())?, machine.node_address(config)?);
        Some([(name.clone(), RData::A(address.into())), (address.into(), RData::PTR(PTR(name)))])
    });
    services(config, cluster).into_iter().chain(nodes.flatten()).collect()
}

fn services(config: &Config, cluster: &Cluster) -> Vec<(Name, RData)> {
    let Some(settings) = &cluster.openshift else { return Vec::new() };
    let control_planes = config.members(&cluster.name).filter(|(_, role)| *role == Role::ControlPlane);
    let control_planes: Vec<_> = control_planes.map(|(machine, _)| machine.node_address(config)).collect();
    let only_node = if let [only] = control_planes[..] { only } else { None };
    let (api, ingress) = (cluster.balancing.api_vip.or(only_node), cluster.balancing.ingress_vip.or(only_node));
    let mut records = Vec::new();
    let mut add = |labels: &str, data: Option<RData>| records.extend(settings.name(labels).zip(data));
    let at = |address: Option<Ipv4Addr>| address.map(|address| RData::A(address.into()));
    for (labels, address) in [("api", api), ("api-int", api), ("*.apps", ingress)] {
        add(labels, at(address));
    }
    for (index, address) in control_planes.iter().enumerate().filter(|_| settings.has_etcd_records) {
        let member = format!("etcd-{index}");
        add(&member, at(*address));
        add("_etcd-server-ssl._tcp", settings.name(&member).map(|it| RData::SRV(SRV::new(0, 10, ETCD_PEER_PORT, it))));
    }
    let pointers =
        ["api", "api-int"].into_iter().filter_map(|labels| cluster.balancing.api_vip.zip(settings.name(labels)));
    records.extend(pointers.map(|(vip, name)| (vip.into(), RData::PTR(PTR(name)))));
    records
}
