//! Lets a HostLease own a machine's power. A machine has one owner, and its configuration comes first.

use std::collections::hash_map::Entry;

use jiff::Timestamp;
use muster_core::{
    name::MachineName,
    power::{Condition, PowerState},
};
use tokio::sync::watch;

use super::{Power, Status, Subject};
use crate::app::App;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Claim {
    pub subject: Subject,
    pub holder: String,
    pub wanted: PowerState,
    pub since: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Contested {
    #[error("muster's configuration sets the `power` of {0}; remove it there, to leave it to this lease")]
    ByConfiguration(MachineName),
    #[error("{0} owns this host's power already")]
    ByLease(String),
    #[error("muster knows no machine {0} with a `bmc`")]
    NoBmc(MachineName),
}

/// The power is kept as wanted until this is dropped, and is then left as it is.
pub struct Lease {
    app: App,
    subject: Subject,
    since: Timestamp,
    status: watch::Receiver<Status>,
    told: Option<Condition>,
}

/// `holder` names the lease in messages.
pub fn lease(app: &App, subject: Subject, holder: String, wanted: PowerState) -> Result<Lease, Contested> {
    check_is_free(app, &subject)?;
    let (since, mut other) = (Timestamp::now(), None);
    app.power.claims.send_if_modified(|claims| {
        match claims.entry(subject.key()) {
            Entry::Occupied(claim) => other = Some(claim.get().holder.clone()),
            Entry::Vacant(free) => _ = free.insert(Claim { subject: subject.clone(), holder, wanted, since }),
        }
        other.is_none()
    });
    other.map_or(Ok(()), |other| Err(Contested::ByLease(other)))?;
    let status = app.power.switch(&subject).status.subscribe();
    Ok(Lease { app: app.clone(), subject, since, status, told: None })
}

fn check_is_free(app: &App, subject: &Subject) -> Result<(), Contested> {
    match (subject, subject.machine(app)) {
        (Subject::Machine(name), Some(machine)) if machine.power.is_some() => {
            Err(Contested::ByConfiguration(name.clone()))
        }
        (Subject::Machine(name), _) if subject.bmc(app).is_none() => Err(Contested::NoBmc(name.clone())),
        _ => Ok(()),
    }
}

impl Lease {
    /// Each new condition, from the first look after the lease began. An error ends the lease: a reload has
    /// taken the machine away. It can be dropped at any point.
    pub async fn next(&mut self) -> Result<Condition, Contested> {
        let mut reloads = self.app.config_changes();
        loop {
            check_is_free(&self.app, &self.subject)?;
            let Status { asked, condition, .. } = self.status.borrow_and_update().clone();
            if let Some(new) = condition.filter(|new| asked >= Some(self.since) && self.told.as_ref() != Some(new)) {
                return Ok(self.told.insert(new).clone());
            }
            tokio::select! {
                Ok(()) = self.status.changed() => {}
                _ = reloads.changed() => {}
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.app.power.claims.send_modify(|claims| drop(claims.remove(&self.subject.key())));
    }
}

impl Power {
    /// Which lease wants what of the machine.
    pub fn claim(&self, machine: &MachineName) -> Option<(String, PowerState)> {
        let claims = self.claims.borrow();
        claims.get(&Subject::Machine(machine.clone()).key()).map(|claim| (claim.holder.clone(), claim.wanted))
    }
}
