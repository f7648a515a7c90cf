//! The machines of `machines.d`, which `muster machine add` writes.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
};

use muster_core::{mac::MacAddr, name::MachineName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Machine, Server, file::File};

/// Its values are judged where those of any file are.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMachine {
    pub name: MachineName,
    pub mac: Vec<MacAddr>,
    /// Of the first card.
    pub ip: Option<Ipv4Addr>,
    /// Any other keys of `[machine.NAME]`.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub keys: toml::Table,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Card {
    pub mac: MacAddr,
    pub ip: Option<Ipv4Addr>,
}

impl NewMachine {
    pub fn to_toml(&self) -> String {
        let card = |(index, mac): (usize, &MacAddr)| Card { mac: *mac, ip: self.ip.filter(|_| index == 0) };
        declaration(&self.name, &Vec::from_iter(self.mac.iter().enumerate().map(card)), self.keys.clone())
    }
}

pub fn declaration(name: &MachineName, cards: &[Card], keys: toml::Table) -> String {
    let table = |card: &Card| {
        let ip = card.ip.map(|ip| ("ip".to_owned(), ip.to_string().into()));
        [("mac".to_owned(), card.mac.to_string().into())].into_iter().chain(ip).collect::<toml::Table>()
    };
    let cards = match cards {
        [only] => table(only),
        cards => toml::Table::from_iter([("nics".to_owned(), Vec::from_iter(cards.iter().map(table)).into())]),
    };
    format!("[machine.{name}]\n{}{}", table_lines(cards), table_lines(keys))
}

/// A line for each key.
pub fn table_lines(table: toml::Table) -> String {
    let line = |(key, value)| {
        // As an inline table, so that a key is quoted where it must be.
        let table = toml::Value::Table(toml::Table::from_iter([(key, value)])).to_string();
        format!("{}\n", table[1..table.len() - 1].trim())
    };
    table.into_iter().map(line).collect()
}

/// A change to `machines.d` that is not made yet.
#[derive(Debug, Clone)]
pub enum Edit {
    Add { path: PathBuf, text: String },
    Change { path: PathBuf, text: String },
    Remove(PathBuf),
}

impl Edit {
    pub(super) fn apply(self, files: &mut Vec<File>) {
        match self {
            Self::Add { path, text } => files.push(File::new(path, text, None)),
            Self::Change { path, text } => {
                files.retain(|file| file.path != path);
                files.push(File::new(path, text, None));
            }
            Self::Remove(path) => files.retain(|file| file.path != path),
        }
    }
}

pub(super) fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("machines.d")
}

impl Server {
    pub fn machines_d(&self) -> PathBuf {
        folder(&self.state_dir)
    }
}

impl Config {
    /// With the machines' images and clusters too, where those are new.
    pub fn with_machines(&self, machines: &[Arc<Machine>]) -> Self {
        let mut config = self.clone();
        for machine in machines {
            config.machines.insert(machine.name.clone(), machine.clone());
            config.machines_by_mac.extend(machine.nics.iter().map(|nic| (nic.mac, machine.clone())));
            if let Some(profile) = machine.profile.as_ref().filter(|_| machine.openshift().is_none()) {
                config.images.entry(profile.image.name.clone()).or_insert_with(|| profile.image.clone());
            }
            if let Some(cluster) = machine.membership.as_ref().map(|membership| &membership.cluster) {
                config.clusters.entry(cluster.name.clone()).or_insert_with(|| cluster.clone());
            }
        }
        config
    }

    pub fn without_machine(&self, name: &MachineName) -> Self {
        let mut config = self.clone();
        config.machines.remove(name);
        config.machines_by_mac.retain(|_, machine| machine.name != *name);
        config
    }
}
