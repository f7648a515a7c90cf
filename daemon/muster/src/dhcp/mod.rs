//! The DHCP server and proxy: sockets and the store round [`muster_core::dhcp`].

mod clock;
mod journal;
mod listen;
mod outlet;
mod plan;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use jiff::Timestamp;
use muster_core::{
    dhcp::{Arrival, Change, ClientId, Lease, Plan, Reason, Request, Server, Usage},
    firmware::Loader,
    lifecycle::Netboot,
    name::NetworkName,
};
use tokio::{net::UdpSocket, sync::mpsc};

use self::{
    clock::Reading,
    outlet::{Outcome, Outlet, Waiting},
};
pub use self::{
    outlet::Surroundings,
    plan::{Interface, interfaces, plan},
};
use crate::{metrics::COUNTERS, net::lanes, tracker::declared};

/// Beyond this many decisions waiting for the disk, requests are dropped; their clients repeat them.
const MAX_WAITING: usize = 2048;
/// Of those places, and of the errands, so many are not for undeclared clients.
const KEPT_FOR_MACHINES: usize = 1024;

/// One for all interfaces, since a relayed network can be reached through several.
#[derive(Clone)]
pub struct Dhcp {
    server: Arc<Mutex<Server>>,
    /// Locked only under `server`.
    last_reading: Arc<Mutex<Reading>>,
    waiting: mpsc::Sender<Waiting>,
    outlet: Arc<Outlet>,
}

impl Dhcp {
    /// The task that stores new leases ends with the last clone.
    pub fn new(stored: Vec<Lease>, surroundings: Surroundings) -> Self {
        let (waiting, queue) = mpsc::channel(MAX_WAITING);
        let outlet = Arc::new(Outlet::new(surroundings));
        lanes::DHCP.spawn(outlet.clone().commit(queue));
        let last_reading = Arc::new(Mutex::new(Reading::take()));
        Self { server: Arc::new(Mutex::new(Server::new(stored))), last_reading, waiting, outlet }
    }

    pub fn set_plan(&self, plan: Plan) {
        self.server().set_plan(plan);
    }

    /// For leases of another server, once they are stored.
    pub fn carry_over(&self, leases: Vec<Lease>) {
        let mut server = self.server();
        for lease in leases {
            self.outlet.around.book.apply(&Change::Put(lease.clone()));
            server.carry_over(lease);
        }
    }

    pub fn usage(&self) -> Vec<(NetworkName, Usage)> {
        self.server().usage(Timestamp::now())
    }

    pub fn loader_fetched(&self, client: &ClientId, loader: Loader) {
        self.server().loader_fetched(client, loader, Timestamp::now());
    }

    pub fn loader_spoke(&self, client: &ClientId) {
        self.server().loader_spoke(client);
    }

    pub fn loader_started(&self, client: &ClientId) {
        self.server().loader_started(client);
    }

    /// The loader that the client was last sent to, or the shim that it has fetched since.
    pub fn last_loader(&self, client: &ClientId) -> Option<Loader> {
        self.server().last_loader(client)
    }

    /// Decides, and sees to what follows.
    fn answer(&self, request: &Request, arrival: Arrival<'_>, socket: Weak<UdpSocket>) -> Option<Reason> {
        let machine = self.outlet.machine(&request.client);
        let may_wait = machine.is_some() || self.waiting.capacity() > KEPT_FOR_MACHINES;
        // The place is taken first: a decision, once made, must reach the store.
        let Some(place) = self.waiting.try_reserve().ok().filter(|_| may_wait) else {
            journal::overloaded();
            COUNTERS.dhcp_decisions.count("overloaded");
            return None;
        };
        let netboot = machine.as_ref().map_or(Netboot::Disk, |machine| {
            self.outlet.around.tracker.record(&machine.name).netboot(&declared(machine), Timestamp::now())
        });
        let mut server = self.server();
        let now = self.now(&mut server)?;
        let mut decision = server.decide(request, arrival, netboot, now);
        let (reason, changes) = (decision.reason.clone(), std::mem::take(&mut decision.changes));
        let outcome = Outcome { decision, client: request.client.clone(), asker: request.asker(), machine, socket };
        if changes.is_empty() {
            drop(server);
            self.outlet.carry_out(outcome);
        } else {
            // Still under the lock, so that the store sees changes in the order they were made.
            place.send(Waiting { changes, outcome: Some(outcome) });
        }
        Some(reason)
    }

    fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
