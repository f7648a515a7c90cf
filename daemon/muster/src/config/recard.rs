//! Giving a machine other MACs in the text of its file, and changing nothing else there.

use std::ops::Range;

use muster_core::{mac::MacAddr, name::MachineName};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

/// `swaps` are pairs of old and new. `None` unless each old one is found in the machine's table.
pub fn with_other_cards(text: &str, name: &MachineName, swaps: &[(MacAddr, MacAddr)]) -> Option<String> {
    let body = text.trim_start_matches('\u{feff}');
    let root = DeTable::parse(body).ok()?.into_inner();
    let entry = |table: &DeTable<'_>, wanted: &str| {
        table.iter().position(|(key, _)| key.get_ref().eq_ignore_ascii_case(wanted))
    };
    let machines = root.values().nth(entry(&root, "machine")?)?.get_ref().as_table()?;
    let mut found = Vec::new();
    find_macs(machines.values().nth(entry(machines, name.as_str())?)?, &mut found);
    found.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));

    let mut edited = body.to_owned();
    for (span, mac) in &found {
        if let Some((_, new)) = swaps.iter().find(|(old, _)| old == mac) {
            edited.replace_range(span.clone(), &format!("\"{new}\""));
        }
    }
    let is_complete = swaps.iter().all(|(old, _)| found.iter().any(|(_, mac)| mac == old));
    is_complete.then(|| format!("{}{edited}", &text[..text.len() - body.len()]))
}

/// A bond or a VLAN names its cards by their MACs too.
fn find_macs(value: &Spanned<DeValue>, found: &mut Vec<(Range<usize>, MacAddr)>) {
    match value.get_ref() {
        DeValue::String(text) => found.extend(text.trim().parse().ok().map(|mac| (value.span(), mac))),
        DeValue::Array(items) => items.iter().for_each(|item| find_macs(item, found)),
        DeValue::Table(table) => table.values().for_each(|item| find_macs(item, found)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_that_machines_macs_change_in_any_spelling() {
        let swaps = [("52:54:00:00:00:0a".parse().unwrap(), "52:54:00:00:00:0b".parse().unwrap())];
        let file = |card: &str, bond: &str| {
            format!(
                "\u{feff}# was 52:54:00:00:00:0a\r\n[machine.CP1]\r\nnics = [{{ mac = {card} }}] # é\r\n\
                 [machine.other]\r\nnote = '52:54:00:00:00:0a'\r\n[machine.CP1.bond]\r\ncards = [{bond}]\r\n"
            )
        };
        let edit = |name: &str| {
            with_other_cards(&file("'52-54-00-00-00-0A'", "\"52540000000a\""), &name.parse().unwrap(), &swaps)
        };
        assert_eq!(edit("cp1").unwrap(), file("\"52:54:00:00:00:0b\"", "\"52:54:00:00:00:0b\""));
        assert_eq!(edit("cp2"), None);
        assert_eq!(with_other_cards("machine.a.mac = '525400000001'", &"a".parse().unwrap(), &swaps), None);
    }
}
