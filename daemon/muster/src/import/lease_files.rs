//! The lease files of dnsmasq and of ISC dhcpd.

use std::{collections::BTreeMap, net::Ipv4Addr};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use muster_core::mac::MacAddr;

use super::{
    entry::{self, Read},
    findings::{Findings, Place},
    isc_syntax::{self, Statement},
};

/// 2100. The client of an endless lease never asks again.
const NEVER: Timestamp = Timestamp::constant(4_102_444_800, 0);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OldLease {
    pub place: Place,
    pub mac: MacAddr,
    pub address: Ipv4Addr,
    pub hostname: Option<String>,
    pub expires: Timestamp,
}

/// The last word on each address.
pub fn read(text: &str, now: Timestamp, findings: &mut Findings) -> Vec<OldLease> {
    let is_dnsmasq = text.split_whitespace().next().is_none_or(|word| word == "duid" || word.parse::<i64>().is_ok());
    let mut leases = BTreeMap::new();
    if is_dnsmasq {
        for (number, line) in (1..).zip(text.lines()) {
            let read = of_dnsmasq(Place::Line(number), line, findings);
            let Some(lease) = findings.accept(Place::Line(number), read).flatten() else { continue };
            let (place, mac, address) = (lease.place, lease.mac, lease.address);
            if let Some(first) = leases.insert(address, lease).filter(|first: &OldLease| first.mac != mac) {
                findings.fault(place, format!("{address} is leased to another client in {}; keep one", first.place));
            }
        }
        return leases.into_values().collect();
    }
    let statements = isc_syntax::parse(text).map_err(|(place, cause)| findings.fault(place, cause)).unwrap_or_default();
    for statement in &statements {
        match (&statement.words()[..], &statement.block) {
            (["lease", address], Some(block)) => {
                let Some(address) = findings.accept(statement.place, entry::address(address)) else { continue };
                leases.remove(&address);
                let read = of_dhcpd(statement.place, address, block, now);
                leases.extend(findings.accept(statement.place, read).flatten().map(|lease| (address, lease)));
            }
            (["subnet" | "shared-network", ..], _) | (["host", _], _) if !text.contains("dynamic;") => {
                findings.fault(
                    statement.place,
                    "this is a configuration; give dhcpd.leases, or run `muster machine import`",
                );
            }
            _ => {}
        }
    }
    leases.into_values().collect()
}

fn of_dnsmasq(place: Place, line: &str, findings: &mut Findings) -> Read<Option<OldLease>> {
    let (end, mac, address, hostname) = match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["duid" | "vendorclass" | "agent-info", ..] => return Ok(None),
        [_, _, ipv6, ..] if ipv6.contains(':') => return Ok(None),
        [end, mac, address, hostname, _] => (end, mac, address, hostname),
        _ => return Err("this is no lease of dnsmasq's, which has five words; is the file whole?".to_owned()),
    };
    let expires = match end.parse::<i64>().ok().and_then(|end| Timestamp::from_second(end).ok()) {
        Some(end) if end.as_second() == 0 => NEVER,
        // Built for a router without a clock, dnsmasq writes how long a lease lasts.
        Some(end) if end.as_second() > 500_000_000 => end,
        _ => return Err(format!("{end:?} is not the time of a lease's end")),
    };
    // Other kinds of card have their hardware type and a hyphen first.
    if mac.contains('-') {
        findings.note(place, format!("the lease of {address} is left out, as its client has no Ethernet address"));
        return Ok(None);
    }
    let hostname = Some(hostname.to_owned()).filter(|name| name != "*");
    Ok(Some(OldLease { place, mac: entry::mac(mac)?, address: entry::address(address)?, hostname, expires }))
}

/// `None` for one that no card can come back for.
fn of_dhcpd(place: Place, address: Ipv4Addr, block: &[Statement], now: Timestamp) -> Read<Option<OldLease>> {
    let (mut mac, mut hostname, mut expires, mut is_running) = (None, None, None, true);
    for statement in block {
        match statement.words()[..] {
            ["hardware", "ethernet", text] => mac = Some(entry::mac(text)?),
            ["client-hostname", name] => hostname = Some(name.to_owned()),
            ["ends", "never"] => expires = Some(NEVER),
            ["ends", "epoch", seconds] => expires = seconds.parse().ok().and_then(|it| Timestamp::from_second(it).ok()),
            ["ends", _, date, time] => expires = in_utc(date, time),
            ["binding", "state", "abandoned"] | ["abandoned"] => return Ok(None),
            ["binding", "state", state] => is_running = ["active", "bootp", "reserved"].contains(&state),
            _ => {}
        }
    }
    let Some(mac) = mac else { return Ok(None) };
    let expires = expires.ok_or_else(|| format!("the lease of {address} has no `ends` that can be read"))?;
    // It was given back before its end.
    Ok((is_running || expires <= now).then_some(OldLease { place, mac, address, hostname, expires }))
}

fn in_utc(date: &str, time: &str) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(DateTime::strptime("%Y/%m/%d %H:%M:%S", format!("{date} {time}")).ok()?).ok()
}
