//! What the headings of a spreadsheet mean.

use std::collections::BTreeMap;

use super::entry::Read;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Name,
    /// With the number in its heading, if any.
    Mac(Option<u8>),
    Ip(Option<u8>),
    Profile,
    Cluster,
    Role,
    Bmc,
    Protected,
    Installed,
}

/// Without spaces and punctuation. Of two columns for one field, that of the earlier line is read.
const HEADINGS: &[(Field, &str)] = &[
    (Field::Name, "hostname"),
    (Field::Name, "fqdn dnsname"),
    (Field::Name, "name machinename nodename servername computername systemname devicename vmname"),
    (Field::Name, "vm"),
    (Field::Name, "host"),
    (Field::Name, "machine node server computer system device"),
    (Field::Mac(None), "ethernet ethernetaddress hardwareethernet hardwareaddress hwaddress hwaddr physicaladdress"),
    (Field::Ip(None), "address fixedaddress"),
    (Field::Profile, "profile"),
    (Field::Cluster, "cluster"),
    (Field::Role, "role"),
    (Field::Bmc, "bmcaddress bmcurl bmcip bmcipaddress ipmiaddress ipmiip iloaddress iloip idracaddress idracip"),
    (Field::Bmc, "bmc ipmi ilo idrac redfish"),
    (Field::Protected, "protected"),
    (Field::Installed, "installed"),
];
/// They may stand round `mac` or `ip`. Any other word may mean another device's, as in "iLO MAC".
const FILLERS: &[&str] = &[
    "addresses",
    "address",
    "adresse",
    "addr",
    "ethernet",
    "provisioning",
    "primary",
    "static",
    "fixed",
    "reserved",
    "boot",
    "pxe",
    "host",
    "nic",
    "eth",
    "v4",
];

fn normal(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// With its rank.
fn meaning(heading: &str) -> Option<(Field, usize)> {
    let heading = normal(heading);
    if let Some(rank) = HEADINGS.iter().position(|(_, words)| words.split(' ').any(|word| word == heading)) {
        return Some((HEADINGS[rank].0, rank + 1));
    }
    let rest = FILLERS.iter().fold(heading, |rest, filler| rest.replace(filler, ""));
    let (digits, word): (String, String) = rest.chars().partition(char::is_ascii_digit);
    let number = if digits.is_empty() { None } else { Some(digits.parse().ok()?) };
    match word.as_str() {
        "mac" | "macs" => Some((Field::Mac(number), 0)),
        "ip" if number != Some(6) => Some((Field::Ip(number), 0)),
        _ => None,
    }
}

pub fn is_header(cells: &[String]) -> bool {
    let fields = || cells.iter().filter_map(|cell| meaning(cell)).map(|(field, _)| field);
    fields().any(|field| field == Field::Name) && fields().any(|field| matches!(field, Field::Mac(_)))
}

pub struct Columns {
    pub headings: Vec<String>,
    indexes: BTreeMap<Field, usize>,
}

impl Columns {
    pub fn of(headings: Vec<String>, ignored: &[String], reads_bmc: bool) -> Read<Self> {
        let is_same = |one: &String, other: &String| normal(one) == normal(other);
        if let Some(unknown) = ignored.iter().find(|name| !headings.iter().any(|heading| is_same(heading, name))) {
            return Err(format!("there is no column {unknown:?} to ignore"));
        }
        let heeded = headings.iter().enumerate().filter(|(_, it)| !ignored.iter().any(|name| is_same(it, name)));
        let mut meant = Vec::from_iter(heeded.filter_map(|(index, heading)| Some((meaning(heading)?, index))));
        meant.retain(|((field, _), _)| reads_bmc || *field != Field::Bmc);
        meant.sort();
        let mut best = BTreeMap::new();
        for ((field, rank), index) in meant {
            let (first_rank, first) = *best.entry(field).or_insert((rank, index));
            if first != index && first_rank == rank {
                let (one, other) = (&headings[first], &headings[index]);
                return Err(format!(
                    "the columns {one:?} and {other:?} mean the same; rename one, or give `--ignore-column`"
                ));
            }
        }
        if reads_bmc && !best.contains_key(&Field::Bmc) {
            return Err("`--bmc` needs a column with the addresses; head it \"BMC address\"".to_owned());
        }
        Ok(Self { headings, indexes: best.into_iter().map(|(field, (_, index))| (field, index)).collect() })
    }

    pub fn index(&self, field: Field) -> Option<usize> {
        self.indexes.get(&field).copied()
    }

    pub fn heading(&self, field: Field) -> &str {
        self.index(field).map_or("", |index| &self.headings[index])
    }

    /// As where two files were joined.
    pub fn is_repeated_by(&self, cells: &[String]) -> bool {
        self.indexes
            .iter()
            .all(|(field, index)| cells.get(*index).and_then(|it| meaning(it)).is_some_and(|it| it.0 == *field))
    }

    /// The MACs' columns in the order of their numbers, each with that of its address.
    pub fn cards(&self) -> Vec<(Field, Field)> {
        let numbers = self.indexes.keys().filter_map(|field| if let Field::Mac(it) = field { Some(*it) } else { None });
        let numbers = Vec::from_iter(numbers);
        // "IP" may go with "MAC 1", and "IP 1" with "MAC".
        let is_loose = |number| self.index(Field::Ip(number)).is_some() && !numbers.contains(&number);
        let partners = if numbers.contains(&None) { &[Some(0), Some(1)][..] } else { &[None] };
        let loose = partners.iter().copied().find(|number| is_loose(*number));
        let with_address = |(place, number): (usize, &Option<u8>)| {
            let has_own = self.index(Field::Ip(*number)).is_some();
            (Field::Mac(*number), Field::Ip(loose.filter(|_| place == 0 && !has_own).unwrap_or(*number)))
        };
        numbers.iter().enumerate().map(with_address).collect()
    }

    pub fn unread(&self) -> Vec<&str> {
        let cards = self.cards();
        let is_read = |field: &Field| !matches!(field, Field::Ip(_)) || cards.iter().any(|(_, ip)| ip == field);
        let read = Vec::from_iter(self.indexes.iter().filter(|(field, _)| is_read(field)).map(|(_, index)| *index));
        let unread = self.headings.iter().enumerate().filter(|(index, it)| !read.contains(index) && !it.is_empty());
        unread.map(|(_, heading)| heading.as_str()).collect()
    }
}
