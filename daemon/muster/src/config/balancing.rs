//! The keys of a cluster that put one address in front of several machines.

use std::net::Ipv4Addr;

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
    External,
}

const BALANCERS: &[(&str, Balancer)] =
    &[("muster", Balancer::Muster), ("kube-vip", Balancer::KubeVip), ("external", Balancer::External)];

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
