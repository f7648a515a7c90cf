//! The `host` blocks of ISC dhcpd's configuration, which is also what Cobbler writes.

use std::collections::BTreeSet;

use super::{
    entry::{self, Entry, Read},
    findings::{Findings, Place},
    isc_syntax::{self, Statement},
};
use crate::config::Card;

pub fn is_configuration(text: &str) -> bool {
    let begins_a_block = |word: &str| ["host", "subnet", "group"].iter().any(|it| it.eq_ignore_ascii_case(word));
    text.contains('{') && text.lines().filter_map(|line| line.split_whitespace().next()).any(begins_a_block)
}

pub fn read(text: &str, findings: &mut Findings) -> Vec<Entry> {
    let mut reader = Reader { findings, entries: Vec::new(), left_out: BTreeSet::new() };
    match isc_syntax::parse(text) {
        Ok(statements) => reader.walk(&statements, false),
        Err((place, cause)) => reader.findings.fault(place, cause),
    }
    let Reader { findings, entries, left_out } = reader;
    if !left_out.is_empty() {
        findings.note(Place::File, format!("left out of the hosts: {}", Vec::from_iter(left_out).join(", ")));
    }
    entry::join_cards(entries.into_iter().map(|(_, entry)| entry).collect(), findings)
}

struct Reader<'a> {
    findings: &'a mut Findings,
    /// Each with the name of its block.
    entries: Vec<(String, Entry)>,
    left_out: BTreeSet<String>,
}

impl Reader<'_> {
    /// `is_refused` is what the blocks round these have said.
    fn walk(&mut self, statements: &[Statement], is_refused: bool) {
        let is_refused = refuses(statements).unwrap_or(is_refused);
        for statement @ Statement { place, block, .. } in statements {
            match (&statement.words()[..], block) {
                (["host", label], Some(block)) => {
                    let has = |word| block.iter().any(|it| it.words() == [word]);
                    // The lease file logs each change to a host that was made over OMAPI.
                    if has("dynamic") {
                        self.entries.retain(|(earlier, _)| earlier != label);
                    }
                    if refuses(block).unwrap_or(is_refused) {
                        self.findings.note(
                            *place,
                            "left out, as dhcpd refuses this host; muster would give it an address from a range",
                        );
                    } else if !has("deleted") {
                        let read = self.host(*place, label, block);
                        self.entries.extend(self.findings.accept(*place, read).map(|entry| (label.to_string(), entry)));
                    }
                }
                (["include", ..], _) => self.findings.note(*place, "the included file is not read; import it too"),
                (["hardware" | "fixed-address", ..], _) => {
                    self.findings.fault(*place, "this stands in no `host NAME { … }`; is a `;` missing above it?");
                }
                (_, Some(block)) => self.walk(block, is_refused),
                _ => {}
            }
        }
    }

    fn host(&mut self, place: Place, label: &str, block: &[Statement]) -> Read<Entry> {
        let (mut mac, mut ip, mut host_name, mut dns_name) = (None, None, None, None);
        for statement in block {
            let is_repeated = match statement.words()[..] {
                ["hardware", "ethernet", text] => mac.replace(entry::mac(text)?).is_some(),
                ["hardware", kind, _] => {
                    return Err(format!("muster knows no card of the kind {kind}; remove the host"));
                }
                ["fixed-address", text] => ip.replace(entry::address(text)?).is_some(),
                ["fixed-address", _, ",", ..] => true,
                ["option", "host-name", name] | ["option", "host-name", "=", name] => host_name.replace(name).is_some(),
                ["ddns-hostname", name] => dns_name.replace(name).is_some(),
                ref words
                    if words.iter().any(|word| ["fixed-address", "ethernet"].contains(word))
                        && statement.block.is_none() =>
                {
                    return Err(format!("`{}` is not understood; is a `;` missing?", words.join(" ")));
                }
                ["else" | "elsif", ..] | [] => false,
                ["option", name, ..] | [name, ..] => {
                    self.left_out.insert(name.to_owned());
                    false
                }
            };
            if is_repeated {
                return Err(format!(
                    "host {label} has two MACs, addresses or names; give each card a block of its own"
                ));
            }
        }
        let mac = mac.ok_or_else(|| format!("host {label} has no `hardware ethernet`; add it, or remove the host"))?;
        Entry::new(place, host_name.or(dns_name).unwrap_or(label), vec![Card { mac, ip }])
    }
}

/// `None` where they do not say.
fn refuses(statements: &[Statement]) -> Option<bool> {
    statements.iter().rev().find_map(|statement| match statement.words()[..] {
        [verb @ ("allow" | "deny" | "ignore"), "booting"] => Some(verb != "allow"),
        _ => None,
    })
}
