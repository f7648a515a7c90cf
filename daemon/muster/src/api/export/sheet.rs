//! CSV whose cells a spreadsheet keeps as text.

use std::sync::Arc;

use muster_core::text::printable;

use crate::{app::App, config::Machine};

const OTHER_HEADINGS: [&str; 11] = [
    "profile",
    "cluster",
    "role",
    "protected",
    "installed",
    "bmc_address",
    "state",
    "current_ip",
    "vendor",
    "product",
    "serial",
];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

pub(super) fn of(app: &App, machines: &[Arc<Machine>]) -> String {
    let most_cards = machines.iter().map(|machine| machine.nics.len()).max().unwrap_or(1);
    let numbers = (1..=most_cards).map(|number| if number == 1 { String::new() } else { number.to_string() });
    let cards = numbers.flat_map(|number| [format!("mac{number}"), format!("ip{number}")]);
    let header = ["name".to_owned()].into_iter().chain(cards).chain(OTHER_HEADINGS.map(str::to_owned)).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in [header].into_iter().chain(machines.iter().map(|machine| row(app, machine, most_cards))) {
        let _ = writer.write_record(row.iter().map(|cell: &String| as_text(cell)));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

fn row(app: &App, machine: &Machine, most_cards: usize) -> Vec<String> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    // A "no" would overrule the `--installed` of a later import.
    let yes = |holds: bool| cell(holds.then_some("yes"));
    let (record, membership) = (app.tracker.record(&machine.name), machine.membership.as_ref());
    let cards = (0..most_cards).map(|index| machine.nics.get(index));
    let cards = cards.flat_map(|nic| [cell(nic.map(|nic| nic.mac)), cell(nic.and_then(|nic| nic.ip))]);
    let others: [String; OTHER_HEADINGS.len()] = [
        cell(machine.profile.as_ref().and_then(|profile| profile.name.as_ref())),
        cell(membership.map(|it| &it.cluster.name)),
        cell(membership.map(|it| it.role)),
        yes(machine.is_protected),
        yes(record.install.as_ref().is_some_and(|install| install.completed)),
        cell(machine.bmc.as_ref().map(|bmc| &bmc.address)),
        record.state.to_string(),
        cell(app.addresses(machine).first()),
        cell(record.facts.as_ref().map(|facts| &facts.vendor)),
        cell(record.facts.as_ref().map(|facts| &facts.product)),
        cell(record.facts.as_ref().map(|facts| &facts.serial)),
    ];
    [machine.name.to_string()].into_iter().chain(cards).chain(others).collect()
}

/// With an apostrophe before what would be taken for a formula, a number, a date or a truth value.
fn as_text(cell: &str) -> String {
    // A spreadsheet that splits at semicolons heeds no quotes in mid-line, and begins a cell after each.
    let cell = printable(cell.trim(), 500).replace(';', ";'");
    let lower = cell.to_ascii_lowercase();
    let is_address = cell.parse::<std::net::Ipv4Addr>().is_ok() || lower.matches(':').count() == 5 && lower.len() == 17;
    let is_part_of_a_date = |word: &str| {
        ["", "e", "am", "pm"].contains(&word) || word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(word))
    };
    let is_numeric = lower.contains(|c: char| c.is_ascii_digit())
        && lower.split(|c: char| !c.is_alphabetic()).all(is_part_of_a_date);
    let begins_oddly = lower.starts_with(|c: char| !c.is_alphanumeric());
    let is_converted = begins_oddly || is_numeric && !is_address || ["true", "false"].contains(&lower.as_str());
    if is_converted { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_change_is_marked() {
        for cell in [
            "=1+1",
            "+x",
            "-x",
            "@x",
            "＝x",
            "007",
            "1e5",
            "1-2",
            "mar-1",
            "SEPT2",
            "12:30",
            "True",
            "'x",
            "=2:00:00:00:00:01",
        ] {
            assert_eq!(as_text(cell), format!("'{cell}"));
        }
        for cell in ["", "node1", "r740", "march", "52:54:00:12:34:56", "192.168.25.11", "Dell Inc."] {
            assert_eq!(as_text(cell), cell);
        }
        assert_eq!(as_text("\t=a;=b\r\n=c"), "'=a;'=b\\r\\n=c");
    }
}
