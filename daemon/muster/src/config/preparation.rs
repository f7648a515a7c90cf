//! The options of the built-in step `prepare-node`.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use url::Url;

use super::{
    problem::Checked,
    system::{gpg_key, web_url},
    table::Table,
    value::Value,
};

pub const NAME: &str = "prepare-node";
pub const KEYS: &[&str] = &[
    "builtin",
    "package_mirror",
    "package_key",
    "containerd_mirror",
    "containerd_key",
    "firewall",
    "ports",
    "selinux",
    "swap",
    "cgroup_driver",
];

#[derive(Debug, Default)]
pub struct Preparation {
    pub packages: Origin,
    /// Only for a dnf system whose repositories lack it.
    pub containerd: Origin,
    pub firewall: Firewall,
    pub ports: Vec<Ports>,
    pub keeps_selinux: bool,
    pub keeps_swap: bool,
    /// `None`: as the cluster's kubelets have it.
    pub cgroup_driver: Option<CgroupDriver>,
}

/// Where packages come from.
#[derive(Debug, Default)]
pub struct Origin {
    /// `None`: from their makers.
    pub mirror: Option<Url>,
    /// Armoured. `None`: the one that lies beside the packages.
    pub key: Option<Arc<str>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Firewall {
    #[default]
    Open,
    Off,
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ports {
    Tcp(RangeInclusive<u16>),
    Udp(RangeInclusive<u16>),
}

/// As firewalld writes them.
impl fmt::Display for Ports {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (range, protocol) = match self {
            Self::Tcp(range) => (range, "tcp"),
            Self::Udp(range) => (range, "udp"),
        };
        match (range.start(), range.end()) {
            (first, last) if first == last => write!(out, "{first}/{protocol}"),
            (first, last) => write!(out, "{first}-{last}/{protocol}"),
        }
    }
}

pub fn read(table: &Table) -> Checked<Preparation> {
    let builtin = table.optional("builtin", |name| name.choice(&[(NAME, ())]));
    let packages = origin(table, "package_mirror", "package_key");
    let containerd = origin(table, "containerd_mirror", "containerd_key");
    let firewall = table.optional("firewall", |it| {
        it.choice(&[("open", Firewall::Open), ("off", Firewall::Off), ("keep", Firewall::Keep)])
    });
    let ports = table.optional("ports", |list| list.distinct_list(ports, Ports::to_string));
    let keeps_selinux = table.optional("selinux", |it| it.choice(&[("permissive", false), ("keep", true)]));
    let keeps_swap = table.optional("swap", |it| it.choice(&[("off", false), ("keep", true)]));
    let cgroup_driver = table.optional("cgroup_driver", |it| {
        it.choice(&[("systemd", CgroupDriver::Systemd), ("cgroupfs", CgroupDriver::Cgroupfs)])
    });
    builtin?;
    Ok(Preparation {
        packages: packages?,
        containerd: containerd?,
        firewall: firewall?.unwrap_or_default(),
        ports: ports?.unwrap_or_default(),
        keeps_selinux: keeps_selinux?.unwrap_or_default(),
        keeps_swap: keeps_swap?.unwrap_or_default(),
        cgroup_driver: cgroup_driver?,
    })
}

fn origin(table: &Table, mirror_key: &str, key_key: &str) -> Checked<Origin> {
    let (mirror, key) = (table.placed(mirror_key, web_url), table.optional(key_key, gpg_key));
    let (mirror, key) = (mirror?, key?);
    let give_key = format!("give the file of the packages' public key as `{key_key}`");
    match &mirror {
        Some((url, value)) if url.query().is_some() => Err(value.refuse("apt and dnf take no `?` here", "remove it")),
        Some((url, value)) if key.is_none() && url.scheme() == "http" => {
            Err(value.refuse("a key that is fetched without HTTPS proves nothing", give_key))
        }
        Some((url, value)) if key.is_none() && (!url.username().is_empty() || url.password().is_some()) => {
            Err(value.refuse("fetching the key would show this login in the machine's process list", give_key))
        }
        _ => Ok(Origin { mirror: mirror.map(|(url, _)| url), key }),
    }
}

fn ports(value: Value) -> Checked<Ports> {
    let text = value.text()?;
    let read = || {
        let (numbers, protocol) = text.split_once('/')?;
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        let range = Some(first.parse().ok()?..=last.parse().ok()?).filter(|it| !it.is_empty() && !it.contains(&0))?;
        match protocol {
            "tcp" => Some(Ports::Tcp(range)),
            "udp" => Some(Ports::Udp(range)),
            _ => None,
        }
    };
    read().ok_or_else(|| value.refuse(format!("{text:?} is not a port"), "write \"179/tcp\" or \"8000-8010/udp\""))
}
