//! One machine as a file has it.

use std::{collections::HashMap, net::Ipv4Addr};

use muster_core::{cluster::Role, mac::MacAddr, name::MachineName};

use super::findings::{Findings, Place};
use crate::config::{self, Card, Machine};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub place: Place,
    pub name: MachineName,
    /// What followed the name, where that was a full one.
    pub domain: Option<String>,
    /// Never empty.
    pub cards: Vec<Card>,
    pub details: Details,
}

/// Only a spreadsheet has these.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Details {
    pub profile: Option<String>,
    pub cluster: Option<String>,
    pub role: Option<Role>,
    pub bmc_address: Option<String>,
    pub is_protected: Option<bool>,
    pub is_installed: Option<bool>,
}

/// An error names the cause and the mend.
pub type Read<T> = Result<T, String>;

impl Entry {
    pub fn new(place: Place, host_name: &str, cards: Vec<Card>) -> Read<Self> {
        if host_name.parse::<Ipv4Addr>().is_ok() {
            return Err(format!("{host_name} is an address, where a name is needed; give it a host name"));
        }
        let (name, domain) = host_name.trim_end_matches('.').split_once('.').unzip();
        let name = name.unwrap_or(host_name.trim_end_matches('.')).parse().map_err(|error| format!("{error}"))?;
        Ok(Self { place, name, domain: domain.map(str::to_ascii_lowercase), cards, details: Details::default() })
    }

    /// `profile` is for one that has none, and `bmc` has the login for its address.
    pub fn to_toml(&self, profile: Option<&str>, bmc: Option<&str>) -> String {
        let Details { cluster, role, bmc_address, is_protected, .. } = &self.details;
        let own_bmc = bmc.zip(bmc_address.as_deref()).map(|(shared, address)| {
            toml::Table::from_iter([("use", shared), ("address", address)].map(|(key, it)| (key.to_owned(), it.into())))
        });
        let keys = [
            ("profile", self.details.profile.as_deref().or(profile).map(toml::Value::from)),
            ("cluster", cluster.as_deref().map(Into::into)),
            ("role", role.map(|role| role.name().into())),
            ("protected", is_protected.filter(|it| *it).map(Into::into)),
            ("bmc", own_bmc.map(Into::into)),
        ];
        let keys = keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        config::declaration(&self.name, &self.cards, keys)
    }

    /// What `machine` has, where this says otherwise. What this leaves open may be anything.
    pub fn difference(&self, machine: &Machine) -> Option<String> {
        for card in &self.cards {
            match machine.nics.iter().find(|nic| nic.mac == card.mac) {
                None => return Some(format!("no card {}", card.mac)),
                Some(nic) if card.ip.is_some() && nic.ip != card.ip => return Some(with("address", nic.ip)),
                Some(_) => {}
            }
        }
        let Details { profile, cluster, role, bmc_address, is_protected, .. } = &self.details;
        let membership = machine.membership.as_ref();
        let pairs = [
            ("profile", profile.clone(), machine.profile.as_ref().and_then(|it| Some(it.name.as_ref()?.to_string()))),
            ("cluster", cluster.clone(), membership.map(|it| it.cluster.name.to_string())),
            ("role", role.map(|it| it.to_string()), membership.map(|it| it.role.to_string())),
            ("BMC", bmc_address.clone(), machine.bmc.as_ref().map(|it| it.address.clone())),
            ("key `protected` set to", is_protected.map(|it| it.to_string()), Some(machine.is_protected.to_string())),
        ];
        pairs.into_iter().find_map(|(what, given, has)| {
            let is_same = has.as_ref().is_some_and(|has| given.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(has)));
            (given.is_some() && !is_same).then(|| with(what, has))
        })
    }
}

fn with(what: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map_or_else(|| format!("no {what}"), |value| format!("the {what} {value}"))
}

pub fn mac(text: &str) -> Read<MacAddr> {
    match text.parse::<MacAddr>() {
        Ok(mac) if mac.is_unicast() => Ok(mac),
        Ok(mac) => Err(format!("no network card can have the address {mac}; correct it")),
        Err(_) if text.replace(',', ".").parse::<f64>().is_ok() => {
            Err(format!("{text:?} is not a MAC; if a spreadsheet has made a number of it, type it again with colons"))
        }
        Err(error) => Err(error.to_string()),
    }
}

pub fn address(text: &str) -> Read<Ipv4Addr> {
    let without_prefix = text.parse::<ipnet::Ipv4Net>().map(|net| net.addr());
    text.parse().or(without_prefix).map_err(|_| {
        format!("{text:?} is not an IPv4 address; write four numbers with no leading zeros, as in 192.168.25.11")
    })
}

/// For a DHCP server's host that has none.
pub fn name_after(mac: MacAddr) -> String {
    format!("host-{}", hex::encode(mac.octets()))
}

/// A DHCP server has an entry for each card of a machine.
pub fn join_cards(entries: Vec<Entry>, findings: &mut Findings) -> Vec<Entry> {
    let (mut joined, mut places) = (Vec::<Entry>::new(), HashMap::new());
    for entry in entries {
        let index = *places.entry((entry.name.clone(), entry.domain.clone())).or_insert(joined.len());
        let Some(first) = joined.get_mut(index) else {
            joined.push(entry);
            continue;
        };
        for mut card in entry.cards {
            let (place, known) = (entry.place, format!("{}, which is in {}", first.name, first.place));
            if first.cards.contains(&card) {
                continue;
            } else if first.cards.iter().any(|it| it.mac == card.mac) {
                findings.fault(place, format!("{} has another address as a card of {known}; keep one", card.mac));
                continue;
            }
            let is_shared = card.ip.take_if(|ip| first.cards.iter().any(|it| it.ip == Some(*ip))).is_some();
            let loss = if is_shared { "; the address stays with the first alone" } else { "" };
            findings.note(place, format!("taken as another card of {known}{loss}"));
            first.cards.push(card);
        }
    }
    joined
}
