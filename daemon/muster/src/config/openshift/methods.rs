//! The keys that only one method has.

use std::path::PathBuf;

use muster_core::{
    cluster::Method,
    name::{ClusterName, MachineName, NetworkName},
};

use crate::config::{
    Network,
    catalog::Catalog,
    problem::{Checked, check_all},
    table::{Shape, Table},
    value::Value,
};

const HUB: Shape = Shape {
    kind: "hub",
    example: "hub = { kubeconfig = \"secrets/hub.conf\" }",
    keys: &[&["kubeconfig", "namespace", "release_image", "prepare", "channel", "service_namespace", "owns_power"]],
};
const PROVISIONER: Shape = Shape {
    kind: "provisioner",
    example: "provisioner = { machine = \"helper\", network = \"provisioning\" }",
    keys: &[&["machine", "network", "openshift_install", "external_bridge", "provisioning_bridge"]],
};

#[derive(Debug)]
pub struct Hub {
    pub kubeconfig: PathBuf,
    pub namespace: String,
    pub release_image: Option<String>,
    /// muster may add to the hub what it lacks.
    pub may_be_prepared: bool,
    pub channel: Option<String>,
    /// Of the assisted service.
    pub service_namespace: String,
    pub owns_power: bool,
}

#[derive(Debug)]
pub struct Provisioner {
    pub machine: MachineName,
    /// On which the cluster boots its own machines.
    pub network: NetworkName,
    /// On that machine.
    pub program: String,
    pub external_bridge: String,
    pub provisioning_bridge: String,
}

pub(super) fn check_keys(method: Method, cluster: Value, table: &Table) -> Checked<()> {
    let takers: [(&str, &[Method]); 7] = [
        ("bootstrap", &[Method::UserProvisioned]),
        ("install_dir", &[Method::UserProvisioned]),
        ("openshift_install", &[Method::UserProvisioned, Method::Agent]),
        ("install_config", &[Method::UserProvisioned, Method::Agent, Method::Hub, Method::InstallerProvisioned]),
        ("manifests", &[Method::UserProvisioned, Method::Agent, Method::Hub, Method::InstallerProvisioned]),
        ("hub", &[Method::Hub]),
        ("provisioner", &[Method::InstallerProvisioned]),
    ];
    let is_made = |key| table.get("install_dir").is_some() && ["install_config", "manifests"].contains(&key);
    check_all(takers.map(|(key, takers)| match table.get(key) {
        Some(stray) if !takers.contains(&method) => Err(stray.refuse_key(
            format!("`{key}` means nothing for the method \"{method}\""),
            format!("remove it, or set method = \"{}\"", takers[0]),
        )),
        Some(stray) if is_made(key) => {
            Err(stray.refuse_key(format!("`{key}` comes too late for an `install_dir`"), "remove one of the two"))
        }
        _ => Ok(()),
    }))?;
    let needed = match method {
        Method::Hub => HUB,
        Method::InstallerProvisioned => PROVISIONER,
        _ => return Ok(()),
    };
    let lacks = || {
        cluster
            .refuse_key(format!("the method \"{method}\" needs `{}`", needed.kind), format!("add {}", needed.example))
    };
    table.optional(needed.kind, Ok)?.map(drop).ok_or_else(lacks)
}

fn required<T>(value: Value, shape: &Shape, key: &str, found: Checked<Option<T>>) -> Checked<T> {
    found?.ok_or_else(|| {
        value.refuse_key(format!("this `{}` has no `{key}`", shape.kind), format!("write it as {}", shape.example))
    })
}

pub(super) fn hub(value: Value, cluster: &Checked<ClusterName>) -> Checked<Hub> {
    let table = Table::open(value, &HUB)?;
    let kubeconfig = required(value, &HUB, "kubeconfig", table.optional("kubeconfig", Value::path));
    // Both are DNS labels.
    let [namespace, service_namespace] =
        ["namespace", "service_namespace"].map(|key| table.optional(key, Value::parse::<ClusterName>));
    let [release_image, channel] = ["release_image", "channel"].map(|key| table.optional(key, Value::line));
    let [prepare, owns_power] = ["prepare", "owns_power"].map(|key| table.optional(key, Value::boolean));
    Ok(Hub {
        kubeconfig: kubeconfig?,
        namespace: namespace?.unwrap_or(cluster.clone()?).to_string(),
        release_image: release_image?,
        may_be_prepared: prepare? == Some(true),
        channel: channel?,
        service_namespace: service_namespace?.map_or("multicluster-engine".to_owned(), |it| it.to_string()),
        owns_power: owns_power? == Some(true),
    })
}

pub(super) fn provisioner(value: Value, networks: &Catalog<NetworkName, Network>) -> Checked<Provisioner> {
    let table = Table::open(value, &PROVISIONER)?;
    let machine = required(value, &PROVISIONER, "machine", table.optional("machine", Value::parse));
    let network = required(value, &PROVISIONER, "network", table.optional("network", |name| networks.find(name)));
    let [program, external, provisioning] =
        ["openshift_install", "external_bridge", "provisioning_bridge"].map(|key| table.optional(key, Value::line));
    Ok(Provisioner {
        machine: machine?,
        network: network?.name.clone(),
        program: program?.unwrap_or_else(|| "openshift-install".to_owned()),
        external_bridge: external?.unwrap_or_else(|| "baremetal".to_owned()),
        provisioning_bridge: provisioning?.unwrap_or_else(|| "provisioning".to_owned()),
    })
}
