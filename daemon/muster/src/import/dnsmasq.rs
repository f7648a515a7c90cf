//! The `dhcp-host` lines of dnsmasq's configuration, and the lines of a `dhcp-hostsfile`.

use std::net::Ipv4Addr;

use muster_core::mac::MacAddr;

use super::{
    entry::{self, Entry, Read},
    findings::{Findings, Place},
};
use crate::config::Card;

const KEY: &str = "dhcp-host";
const INCLUDES: [&str; 5] = ["conf-file", "conf-dir", "dhcp-hostsfile", "dhcp-hostsdir", "read-ethers"];
const TAGS: [&str; 3] = ["set:", "net:", "tag:"];

/// Each with its key, if it has one, and without its comment.
fn lines(text: &str) -> impl Iterator<Item = (Place, Option<&str>, &str)> {
    (1..).zip(text.lines()).filter_map(|(number, line)| {
        let comment =
            line.match_indices('#').map(|(at, _)| at).find(|at| *at == 0 || line[..*at].ends_with([' ', '\t']));
        let line = line[..comment.unwrap_or(line.len())].trim();
        let (key, value) = line.split_once('=').map_or((None, line), |(key, value)| (Some(key.trim()), value.trim()));
        (!line.is_empty()).then_some((Place::Line(number), key.map(|key| key.trim_start_matches('-')), value))
    })
}

pub fn is_configuration(text: &str) -> bool {
    lines(text).any(|(_, key, _)| key.is_some_and(|key| key == KEY || key == "dhcp-range" || INCLUDES.contains(&key)))
}

pub fn read(text: &str, findings: &mut Findings) -> Vec<Entry> {
    let is_hosts_file = !is_configuration(text);
    let (mut entries, mut has_tags) = (Vec::new(), false);
    for (place, key, value) in lines(text) {
        let word = key.unwrap_or(value);
        if INCLUDES.contains(&word) {
            findings.note(place, format!("the files of `{word}` are not read; import each of them too"));
        } else if word.eq_ignore_ascii_case(KEY) || (key.is_none() && is_hosts_file) {
            let items = Vec::from_iter(value.split(',').map(|item| item.trim().trim_matches('"')));
            has_tags |= items.iter().any(|item| TAGS.iter().any(|tag| item.starts_with(tag)));
            let read = host(place, &items, findings);
            entries.extend(findings.accept(place, read).flatten());
        } else if strsim::osa_distance(&word[..word.floor_char_boundary(32)], KEY) <= 1 {
            findings.fault(place, format!("dnsmasq has no key `{word}`; write `{KEY}`, or remove the line"));
        } else if key.is_none() && word.contains(',') {
            findings.fault(place, format!("this looks like a host; put `{KEY}=` before it, or remove it"));
        }
    }
    if has_tags {
        findings.note(Place::File, "tags are left out, and so are the options that go by them");
    }
    entry::join_cards(entries, findings)
}

fn host(place: Place, items: &[&str], findings: &mut Findings) -> Read<Option<Entry>> {
    if items.contains(&"ignore") {
        findings.note(place, "left out, as dnsmasq ignores this host; muster would give it an address from a range");
        return Ok(None);
    }
    let (mut macs, mut ip, mut name) = (Vec::new(), None::<Ipv4Addr>, None);
    for &item in items {
        let is_other = item.is_empty() || item.starts_with("id:") || TAGS.iter().any(|tag| item.starts_with(tag));
        match item {
            _ if is_other => {}
            _ if item.starts_with('[') => findings.note(place, "its IPv6 address is left out"),
            _ if item.contains('*') => return Err(format!("{item} fits many cards; name each, or remove the line")),
            // Ethernet's hardware type may come first.
            _ if item.contains(':') => macs.push(entry::mac(item.trim_start_matches("01-").trim_start_matches("1-"))?),
            // Beside a MAC, a name that reads like one is a name.
            _ if item.parse::<MacAddr>().is_ok() && !items.iter().any(|it| it.matches(':').count() == 5) => {
                macs.push(entry::mac(item)?);
            }
            _ if is_lease_time(item) => {}
            _ if item.chars().all(|c| c.is_ascii_digit() || c == '.') => {
                ip.replace(entry::address(item)?).map_or(Ok(()), |_| Err("it has two addresses; keep one"))?;
            }
            _ => name
                .replace(item)
                .map_or(Ok(()), |it| Err(format!("{it:?} and {item:?} both read as its name; keep one")))?,
        }
    }
    let Some(first) = macs.first().copied() else {
        return Err("it has no MAC, by which muster knows a machine; add one, or remove the line".to_owned());
    };
    if let Some(ip) = ip.filter(|_| macs.len() > 1) {
        findings.note(place, format!("{ip} is reserved for {first} alone, where dnsmasq shares it among the cards"));
    }
    let name = name.map_or_else(|| entry::name_after(first), str::to_owned);
    if !items.contains(&name.as_str()) {
        findings.note(place, format!("it has no name, and is named {name}"));
    }
    Entry::new(place, &name, macs.into_iter().map(|mac| Card { mac, ip: ip.take() }).collect()).map(Some)
}

fn is_lease_time(item: &str) -> bool {
    let number = item.strip_suffix(|unit| "smhdwSMHDW".contains(unit)).unwrap_or(item);
    item == "infinite" || (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
}
