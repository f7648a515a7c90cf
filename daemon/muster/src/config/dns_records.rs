//! One entry of `[dns.records]`: its name and its data.

use std::net::IpAddr;

use hickory_proto::rr::{
    Name, RData,
    rdata::{CNAME, PTR, SRV, TXT},
};

use super::{
    problem::{Checked, Reported, check_all},
    spelling,
    table::{Shape, Table},
    value::Value,
};

const TYPES: &[&str] = &["a", "aaaa", "cname", "ptr", "srv", "txt"];
const RECORD: Shape = Shape { kind: "record", example: "{ cname = \"node1\" }", keys: &[TYPES] };
const SERVICE: Shape = Shape {
    kind: "srv",
    example: "{ target = \"node1\", port = 389 }",
    keys: &[&["target", "port", "priority", "weight"]],
};

/// One string of a TXT record. Readers join the strings.
const TEXT_PIECE: usize = 255;
const LONGEST_TEXT: usize = 16_000;

/// What short names are relative to.
pub struct Origin(Option<Name>);

impl Origin {
    pub fn new(domain: Option<&str>) -> Self {
        Self(domain.and_then(|domain| Name::from_labels(domain.split('.').map(str::as_bytes)).ok()))
    }

    pub fn domain(&self) -> Option<&Name> {
        self.0.as_ref()
    }

    /// The name that is this entry's key, which may be a wildcard.
    pub fn owner(&self, entry: Value) -> Checked<Name> {
        self.qualify(Value { place: entry.key_place, ..entry }, entry.key)
    }

    /// A name that a record points at.
    pub fn target(&self, value: Value) -> Checked<Name> {
        let text = value.text()?;
        if text.starts_with('*') || text.parse::<IpAddr>().is_ok() {
            let mend = "give one name, such as \"node1\" or \"host.example.com.\"";
            return Err(value.refuse(format!("{text:?} is not the name of a host"), mend));
        }
        self.qualify(value, text)
    }

    fn qualify(&self, value: Value, written: &str) -> Checked<Name> {
        if written == "@" {
            let mend = "set `domain` under [server], or write the name in full";
            return self.0.clone().ok_or_else(|| value.refuse("`@` stands for the domain, and there is none", mend));
        }
        let text = written.strip_suffix('.').unwrap_or(written).to_ascii_lowercase();
        let is_label = |(index, label): (usize, &str)| {
            let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            (1..=63).contains(&label.len()) && (is_plain || (index, label) == (0, "*"))
        };
        if !text.split('.').enumerate().all(is_label) {
            let mend = "join parts of 1 to 63 letters, digits, hyphens and underscores with dots; \
                        only the first part may be `*`";
            return Err(value.refuse(format!("{written:?} is not a name that DNS allows"), mend));
        }
        let name = Name::from_labels(text.split('.').map(str::as_bytes)).and_then(|name| match &self.0 {
            Some(domain) if !written.ends_with('.') && !domain.zone_of(&name) => name.append_domain(domain),
            _ => Ok(name),
        });
        name.map_err(|_| value.refuse("this name is too long", "keep it within 253 characters, with the domain"))
    }
}

/// An address, a list of them, or a table by type.
pub fn read(entry: Value, origin: &Origin) -> Checked<Vec<RData>> {
    let all = if entry.node.is_table() { by_type(entry, origin)? } else { entry.list(address)? };
    let mut distinct = Vec::new();
    for data in all {
        if !distinct.contains(&data) {
            distinct.push(data);
        }
    }
    if distinct.is_empty() {
        return Err(entry.refuse(format!("`{}` has no record", entry.key), "give it an address, or remove it"));
    }
    if distinct.len() > 1 && distinct.iter().any(|data| matches!(data, RData::CNAME(_))) {
        return Err(entry.refuse("an alias can have no other record", "keep either `cname` or the others"));
    }
    Ok(distinct)
}

fn by_type(entry: Value, origin: &Origin) -> Checked<Vec<RData>> {
    // TOML reads `api.prod = …` as a table `api` with the key `prod`.
    let values = entry.entries(RECORD.example)?;
    if let Some(stray) = values.iter().find(|value| spelling::nearest(value.key, TYPES).is_none()) {
        let (types, dotted) = (spelling::alternatives(TYPES), format!("{}.{}", entry.key, stray.key));
        let mend = format!("use {types}; a name with dots goes in quotes, as in {dotted:?}");
        return Err(stray.refuse_key(format!("unknown record type `{}`", stray.key), mend));
    }
    let table = Table::of(values, &RECORD);
    let sets = check_all([
        table.optional("a", |list| list.list(|item| Ok(RData::A(item.address()?.into())))),
        table.optional("aaaa", |list| list.list(ipv6_address)),
        table.optional("cname", |name| Ok(vec![RData::CNAME(CNAME(origin.target(name)?))])),
        table.optional("ptr", |name| Ok(vec![RData::PTR(PTR(origin.target(name)?))])),
        table.optional("srv", |list| list.list(|item| service(item, origin))),
        table.optional("txt", |list| list.list(text)),
    ])?;
    if table.has_refused_a_key() { Err(Reported) } else { Ok(sets.into_iter().flatten().flatten().collect()) }
}

fn address(value: Value) -> Checked<RData> {
    match value.text()? {
        text if text.contains(':') => ipv6_address(value),
        text if text.contains(char::is_alphabetic) => {
            Err(value
                .refuse(format!("{text:?} is not an address"), format!("for an alias, write {{ cname = {text:?} }}")))
        }
        _ => Ok(RData::A(value.address()?.into())),
    }
}

fn ipv6_address(value: Value) -> Checked<RData> {
    let text = value.text()?;
    let mend = "write it with no port or prefix length, as in 2001:db8::11";
    text.parse().map(RData::AAAA).map_err(|_| value.refuse(format!("{text:?} is not an IPv6 address"), mend))
}

fn service(item: Value, origin: &Origin) -> Checked<RData> {
    let table = Table::open(item, &SERVICE)?;
    let target = table.optional("target", |name| origin.target(name));
    let [port, priority, weight] =
        ["port", "priority", "weight"].map(|key| table.optional(key, |number| number.number(0..=u16::MAX)));
    let (Some(target), Some(port)) = (target?, port?) else {
        return Err(item.refuse("a service needs `target` and `port`", format!("write it as {}", SERVICE.example)));
    };
    Ok(RData::SRV(SRV::new(priority?.unwrap_or(0), weight?.unwrap_or(0), port, target)))
}

fn text(value: Value) -> Checked<RData> {
    let text = value.text()?;
    let pieces = TXT::try_new(text.as_bytes().chunks(TEXT_PIECE)).ok().filter(|_| text.len() <= LONGEST_TEXT);
    let mend = format!("keep it within {LONGEST_TEXT} bytes");
    pieces.map(RData::TXT).ok_or_else(|| value.refuse("this text is too long for DNS", mend))
}
