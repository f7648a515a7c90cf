//! `[host_leases]`: the cluster whose HostLeases say which machines are to be on.

use std::{collections::BTreeMap, path::PathBuf};

use muster_core::name::{BmcName, MachineName};

use super::{
    Bmc, IronicApi, Machine, Protocol, Trust, bmc,
    catalog::Catalog,
    declarations::Declarations,
    problem::{Checked, check_all},
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "host_leases",
    example: "[host_leases]",
    keys: &[&["kubeconfig", "namespace", "classes", "hosts"], IRONIC],
};
const IRONIC: &[&str] = &["cloud", "clouds_file", "bmc"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostLeases {
    pub kubeconfig: PathBuf,
    /// `None`: all.
    pub namespace: Option<String>,
    pub classes: Vec<String>,
    /// By the host id of a lease.
    pub hosts: BTreeMap<String, MachineName>,
    /// For the class `openstack`, if that is watched. Each lease gives it its `name`.
    pub ironic: Option<Bmc>,
}

impl HostLeases {
    pub const OPENSTACK: &str = "openstack";
}

pub fn read(
    declared: &Declarations,
    bmcs: &Catalog<BmcName, bmc::Settings>,
    machines: &Catalog<MachineName, Machine>,
) -> Checked<Option<HostLeases>> {
    let Some(header) = declared.header(&SHAPE) else { return Ok(None) };
    let table = declared.single(&SHAPE);
    let kubeconfig = table.optional("kubeconfig", Value::path).and_then(|path| {
        let mend = "give one of the cluster that holds the leases";
        path.ok_or_else(|| header.refuse_key("[host_leases] has no `kubeconfig`", mend))
    });
    let namespace = table.optional("namespace", namespace);
    let hosts = table.optional("hosts", |hosts| {
        let entries = hosts.entries("hosts = { \"inventory-17\" = \"node1\" }")?.into_iter();
        check_all(entries.map(|entry| Ok((entry.key.to_owned(), switchable(entry, machines)?))))
    });
    let classes = table.optional("classes", classes)?.unwrap_or_else(|| vec![HostLeases::OPENSTACK.to_owned()]);
    let ironic = match IRONIC.iter().find_map(|key| table.get(key)) {
        _ if classes.iter().any(|class| class == HostLeases::OPENSTACK) => Some(ironic(&table, bmcs)?),
        Some(stray) => {
            let cause = format!("`{}` is only for the class \"openstack\"", stray.key);
            return Err(stray.refuse_key(cause, "remove it, or add that to `classes`"));
        }
        None => None,
    };
    let hosts = hosts?.into_iter().flatten().collect();
    Ok(Some(HostLeases { kubeconfig: kubeconfig?, namespace: namespace?, classes, hosts, ironic }))
}

fn namespace(value: Value) -> Checked<String> {
    let name = value.text()?;
    if name.len() > 63 || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        let mend = "give one name of small letters, digits and `-`, or remove it to watch all";
        return Err(value.refuse(format!("{name:?} cannot be a namespace"), mend));
    }
    Ok(name.to_owned())
}

fn classes(list: Value) -> Checked<Vec<String>> {
    let classes = list.distinct_list(Value::line, String::clone)?;
    if classes.is_empty() {
        return Err(list.refuse("`classes` is empty", "name a `hostClass`, or remove [host_leases]"));
    }
    Ok(classes)
}

fn switchable(entry: Value, machines: &Catalog<MachineName, Machine>) -> Checked<MachineName> {
    if entry.node.is_table() {
        return Err(entry.refuse_key("a host id with a dot needs quotes", "write it as \"rack1.17\" = \"node1\""));
    }
    let machine = machines.find(entry)?;
    let name = &machine.name;
    match (&machine.bmc, machine.power) {
        (None, _) => Err(entry.refuse(format!("nothing switches {name}"), "give it a `bmc`")),
        (_, Some(_)) => {
            Err(entry.refuse(format!("{name} has `power`, so no lease can own that"), "remove one of them"))
        }
        _ => Ok(name.clone()),
    }
}

fn ironic(table: &Table, bmcs: &Catalog<BmcName, bmc::Settings>) -> Checked<Bmc> {
    let (cloud, clouds_file) = (table.placed("cloud", Value::line), table.placed("clouds_file", Value::path));
    let Some(value) = table.get("bmc") else {
        let api = IronicApi::Cloud { cloud: cloud?.map(|(it, _)| it), clouds_file: clouds_file?.map(|(it, _)| it) };
        return Ok(Bmc {
            address: "ironic://".to_owned(),
            protocol: Protocol::Ironic(api),
            login: None,
            trust: Trust::System,
            is_trust_given: false,
            name: String::new(),
            follows_machine_name: false,
            is_used_for_fencing: false,
        });
    };
    if let Some(other) = cloud?.map(|(_, at)| at).or(clouds_file?.map(|(_, at)| at)) {
        return Err(value.clash(other, "the other", "two keys say where Ironic is", "keep one"));
    }
    let bmc = bmc::of_machine(value, &value.parse_text("lease"), bmcs)?;
    if !matches!(bmc.protocol, Protocol::Ironic(_)) {
        let mend = "begin its address with ironic; a lease of another class goes through its machine's `bmc`";
        return Err(value.refuse_key("the class \"openstack\" is switched by Ironic", mend));
    }
    Ok(bmc)
}
