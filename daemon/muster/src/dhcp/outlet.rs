//! Carrying a decision out: the store first, then the reply, then all who want to know.

use std::sync::{Arc, Weak};

use muster_core::{
    dhcp::{Asker, Change, ClientId, Decision, NoBoot, Reason},
    lifecycle::Input,
    trail::Step,
};
use tokio::{
    net::UdpSocket,
    sync::{Semaphore, mpsc},
};

use super::{KEPT_FOR_MACHINES, MAX_WAITING, journal, wire};
use crate::{
    address_book::AddressBook,
    config::{LiveConfig, Machine},
    metrics::COUNTERS,
    net::Throttle,
    store::{Store, leases},
    tracker::Tracker,
    witness::Witness,
};

/// Probes, delayed offers and notes to the lifecycle that can be under way at once.
const MAX_ERRANDS: usize = 5120;
/// In a minute. Only declared machines count.
const MAX_DISK_BOOTS: usize = 20_000;

pub struct Surroundings {
    pub config: LiveConfig,
    pub store: Store,
    pub tracker: Tracker,
    pub book: AddressBook,
    pub witness: Witness,
}

/// A decision, and what it takes to carry it out.
pub(super) struct Outcome {
    pub decision: Decision,
    pub client: ClientId,
    pub asker: Asker,
    pub machine: Option<Arc<Machine>>,
    /// Weak, so that a slow disk cannot keep the port of a closed listener taken.
    pub socket: Weak<UdpSocket>,
}

/// For the store, and what follows once it is there.
pub(super) struct Waiting {
    pub changes: Vec<Change>,
    pub outcome: Option<Outcome>,
}

pub(super) struct Outlet {
    pub around: Surroundings,
    errands: Arc<Semaphore>,
    /// Firmware without a boot file asks many times over, and that is one boot.
    disk_boots: Throttle,
}

impl Outlet {
    pub fn new(around: Surroundings) -> Self {
        let disk_boots = Throttle::new(MAX_DISK_BOOTS, 1);
        Self { around, errands: Arc::new(Semaphore::new(MAX_ERRANDS)), disk_boots }
    }

    pub fn machine(&self, client: &ClientId) -> Option<Arc<Machine>> {
        self.around.config.get().machines_by_mac.get(&client.mac()?).cloned()
    }

    /// Runs `errand` aside. In a flood it is dropped, like a lost packet.
    pub fn spawn(&self, is_for_machine: bool, errand: impl Future<Output = ()> + Send + 'static) {
        if (is_for_machine || self.errands.available_permits() > KEPT_FOR_MACHINES)
            && let Ok(place) = self.errands.clone().try_acquire_owned()
        {
            tokio::spawn(async move {
                errand.await;
                drop(place);
            });
        }
    }

    /// All that is decided during one commit goes into the next.
    pub async fn commit(self: Arc<Self>, mut queue: mpsc::Receiver<Waiting>) {
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, MAX_WAITING).await > 0 {
            let changes: Vec<_> = batch.iter_mut().flat_map(|it| std::mem::take(&mut it.changes)).collect();
            let stored = self
                .around
                .store
                .run_first(move |db| changes.iter().try_for_each(|change| leases::apply(db, change)).map(|()| changes));
            match stored.await {
                Ok(changes) => {
                    changes.iter().for_each(|change| self.around.book.apply(change));
                    batch.drain(..).filter_map(|it| it.outcome).for_each(|outcome| self.carry_out(outcome));
                }
                Err(error) => {
                    journal::not_stored(&error);
                    batch
                        .drain(..)
                        .filter_map(|it| it.outcome)
                        .for_each(|_| COUNTERS.dhcp_decisions.count("not-stored"));
                }
            }
        }
    }

    pub fn carry_out(self: &Arc<Self>, mut outcome: Outcome) {
        let delay = std::mem::take(&mut outcome.decision.delay);
        if !delay.is_zero() {
            let outlet = self.clone();
            return self.spawn(outcome.machine.is_some(), async move {
                tokio::time::sleep(delay).await;
                outlet.carry_out(outcome);
            });
        }
        let Outcome { decision: Decision { reply, reason, .. }, client, asker, machine, socket } = outcome;
        // Before the reply, since the client may act on it at once.
        if let Reason::Took { address, .. } | Reason::Proxied { asked_at: Some(address), .. } = reason {
            self.around.book.sighted(&client, machine.is_some(), address);
        }
        self.tell(&client, asker, &reason);
        if let (Some(reply), Some(socket)) = (&reply, socket.upgrade())
            && let Err(error) = wire::send(&socket, reply)
        {
            journal::not_sent(&client, reply.to, &error);
        }
        if let Some(machine) = machine {
            self.tell_lifecycle(machine, &reason);
        }
    }

    pub fn tell(&self, client: &ClientId, asker: Asker, reason: &Reason) {
        journal::decided(client, self.machine(client).is_some(), reason);
        if !matches!(reason, Reason::Probing(_)) {
            COUNTERS.dhcp_decisions.count(reason.name());
            self.around.witness.note(client, Step::Dhcp { asker, reason: reason.clone() });
        }
    }

    fn tell_lifecycle(&self, machine: Arc<Machine>, reason: &Reason) {
        let input = match (reason, reason.boot()) {
            (Reason::Leased(_) | Reason::Proxied { .. }, Some(Ok(boot))) if boot.file.loader().is_some() => {
                Input::FirmwareBoot
            }
            // The silence says what its script would have said.
            (_, Some(Err(NoBoot::BootsDisk))) if self.disk_boots.admits(&machine.name) => Input::SentToDisk,
            _ => return,
        };
        let tracker = self.around.tracker.clone();
        // Only a sighting is lost if this fails.
        self.spawn(true, async move { drop(tracker.apply(&machine, input).await) });
    }
}
