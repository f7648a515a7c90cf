//! `[dns]`, whose keys and records may be spread over several files.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use hickory_proto::rr::{Name, RData, RecordType};

use super::{
    Dns, Forwarders, Server, Zone,
    declarations::Declarations,
    dns_records::{self, Origin},
    problem::{Checked, Problem, Reported},
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape =
    Shape { kind: "dns", example: "[dns]", keys: &[&["name_server", "ttl", "forwarders", "resolv_conf", "records"]] };

const DEFAULT_NAME_SERVER: &str = "muster";
const DEFAULT_TTL: u32 = 60;
const DEFAULT_RESOLV_CONF: &str = "/etc/resolv.conf";
const DEFAULT_PORT: u16 = 53;

/// Records by name, each set with the place where it is written.
type Placed<'a> = BTreeMap<Name, (Vec<RData>, Value<'a>)>;

pub fn read(declared: &Declarations, server: &Checked<Server>) -> Checked<Dns> {
    let origin = Origin::new(match server {
        Ok(server) => server.domain.as_ref().map(|domain| domain.as_str()),
        // Lets the names be checked all the same.
        Err(Reported) => Some("invalid"),
    });
    let (table, entries) = gather(&declared.dns);
    let records = records(entries, &origin);
    let ttl = table.optional("ttl", |ttl| ttl.duration(Duration::ZERO));
    let forwarders = forwarders(&table);
    let zone = zone(&table, &origin, declared, &records);
    for (name, (data, value)) in &records {
        check_against_machine(name, data, *value, &origin, declared);
        check_alias(name, *value, &origin, &records);
    }
    Ok(Dns {
        zone: zone?,
        ttl: ttl?.and_then(|ttl| ttl.as_secs().try_into().ok()).unwrap_or(DEFAULT_TTL),
        forwarders: forwarders?,
        records: records.into_iter().map(|(name, (data, _))| (name, data)).collect(),
    })
}

/// The settings, and the entries of every `[dns.records]`.
fn gather<'a>(tables: &[Value<'a>]) -> (Table<'a>, Vec<Value<'a>>) {
    let (mut settings, mut entries) = (Vec::<Value>::new(), Vec::new());
    for value in tables.iter().flat_map(|table| table.entries(SHAPE.example).unwrap_or_default()) {
        if value.key == "records" {
            entries.extend(value.entries("[dns.records]").unwrap_or_default());
        } else if let Some(first) = settings.iter().find(|first| first.key == value.key) {
            value.refuse_repeat(*first, "remove one of them");
        } else {
            settings.push(value);
        }
    }
    (Table::of(settings, &SHAPE), entries)
}

/// Those that are right by themselves. The others are reported.
fn records<'a>(entries: Vec<Value<'a>>, origin: &Origin) -> Placed<'a> {
    let mut records = Placed::new();
    for value in entries {
        let (Ok(name), Ok(data)) = (origin.owner(value), dns_records::read(value, origin)) else { continue };
        match records.get(&name) {
            Some((_, first)) => value.refuse_repeat(*first, "give all of a name's records in one place"),
            None => drop(records.insert(name, (data, value))),
        }
    }
    records
}

fn zone(table: &Table, origin: &Origin, declared: &Declarations, records: &Placed) -> Checked<Option<Zone>> {
    let given = table.placed("name_server", |value| origin.target(value))?;
    let Some(domain) = origin.domain() else {
        let mend = "set `domain` under [server], or remove this";
        return given.map_or(Ok(None), |(_, value)| Err(value.refuse_key("there is no domain to serve", mend)));
    };
    let default = || domain.prepend_label(DEFAULT_NAME_SERVER).ok();
    let name_server = given.map(|(name, _)| name).or_else(default).ok_or(Reported)?;
    let mend = "rename it, or choose another `name_server` under [dns]";
    if let Some(machine) = machine_called(&name_server, origin, declared) {
        return Err(machine.refuse_key(format!("machine `{}` has the name of muster's name server", machine.key), mend));
    }
    if let Some((_, value)) = records.get(&name_server).filter(|(data, _)| alias(data).is_some()) {
        return Err(value.refuse_key(format!("`{}` is muster's name server, and cannot be an alias", value.key), mend));
    }
    Ok(Some(Zone { domain: domain.clone(), name_server }))
}

fn machine_called<'a>(name: &Name, origin: &Origin, declared: &Declarations<'a>) -> Option<Value<'a>> {
    let label = name.iter().next().filter(|_| origin.domain() == Some(&name.base_name()))?;
    declared.find("machine", str::from_utf8(label).ok()?)
}

fn check_against_machine(name: &Name, data: &[RData], value: Value, origin: &Origin, declared: &Declarations) {
    if data.iter().any(|data| matches!(data.record_type(), RecordType::A | RecordType::CNAME))
        && let Some(machine) = machine_called(name, origin, declared)
    {
        let problem = Problem::new(
            format!("`{}` is a machine, whose addresses muster knows", value.key),
            "choose another name, or give the machine an `ip`",
        );
        value.report.add(problem.at(value.key_place).and(machine.key_place, "the machine"));
    }
}

fn check_alias(name: &Name, value: Value, origin: &Origin, records: &Placed) {
    let next = |name: &Name| alias(&records.get(name)?.0);
    if next(name).is_some() && origin.domain() == Some(name) {
        value.refuse_key("the domain itself cannot be an alias", "give it an address instead");
    } else if std::iter::successors(next(name), |name| next(name)).take(records.len()).any(|target| target == name) {
        value.refuse(format!("the alias `{}` leads back to itself", value.key), "point it at a name with an address");
    }
}

fn alias(data: &[RData]) -> Option<&Name> {
    match data {
        [RData::CNAME(target)] => Some(target),
        _ => None,
    }
}

fn forwarders(table: &Table) -> Checked<Forwarders> {
    let listed = table.placed("forwarders", |list| list.list(forwarder));
    let file = table.placed("resolv_conf", Value::path);
    match (listed?, file?) {
        (Some((_, list)), Some((_, file))) => {
            Err(file.clash(list, "and here", "the forwarders are given in two ways", "remove one of them"))
        }
        (Some((listed, _)), None) if listed.is_empty() => Ok(Forwarders::None),
        (Some((listed, _)), None) => Ok(Forwarders::Listed(listed)),
        (None, file) => Ok(Forwarders::File(file.map_or(DEFAULT_RESOLV_CONF.into(), |(path, _)| path))),
    }
}

fn forwarder(value: Value) -> Checked<SocketAddr> {
    let text = value.text()?;
    let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, DEFAULT_PORT)));
    let is_host = |to: &SocketAddr| to.port() != 0 && !to.ip().is_unspecified() && !to.ip().is_multicast();
    let mend = "give an address, with its port if that is not 53, as in \"192.0.2.53\" or \"192.0.2.53:5353\"";
    parsed.ok().filter(is_host).ok_or_else(|| value.refuse(format!("{text:?} is not the address of a resolver"), mend))
}
