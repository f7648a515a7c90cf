//! A spreadsheet, saved as CSV.

use muster_core::{cluster::Role, mac::MacAddr};

use super::{
    columns::{Columns, Field, is_header},
    entry::{self, Details, Entry, Read},
    findings::{Findings, Place},
};
use crate::config::Card;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_ROWS: usize = 50;
const NO_HEADER: &str = "no row names the columns; put one such as name,mac,ip above the machines, \
    or for a dnsmasq hosts file give `--format dnsmasq`";
const NOTHING: [&str; 6] = ["", "-", "–", "—", "n/a", "#n/a"];

struct Row {
    number: usize,
    cells: Vec<String>,
}

pub fn has_header(text: &str) -> bool {
    find_header(text).is_some()
}

pub fn read(text: &str, ignored: &[String], reads_bmc: bool, findings: &mut Findings) -> Vec<Entry> {
    let Some((header, delimiter)) = find_header(text) else {
        findings.fault(Place::File, NO_HEADER);
        return Vec::new();
    };
    let place = Place::Row(header.number);
    findings.accept(place, check_quotes(&header));
    let Some(columns) = findings.accept(place, Columns::of(header.cells, ignored, reads_bmc)) else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    let mut has_loose_roles = false;
    for row in rows(text, delimiter) {
        let (place, line) = (Place::Row(row.number), Line { columns: &columns, cells: &row.cells });
        let is_blank = row.cells.iter().all(String::is_empty);
        if row.number == header.number || findings.accept(place, check_quotes(&row)).is_none() || is_blank {
            continue;
        }
        // In another column than the name's, `#7` is the number of an asset.
        let is_number =
            |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()) && columns.index(Field::Name) != Some(0);
        let is_comment =
            row.cells[0].strip_prefix('#').is_some_and(|rest| !is_number(rest)) && !is_nothing(&row.cells[0]);
        match (row.number < header.number, line.has_a_mac()) {
            (_, true) if is_comment => findings.note(place, "left out, as it begins with #"),
            (true, true) => findings.fault(place, "this machine stands above the header; move it below"),
            (is_title, false) if is_title || is_comment || columns.is_repeated_by(&row.cells) => {}
            (_, false) if !line.has_a_machine() => findings.note(place, "left out, as it has no name, MAC or address"),
            _ => {
                let is_unheaded = |(index, cell): (usize, &String)| {
                    !cell.is_empty() && columns.headings.get(index).is_some_and(String::is_empty)
                };
                if row.cells.iter().enumerate().any(is_unheaded) {
                    findings.note(Place::File, "a column without a heading is not read");
                }
                has_loose_roles |= line.cell(Field::Role).is_some() && line.cell(Field::Cluster).is_none();
                entries.extend(findings.accept(place, line.entry(place)));
            }
        }
    }
    if let unread @ [_, ..] = &columns.unread()[..] {
        findings.note(
            Place::File,
            format!(
                "columns that are not read: {}; the names are those of {:?}",
                unread.join(", "),
                columns.heading(Field::Name)
            ),
        );
    }
    if has_loose_roles {
        findings.note(Place::File, "a role is read only beside a cluster");
    }
    entries
}

fn find_header(text: &str) -> Option<(Row, u8)> {
    let header =
        |delimiter| Some((rows(text, delimiter).take(MOST_TITLE_ROWS).find(|row| is_header(&row.cells))?, delimiter));
    DELIMITERS.into_iter().filter_map(header).min_by_key(|(row, _)| row.number)
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let mut number = 0;
    // Text in memory, with rows of any length, cannot fail to be read.
    reader.into_records().flatten().map(move |record| {
        let start = record.position().map_or(0, |position| position.byte() as usize);
        number += 1 + text.as_bytes().iter().skip(start).take_while(|byte| **byte == b'\n').count();
        Row { number, cells: record.iter().map(clean).collect() }
    })
}

/// Without what is invisible, and without the marks that keep a spreadsheet from reading it as a number.
fn clean(cell: &str) -> String {
    let trimmed = |text| {
        str::trim_matches(text, |c: char| c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{feff}'))
    };
    let cell = trimmed(cell);
    let unquoted = ["=\"", "\""].iter().find_map(|start| cell.strip_prefix(start)?.strip_suffix('"'));
    let marked = cell.strip_prefix('\'').map(|rest| rest.strip_suffix('\'').unwrap_or(rest));
    trimmed(unquoted.or(marked).unwrap_or(cell)).to_owned()
}

/// A quote that is not closed takes the rows after it into its cell.
fn check_quotes(row: &Row) -> Read<()> {
    let is_a_row = |line: &str| {
        let cells = || line.split(DELIMITERS.map(char::from));
        cells().count() > 1 && cells().any(|cell| cell.trim().trim_matches('"').parse::<MacAddr>().is_ok())
    };
    let is_a_list =
        |cell: &&String| cell.split(['\n', ',', ';']).all(|it| it.trim().is_empty() || it.parse::<MacAddr>().is_ok());
    match row.cells.iter().filter(|cell| !is_a_list(cell)).any(|cell| cell.lines().skip(1).any(is_a_row)) {
        true => {
            Err("a cell here holds further rows, since its opening quote is not closed; close or remove it".to_owned())
        }
        false => Ok(()),
    }
}

fn is_nothing(cell: &str) -> bool {
    NOTHING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

struct Line<'a> {
    columns: &'a Columns,
    cells: &'a [String],
}

impl Line<'_> {
    fn cell(&self, field: Field) -> Option<&str> {
        self.cells.get(self.columns.index(field)?).map(String::as_str).filter(|cell| !is_nothing(cell))
    }

    fn has_a_machine(&self) -> bool {
        let cards = self.columns.cards().into_iter().flat_map(|(mac, ip)| [mac, ip]);
        cards.chain([Field::Name]).any(|field| self.cell(field).is_some())
    }

    /// Anywhere, since the row may have slipped or have other delimiters.
    fn has_a_mac(&self) -> bool {
        let mut parts = self.cells.iter().flat_map(|cell| cell.split(DELIMITERS.map(char::from)));
        let is_in_its_place =
            self.columns.cards().iter().any(|(mac, _)| self.cell(*mac).is_some_and(|it| macs(it).is_ok()));
        // A date and a time can have the form of one too.
        is_in_its_place
            || parts.any(|part| part.len() >= 14 && !part.trim().contains(' ') && part.parse::<MacAddr>().is_ok())
    }

    fn entry(&self, place: Place) -> Read<Entry> {
        if self.cells.iter().skip(self.columns.headings.len()).any(|cell| !cell.is_empty()) {
            return Err("it has more cells than the header; put a cell that holds the delimiter in quotes".to_owned());
        }
        let name = self.cell(Field::Name).ok_or("it has no name; give it one, or remove the row")?;
        let cards = self.cards()?;
        if cards.is_empty() {
            return Err(format!("{name:?} has no MAC; give it one, or remove the row"));
        }
        let text = |field| self.cell(field).map(str::to_owned);
        let details = Details {
            profile: text(Field::Profile),
            cluster: text(Field::Cluster),
            role: self.cell(Field::Cluster).and(self.cell(Field::Role)).map(role).transpose()?,
            bmc_address: text(Field::Bmc),
            is_protected: self.cell(Field::Protected).map(|cell| yes_or_no("protected", cell)).transpose()?,
            is_installed: self.cell(Field::Installed).map(|cell| yes_or_no("installed", cell)).transpose()?,
        };
        Ok(Entry { details, ..Entry::new(place, name, cards)? })
    }

    fn cards(&self) -> Read<Vec<Card>> {
        let mut cards = Vec::new();
        for (mac, ip) in self.columns.cards() {
            let is_dynamic = |cell: &&str| ["dhcp", "dynamic", "auto"].iter().any(|it| it.eq_ignore_ascii_case(cell));
            let mut ip = self.cell(ip).filter(|cell| !is_dynamic(cell)).map(entry::address).transpose()?;
            let macs = self.cell(mac).map(macs).transpose()?.unwrap_or_default();
            cards.extend(macs.into_iter().map(|mac| Card { mac, ip: ip.take() }));
            if let Some(ip) = ip {
                return Err(format!("the address {ip} has no MAC beside it; give it one, or remove it"));
            }
        }
        Ok(cards)
    }
}

fn macs(cell: &str) -> Read<Vec<MacAddr>> {
    let several = || cell.split([' ', '\n', ',', ';', '/']).filter(|part| !part.is_empty()).map(entry::mac).collect();
    entry::mac(cell).map(|mac| vec![mac]).or_else(|cause| Result::map_err(several(), |_: String| cause))
}

fn role(cell: &str) -> Read<Role> {
    match cell.to_lowercase().replace([' ', '-', '_'], "").as_str() {
        "controlplane" | "master" => Ok(Role::ControlPlane),
        "worker" | "compute" => Ok(Role::Worker),
        _ => Err(format!("{cell:?} is no role; write control-plane or worker, or give `--ignore-column role`")),
    }
}

fn yes_or_no(column: &str, cell: &str) -> Read<bool> {
    match cell.to_lowercase().as_str() {
        "yes" | "y" | "true" | "1" | "x" => Ok(true),
        "no" | "n" | "false" | "0" => Ok(false),
        _ => Err(format!("{cell:?} is neither yes nor no; correct it, or give `--ignore-column {column}`")),
    }
}
