//! Whose power it is, and what is known of it now.

use std::{fmt, sync::Arc};

use muster_core::{name::MachineName, power::Situation};

use super::drivers::Target;
use crate::{
    app::App,
    config::{Bmc, BootMode, Machine},
    tracker::declared,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    Machine(MachineName),
    /// One of Ironic's that is not declared here.
    Node(Arc<Bmc>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Machine(MachineName),
    Node(String),
}

impl Subject {
    pub(super) fn key(&self) -> Key {
        match self {
            Self::Machine(name) => Key::Machine(name.clone()),
            Self::Node(bmc) => Key::Node(format!("{:?} {}", bmc.protocol, bmc.name.to_lowercase())),
        }
    }

    pub(super) fn machine(&self, app: &App) -> Option<Arc<Machine>> {
        match self {
            Self::Machine(name) => app.config().machines.get(name).cloned(),
            Self::Node(_) => None,
        }
    }

    pub(super) fn bmc(&self, app: &App) -> Option<Arc<Bmc>> {
        match self {
            Self::Machine(_) => self.machine(app)?.bmc.clone(),
            Self::Node(bmc) => Some(bmc.clone()),
        }
    }

    pub(super) fn target(&self, app: &App) -> Option<Target> {
        let (bmc, soft_off) = (self.bmc(app)?, app.config().pace.soft_off);
        let Some(machine) = self.machine(app) else {
            return Some(Target {
                bmc,
                machine: None,
                cards: Vec::new(),
                boot_mode: None,
                broadcasts: Vec::new(),
                soft_off,
            });
        };
        let record = app.tracker.record(&machine.name);
        let booted = BootMode::WORDS.iter().find(|(word, _)| record.facts.iter().any(|facts| facts.firmware == *word));
        let (addresses, layout) = (app.addresses(&machine), app.layout.borrow());
        let is_on = |network| {
            machine.nics.iter().any(|nic| nic.network.as_ref() == Some(network))
                || addresses.iter().any(|address| layout.network_of(*address) == Some(network))
        };
        let is_placed = layout.subnets.keys().any(is_on);
        let subnets = layout.subnets.iter().filter(|(network, _)| !is_placed || is_on(network));
        Some(Target {
            bmc,
            machine: Some(machine.name.clone()),
            cards: machine.nics.iter().map(|nic| nic.mac).collect(),
            boot_mode: booted.map(|(_, mode)| *mode),
            broadcasts: subnets.map(|(_, subnet)| subnet.broadcast()).collect(),
            soft_off,
        })
    }

    pub(super) fn situation(&self, app: &App) -> Situation {
        let leased = app.power.claims.borrow().get(&self.key()).map(|claim| claim.wanted);
        let Some(machine) = self.machine(app) else {
            return Situation { wanted: leased, ..Situation::default() };
        };
        let record = app.tracker.record(&machine.name);
        Situation {
            wanted: machine.power.or(leased),
            is_in_install: record.is_in_install(&declared(&machine)),
            held_off: record.power.held_off,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine(name) => name.fmt(out),
            Self::Node(bmc) => write!(out, "Ironic's node {}", bmc.name),
        }
    }
}
