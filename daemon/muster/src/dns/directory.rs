//! What muster knows of a name. It is worked out for each question, so no zone is ever out of date.

use std::{iter::successors, net::Ipv4Addr, sync::Arc};

use hickory_proto::rr::{
    Name, RData,
    rdata::{NS, PTR, SOA},
};
use ipnet::{IpNet, Ipv4Net};
use muster_core::name::MachineName;

use super::Ends;
use crate::{
    address_book::AddressBook,
    config::{Config, DhcpMode, Machine, Zone},
    net::Layout,
};

/// Clients look these up unasked and trust whoever has them, as their proxy, their router or themselves.
const NEVER_LEASED: [&str; 3] = ["wpad", "isatap", "localhost"];
/// The labels of `in-addr.arpa`.
const ARPA_LABELS: usize = 2;

/// The names as one asker sees them.
pub struct Directory<'a> {
    pub config: &'a Config,
    pub book: &'a AddressBook,
    pub layout: &'a Layout,
    pub ends: Ends,
}

pub struct Knowledge {
    /// Of the zone that the name is in. A static name elsewhere has none.
    pub apex: Option<Name>,
    /// `None` if there is no such name; empty if it exists without records.
    pub records: Option<Vec<RData>>,
}

impl Directory<'_> {
    /// `None` for a name that is not ours to answer for.
    pub fn look_up(&self, name: &Name) -> Option<Knowledge> {
        let in_a_zone = self.config.dns.zone.as_ref().and_then(|zone| {
            if zone.domain.zone_of(name) {
                Some(Knowledge { apex: Some(zone.domain.clone()), records: self.in_domain(zone, name) })
            } else {
                self.in_reverse_zone(zone, name)
            }
        });
        in_a_zone.or_else(|| {
            let records = self.fixed(name).or_else(|| self.of_node(name));
            let records = records.or_else(|| ancestors(name).find_map(|above| self.wildcard_under(&above)))?;
            Some(Knowledge { apex: None, records: Some(records) })
        })
    }

    /// No secondary can copy a zone, so the serial and the three timers mean nothing.
    pub fn start_of_authority(&self) -> Option<RData> {
        let Zone { domain, name_server } = self.config.dns.zone.as_ref()?;
        let mailbox = domain.prepend_label("hostmaster").ok()?;
        Some(RData::SOA(SOA::new(name_server.clone(), mailbox, 1, 3600, 600, 604_800, self.config.dns.ttl)))
    }

    fn apex_records(&self, zone: &Zone) -> impl Iterator<Item = RData> {
        self.start_of_authority().into_iter().chain([RData::NS(NS(zone.name_server.clone()))])
    }

    fn fixed(&self, name: &Name) -> Option<Vec<RData>> {
        self.config.dns.records.get(name).cloned()
    }

    /// A machine of OpenShift's also has a name in its cluster's domain, wherever that is.
    fn node(&self, name: &Name) -> Option<&Arc<Machine>> {
        let machine = self.config.machines.get(&str::from_utf8(name.iter().next()?).ok()?.parse().ok()?)?;
        (node_name(machine)? == *name).then_some(machine)
    }

    fn of_node(&self, name: &Name) -> Option<Vec<RData>> {
        if let Some(machine) = self.node(name) {
            return Some(self.address_records(machine).collect());
        }
        let address = block_of(name).filter(|block| block.prefix_len() == 32)?.addr();
        Some(vec![RData::PTR(PTR(node_name(self.machine_at(address)?)?))])
    }

    fn address_records(&self, machine: &Machine) -> impl Iterator<Item = RData> {
        self.nearest(self.book.addresses_of(machine)).into_iter().map(|ip| RData::A(ip.into()))
    }

    fn wildcard_under(&self, name: &Name) -> Option<Vec<RData>> {
        self.fixed(&name.prepend_label("*").ok()?)
    }

    fn in_domain(&self, zone: &Zone, name: &Name) -> Option<Vec<RData>> {
        self.configured(zone, name).or_else(|| {
            let leases = self.book.named(&host_name(zone, name).filter(is_leasable)?);
            // Two clients may claim one name, and the later is more likely to be there still.
            Some(vec![RData::A((*self.nearest(leases).first()?).into())])
        })
    }

    /// All that the operator has named, which no lease can take.
    fn configured(&self, zone: &Zone, name: &Name) -> Option<Vec<RData>> {
        self.exact(zone, name).or_else(|| {
            // RFC 4592: only the wildcard under the closest name that exists applies.
            self.wildcard_under(&ancestors(name).find(|above| self.exact(zone, above).is_some())?)
        })
    }

    fn exact(&self, zone: &Zone, name: &Name) -> Option<Vec<RData>> {
        let machine =
            host_name(zone, name).and_then(|host| self.config.machines.get(&host)).or_else(|| self.node(name));
        let mut records = self.fixed(name).unwrap_or_default();
        if *name == zone.domain {
            records.extend(self.apex_records(zone));
        }
        if *name == zone.name_server && !records.iter().any(|data| matches!(data, RData::A(_))) {
            records.push(RData::A(self.ends.server.into()));
        }
        if let Some(machine) = machine {
            records.extend(self.address_records(machine));
        }
        // Names sort from their last label, so those below a name come right after it.
        let next = self.config.dns.records.range(name..).next();
        let leads_further = next.is_some_and(|(next, _)| name.zone_of(next)) || name.zone_of(&zone.name_server);
        (!records.is_empty() || machine.is_some() || leads_further).then_some(records)
    }

    /// Those on the asker's own network, or all if it has none there. Resolvers reorder what they get,
    /// so to put them first would not do.
    fn nearest(&self, mut addresses: Vec<Ipv4Addr>) -> Vec<Ipv4Addr> {
        let home = self.layout.network_of(self.ends.asker);
        let is_near = |address: &Ipv4Addr| home.is_some() && self.layout.network_of(*address) == home;
        if addresses.iter().any(is_near) {
            addresses.retain(is_near);
        }
        addresses
    }

    fn in_reverse_zone(&self, zone: &Zone, name: &Name) -> Option<Knowledge> {
        // What the name stands for, or else the closest name above it.
        let block = [name.clone()].into_iter().chain(ancestors(name)).find_map(|name| block_of(&name))?;
        let (network, subnet) = self.layout.subnets.iter().find(|(_, subnet)| subnet.contains(&block))?;
        let is_ours = self.config.networks.get(network)?.dhcp == DhcpMode::Server;
        // Zones end at dots: a /22 is four of them, and a /25 is part of one whose apex is not ours.
        let apex = name.trim_to(ARPA_LABELS + usize::from(subnet.prefix_len().div_ceil(8).min(3)));
        let records = match block.prefix_len() {
            _ if name.iter().len() > ARPA_LABELS + usize::from(block.prefix_len() / 8) => self.fixed(name),
            32 => self.fixed(name).or_else(|| Some(vec![RData::PTR(PTR(self.name_at(zone, block.addr())?))])),
            _ if !is_ours => None,
            _ if *name == apex => Some(self.apex_records(zone).collect()),
            _ => Some(Vec::new()),
        };
        (is_ours || records.is_some()).then_some(Knowledge { apex: Some(apex), records })
    }

    fn name_at(&self, zone: &Zone, address: Ipv4Addr) -> Option<Name> {
        let full = |host: &MachineName| zone.domain.prepend_label(host.as_str().as_bytes()).ok();
        let own = || self.layout.endpoints.iter().any(|at| at.address == address).then(|| zone.name_server.clone());
        let fixed = || {
            let mut plain = self.config.dns.records.iter().filter(|(name, _)| !name.is_wildcard());
            plain.find(|(_, records)| records.contains(&RData::A(address.into()))).map(|(name, _)| name.clone())
        };
        let leased = || {
            let name = full(&self.book.occupant(address)?.hostname.filter(is_leasable)?)?;
            self.configured(zone, &name).is_none().then_some(name)
        };
        self.machine_at(address)
            .and_then(|machine| node_name(machine).or_else(|| full(&machine.name)))
            .or_else(own)
            .or_else(fixed)
            .or_else(leased)
    }

    fn machine_at(&self, address: Ipv4Addr) -> Option<&Machine> {
        let mac = self.book.reserved_for(address).or_else(|| self.book.occupant(address)?.client.mac())?;
        self.config.machines_by_mac.get(&mac).map(AsRef::as_ref)
    }
}

/// From the parent up to the root.
fn ancestors(name: &Name) -> impl Iterator<Item = Name> + use<> {
    successors(Some(name.clone()), |name| (!name.is_root()).then(|| name.base_name())).skip(1)
}

/// The first label of a name right under the domain.
fn host_name(zone: &Zone, name: &Name) -> Option<MachineName> {
    let label = name.iter().next().filter(|_| name.base_name() == zone.domain)?;
    str::from_utf8(label).ok()?.parse().ok()
}

fn node_name(machine: &Machine) -> Option<Name> {
    machine.openshift()?.1.name(machine.name.as_str())
}

fn is_leasable(host: &MachineName) -> bool {
    !NEVER_LEASED.contains(&host.as_str())
}

/// The addresses that a name under `in-addr.arpa` stands for.
fn block_of(name: &Name) -> Option<Ipv4Net> {
    let Ok(IpNet::V4(block)) = name.parse_arpa_name() else { return None };
    // The parser also takes "007" and "+7" for 7.
    (Name::from(block.addr()).trim_to(name.iter().len()) == *name).then_some(block)
}
