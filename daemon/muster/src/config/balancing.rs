//! The keys of a cluster that put one address in front of several machines.

use std::net::Ipv4Addr;

use muster_core::cluster::Method;

use super::{problem::Checked, table::Table, value::Value};

pub const KEYS: &[&str] = &["api_vip", "ingress_vip", "load_balancer"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Balancing {
    pub api_vip: Option<Ipv4Addr>,
    pub ingress_vip: Option<Ipv4Addr>,
    pub by: Balancer,
}

/// Who holds the addresses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Balancer {
    #[default]
    Muster,
    KubeVip,
    /// OpenShift itself, on its platform `baremetal`.
    Cluster,
    External,
}

const BALANCERS: &[(&str, Balancer)] = &[
    ("muster", Balancer::Muster),
    ("kube-vip", Balancer::KubeVip),
    ("cluster", Balancer::Cluster),
    ("external", Balancer::External),
];

pub fn read(table: &Table) -> Checked<Balancing> {
    let api_vip = table.optional("api_vip", Value::address);
    let ingress_vip = table.placed("ingress_vip", Value::address);
    let by = table.placed("load_balancer", |name| name.choice(BALANCERS));
    let (api_vip, ingress_vip, by) = (api_vip?, ingress_vip?, by?);
    match (by, ingress_vip) {
        (Some((Balancer::KubeVip, key)), _) if api_vip.is_none() => {
            Err(key.refuse("kube-vip needs an address to hold", "add `api_vip`"))
        }
        (Some((Balancer::KubeVip, key)), Some((_, ingress))) => Err(ingress.clash(
            key,
            "chosen here",
            "muster has kube-vip hold only the API's address",
            "remove `ingress_vip`, or choose another `load_balancer`",
        )),
        _ => Ok(Balancing {
            api_vip,
            ingress_vip: ingress_vip.map(|(address, _)| address),
            by: by.map(|(by, _)| by).unwrap_or_default(),
        }),
    }
}

/// `method` is OpenShift's, and `None` for kubeadm.
pub fn fit(given: Balancing, method: Option<Method>, cluster: Value, table: &Table) -> Checked<Balancing> {
    let key = table.get("load_balancer");
    let by = if key.is_none() && method == Some(Method::InstallerProvisioned) { Balancer::Cluster } else { given.by };
    let possible: &[&str] = match method {
        None => &["muster", "kube-vip", "external"],
        Some(Method::UserProvisioned) => &["muster", "external"],
        Some(Method::Agent | Method::Hub) => &["muster", "cluster", "external"],
        Some(Method::InstallerProvisioned) => &["cluster"],
    };
    let refuse = |cause: &str, mend: &str| Err(key.unwrap_or(cluster).refuse_key(cause, mend));
    match by {
        _ if !BALANCERS.iter().any(|(word, it)| *it == by && possible.contains(word)) => refuse(
            &format!(
                "{} cannot have this `load_balancer`",
                method.map_or("kubeadm".to_owned(), |it| format!("the method \"{it}\""))
            ),
            &format!("use {}", super::spelling::alternatives(possible)),
        ),
        Balancer::Cluster if given.api_vip.zip(given.ingress_vip).is_none_or(|(api, ingress)| api == ingress) => {
            refuse("OpenShift holds two addresses", "give `api_vip` and an `ingress_vip` that differs from it")
        }
        // Its console and its login are behind the ingress.
        _ => Ok(Balancing { by, ingress_vip: given.ingress_vip.or(method.and(given.api_vip)), ..given }),
    }
}
