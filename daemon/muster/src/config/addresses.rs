//! What only one network or machine can have: interfaces, subnets, ranges, addresses and MACs.

use std::{collections::HashMap, net::Ipv4Addr, ops::RangeInclusive};

use ipnet::Ipv4Net;
use muster_core::mac::MacAddr;

use super::{problem::Checked, value::Value};

/// What a network takes up, as far as it could be read.
pub struct Footprint<'a> {
    pub name: &'a str,
    pub interface: Option<(&'a str, Value<'a>)>,
    pub subnet: Checked<Option<(Ipv4Net, Value<'a>)>>,
    pub range: Option<(RangeInclusive<Ipv4Addr>, Value<'a>)>,
    pub gateway: Option<(Ipv4Addr, Value<'a>)>,
}

impl<'a> Footprint<'a> {
    /// The subnet or, where only the interface will tell that, the part of it that is known.
    fn extent(&self) -> Option<(RangeInclusive<Ipv4Addr>, Value<'a>)> {
        let subnet = self.subnet.ok().flatten();
        subnet.map(|(subnet, value)| (subnet.network()..=subnet.broadcast(), value)).or_else(|| self.range.clone())
    }

    fn check_apart_from(&self, other: &Self) -> Checked<()> {
        if let (Some((ours, value)), Some((theirs, first))) = (self.interface, other.interface)
            && ours == theirs
            && [self, other].iter().any(|network| matches!(network.subnet, Ok(None)))
        {
            let cause = format!("networks `{}` and `{}` are both on {ours}", other.name, self.name);
            return Err(value.clash(
                first,
                "also used here",
                cause,
                "give each its own `subnet`, or another interface",
            ));
        }
        if let (Some((ours, value)), Some((theirs, first))) = (self.extent(), other.extent())
            && ours.start() <= theirs.end()
            && theirs.start() <= ours.end()
        {
            let cause = format!("this {} overlaps the {} of network `{}`", value.key, first.key, other.name);
            return Err(value.clash(first, "overlaps this", cause, "give each network addresses of its own"));
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Addresses<'a> {
    networks: Vec<Footprint<'a>>,
    gateways: HashMap<Ipv4Addr, (&'a str, Value<'a>)>,
    reservations: HashMap<Ipv4Addr, (&'a str, Value<'a>)>,
    macs: HashMap<MacAddr, (&'a str, Value<'a>)>,
}

impl<'a> Addresses<'a> {
    pub fn add_network(&mut self, network: Footprint<'a>) {
        self.gateways.extend(network.gateway.map(|(gateway, value)| (gateway, (network.name, value))));
        if self.networks.iter().all(|other| network.check_apart_from(other).is_ok()) {
            self.networks.push(network);
        }
    }

    pub fn claim_mac(&mut self, machine: &'a str, value: Value<'a>) -> Checked<MacAddr> {
        let mac: MacAddr = value.parse()?;
        if !mac.is_unicast() {
            let mend = "give the card's own, unicast address: its first byte is even, and it is not all zeros";
            return Err(value.refuse(format!("no network card can have the MAC address {mac}"), mend));
        }
        if let Some(&(owner, first)) = self.macs.get(&mac) {
            let cause = format!("duplicate MAC address {mac}: machine `{owner}` has it already");
            return Err(value.clash(
                first,
                "first used here",
                cause,
                format!("give this card of `{machine}` its own MAC"),
            ));
        }
        self.macs.insert(mac, (machine, value));
        Ok(mac)
    }

    pub fn reserve(&mut self, machine: &'a str, value: Value<'a>) -> Checked<Ipv4Addr> {
        let address = value.address()?;
        let mend = || format!("give this card of `{machine}` another address");
        if let Some(&(network, gateway)) = self.gateways.get(&address) {
            let cause = format!("{address} is the gateway of network `{network}`");
            return Err(value.clash(gateway, "the gateway", cause, mend()));
        }
        if let Some(&(owner, first)) = self.reservations.get(&address) {
            let cause = format!("duplicate address {address}: machine `{owner}` has it already");
            return Err(value.clash(first, "first used here", cause, mend()));
        }
        self.reservations.insert(address, (machine, value));
        Ok(address)
    }
}

/// Checks that a host on `subnet`, where that is known, can have `address`.
pub fn host_within(value: Value, address: Ipv4Addr, subnet: Option<Ipv4Net>) -> Checked<Ipv4Addr> {
    let Some(subnet) = subnet else { return Ok(address) };
    let cause = if !subnet.contains(&address) {
        format!("{address} is outside the subnet {subnet}")
    } else if !hosts(subnet).contains(&address) {
        format!("{address} is the network or broadcast address of {subnet}")
    } else {
        return Ok(address);
    };
    Err(value.refuse(cause, keep_within(subnet)))
}

pub fn keep_within(subnet: Ipv4Net) -> String {
    let hosts = hosts(subnet);
    format!("stay between {} and {}, or correct the `subnet`", hosts.start(), hosts.end())
}

fn hosts(subnet: Ipv4Net) -> RangeInclusive<Ipv4Addr> {
    subnet.hosts().next().unwrap_or(subnet.network())..=subnet.hosts().next_back().unwrap_or(subnet.broadcast())
}
