//! OpenShift and OKD: one lifecycle, with a small part for each method.
//!
//! `orders` checks and makes all that can be, and stores an [`Installation`] together with the machines' orders. From
//! then on the `conductor` reads what is next from that record and from the cluster, so a restart loses nothing.

mod agent;
mod bmc_access;
mod bootstrap;
mod conductor;
mod day_two;
mod error;
mod files;
mod finish;
mod hub;
mod install_config;
mod installer;
mod join;
mod objects;
mod orders;
mod plan;
mod preflight;
mod provisioner;
mod report;
mod user_provisioned;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

pub use conductor::look_after;
pub use error::Error;
pub use join::join;
use muster_core::{cluster::Installation, name::ClusterName};
pub use orders::{Options, create, destroy, rebuild};
pub use plan::obstacles;
pub use report::{OperatorView, operators};
use tokio::sync::{Notify, OwnedMutexGuard};

use crate::{
    app::App,
    config::{Cluster, Machine, Openshift},
    tracker::Batch,
};

/// What the daemon holds of these clusters, beside their records.
#[derive(Default)]
pub struct Desks(Mutex<HashMap<ClusterName, Arc<Desk>>>);

#[derive(Default)]
struct Desk {
    /// Held through an operator's order, and through each of the conductor's steps.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Has the conductor drop its step, which it can at any point.
    interruption: Notify,
    awaited: Mutex<Option<String>>,
}

impl Desks {
    fn of(&self, cluster: &ClusterName) -> Arc<Desk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(cluster.clone()).or_default().clone()
    }

    /// What the conductor last found the cluster waiting for.
    pub fn awaited(&self, cluster: &ClusterName) -> Option<String> {
        self.of(cluster).awaited.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Desk {
    async fn take_over(&self) -> OwnedMutexGuard<()> {
        // In this order, so that the conductor's next step queues behind.
        let (turn, ()) =
            tokio::join!(biased; self.turn.clone().lock_owned(), async { self.interruption.notify_waiters() });
        self.tell(None);
        turn
    }

    /// Whether it is news.
    fn tell(&self, awaited: Option<String>) -> bool {
        let mut told = self.awaited.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut *told, awaited.clone()) != awaited
    }
}

/// One cluster, as it is declared now.
#[derive(Clone, Copy)]
struct Site<'a> {
    app: &'a App,
    cluster: &'a Cluster,
    settings: &'a Openshift,
}

impl<'a> Site<'a> {
    fn of(app: &'a App, cluster: &'a Cluster) -> Option<Self> {
        Some(Self { app, cluster, settings: cluster.openshift.as_ref()? })
    }

    fn installation(self) -> Option<Installation> {
        self.app.tracker.cluster(&self.cluster.name).installation.clone().filter(|_| self.cluster.is_own())
    }

    /// Its members and its bootstrap machine.
    fn machines(self) -> Vec<Arc<Machine>> {
        let is_its =
            |machine: &&Arc<Machine>| machine.openshift().is_some_and(|(its, _)| its.name == self.cluster.name);
        self.app.config().machines.values().filter(is_its).cloned().collect()
    }

    fn founders(self, installation: &Installation) -> Vec<Arc<Machine>> {
        self.machines().into_iter().filter(|machine| installation.founders.contains(&machine.name)).collect()
    }

    fn editing(self, edit: impl FnOnce(&mut Installation) + Send + 'static) -> Batch {
        Batch::editing(&self.cluster.name, |record| record.installation.iter_mut().next().map_or((), edit))
    }

    async fn store(self, batch: Batch) -> Result<(), Error> {
        Ok(self.app.tracker.apply_together(batch).await.map(drop)?)
    }
}

/// How far a step has come.
enum Progress {
    Done,
    Awaits(String),
    /// Its installer has given up, which need not be the end of the cluster.
    Failed(String),
}
