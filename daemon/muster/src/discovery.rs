//! The machines that were seen and are not declared, in memory and in the store.

use std::{net::Ipv4Addr, sync::Arc};

use jiff::Timestamp;
use muster_core::{
    discovery::{Discovered, Discoveries},
    lifecycle::{Clock, Report, Stage, State},
    mac::MacAddr,
};
use rusqlite::Connection;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tracing::{field::display, info, warn};

use crate::{
    journal::MessageId,
    random,
    store::{
        Store, StoreError, discovered,
        state_changes::{self, StateChange},
    },
    tracker::ApplyError,
};

pub struct Discovery {
    store: Store,
    machines: Arc<Mutex<Discoveries>>,
    changes: watch::Sender<()>,
}

impl Discovery {
    pub async fn load(store: Store) -> Result<Self, StoreError> {
        let machines = Discoveries::new(store.run(discovered::load_all).await?);
        Ok(Self { store, machines: Arc::new(Mutex::new(machines)), changes: watch::Sender::default() })
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub async fn list(&self) -> Vec<Discovered> {
        self.machines.lock().await.reported().cloned().collect()
    }

    /// `who` is the MAC of any of its cards, which is also what its name reads as.
    pub async fn find(&self, who: &str) -> Option<Discovered> {
        self.machines.lock().await.find(who.parse().ok()?).cloned()
    }

    pub async fn accepts_token(&self, card: MacAddr, token: &str) -> bool {
        self.machines.lock().await.with_token(card, token).is_some()
    }

    /// The machine that netboots from `card`, known or new.
    pub async fn admit(&self, card: MacAddr, address: Ipv4Addr) -> Result<Discovered, StoreError> {
        let mut machines = self.machines.clone().lock_owned().await;
        if let Some(known) = machines.booting(card) {
            return Ok(known.clone());
        }
        let new =
            Discovered { card, token: random::token(), since: Timestamp::now(), address, boot: None, facts: None };
        let dropped = machines.admit(new.clone());
        self.commit(machines, move |db| {
            dropped.map_or(Ok(()), |card| discovered::remove(db, card))?;
            discovered::save(db, &new).map(|()| new)
        })
        .await
    }

    /// Events are not kept, and a mere sign of life is not stored.
    pub async fn report(&self, card: MacAddr, token: &str, report: &Report) -> Result<(), ApplyError> {
        let mut machines = self.machines.clone().lock_owned().await;
        let machine = machines.with_token(card, token).ok_or(ApplyError::StaleToken)?;
        let (now, was_shown) = (Timestamp::now(), machine.facts.is_some());
        if machine.hear(report, now)? {
            let machine = machine.clone();
            let change = (!was_shown && machine.facts.is_some()).then(|| StateChange {
                time: now,
                machine: machine.name(),
                state: State::Discovered,
                previous: None,
                status: machine.status(Clock { now, listening_since: now }),
            });
            self.commit(machines, move |db| {
                change.iter().try_for_each(|change| state_changes::append(db, change))?;
                discovered::save(db, &machine)
            })
            .await?;
        }
        let (mac, ip) = (display(card), display(report.peer));
        if report.stage == Stage::SshReady {
            let (stage, id) = ("discovered", MessageId::Discovered);
            info!(mac, ip, stage, %id, "discovered at {}; `muster machine add NAME --mac {card}` adopts it", report.peer);
        } else if report.stage == Stage::Failed {
            warn!(mac, ip, stage = "failed", "undeclared, at {}: {}", report.peer, report.summary());
        }
        Ok(())
    }

    /// Its ramdisk, if that is up, is refused from now on and so restarts the machine.
    pub async fn forget(&self, card: MacAddr) -> Result<(), StoreError> {
        let mut machines = self.machines.clone().lock_owned().await;
        machines.forget(card);
        self.commit(machines, move |db| discovered::remove(db, card)).await
    }

    /// The lock is held until the job is queued, so the store sees changes in their order. That
    /// happens in a task of its own, since a caller that hangs up must not lose a removal.
    async fn commit<T: Send + 'static>(
        &self,
        machines: OwnedMutexGuard<Discoveries>,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (store, changes) = (self.store.clone(), self.changes.clone());
        let task = tokio::spawn(async move {
            let committed = store.submit(job).await;
            drop(machines);
            committed.await.inspect(|_| changes.send_replace(()))
        });
        task.await.unwrap_or(Err(StoreError::Dropped))
    }
}
