//! The DHCP server: sockets and the store round [`muster_core::dhcp`].

mod journal;
mod plan;
mod wire;

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use muster_core::{
    dhcp::{Arrival, ClientId, Decision, Plan, Reason, Request, Server},
    name::MachineName,
};
use tokio::{net::UdpSocket, sync::mpsc};
use tracing::debug;

use self::journal::Journal;
pub use self::plan::{Interface, interfaces, plan};
use crate::store::{Store, StoreError, leases};

/// Beyond this many decisions waiting for the disk, requests are dropped; their clients repeat them.
const MAX_WAITING: usize = 1024;

/// Room for any request that fits an ordinary Ethernet frame, and more.
const MAX_REQUEST_BYTES: usize = 4096;

/// One for all interfaces, since a relayed network can be reached through several.
#[derive(Clone)]
pub struct Dhcp {
    server: Arc<Mutex<Server>>,
    waiting: mpsc::Sender<Outcome>,
    outlet: Arc<Outlet>,
}

/// A decision, and what it takes to carry it out.
struct Outcome {
    decision: Decision,
    client: ClientId,
    machine: Option<MachineName>,
    /// Weak, so that a slow disk cannot keep the port of a closed listener taken.
    socket: std::sync::Weak<UdpSocket>,
}

struct Outlet {
    journal: Journal,
    netboots: mpsc::Sender<MachineName>,
}

impl Dhcp {
    /// Loads the stored leases. The task that stores new ones ends with the last clone.
    pub async fn open(store: Store, netboots: mpsc::Sender<MachineName>) -> Result<Self, StoreError> {
        let stored = store.run(|db| leases::restore(db, Timestamp::now())).await?;
        let (waiting, queue) = mpsc::channel(MAX_WAITING);
        let outlet = Arc::new(Outlet { journal: Journal::new(), netboots });
        tokio::spawn(commit(queue, store, outlet.clone()));
        Ok(Self { server: Arc::new(Mutex::new(Server::new(stored))), waiting, outlet })
    }

    pub fn set_plan(&self, plan: Plan) {
        self.server().set_plan(plan);
    }

    /// The machine that holds `address`, or else its MAC, or else the address itself.
    pub fn name_of(&self, address: Ipv4Addr) -> String {
        let server = self.server();
        match server.holder(address, Timestamp::now()) {
            Some(client) => server.machine(client).map_or_else(|| client.to_string(), MachineName::to_string),
            None => address.to_string(),
        }
    }

    pub async fn serve(self, socket: UdpSocket, interface: Interface) {
        let socket = Arc::new(socket);
        let mut buffer = vec![0; MAX_REQUEST_BYTES];
        loop {
            match wire::receive(&socket, &mut buffer).await {
                Ok(packet) => match Request::parse(packet.bytes) {
                    Ok(request) => self.answer(&request, interface.arrival(&packet), &socket),
                    Err(why) => debug!("dropped a DHCP packet on {}: {why}", interface.name()),
                },
                Err(error) => debug!("cannot receive DHCP on {}: {error}", interface.name()),
            }
        }
    }

    fn answer(&self, request: &Request, arrival: Arrival<'_>, socket: &Arc<UdpSocket>) {
        if let Some(uuid) = request.uuid() {
            debug!("{}: firmware with UUID {uuid} on {}", request.client, arrival.interface);
        }
        // The place is taken first: a decision, once made, must reach the store.
        let Ok(place) = self.waiting.try_reserve() else {
            self.outlet.journal.overloaded();
            return;
        };
        let mut server = self.server();
        let outcome = Outcome {
            decision: server.decide(request, arrival, Timestamp::now()),
            client: request.client.clone(),
            machine: server.machine(&request.client).cloned(),
            socket: Arc::downgrade(socket),
        };
        if outcome.decision.changes.is_empty() {
            drop(server);
            self.outlet.carry_out(outcome);
        } else {
            // Still under the lock, so that the store sees changes in the order they were made.
            place.send(outcome);
        }
    }

    fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// All that is decided during one commit goes into the next.
async fn commit(mut queue: mpsc::Receiver<Outcome>, store: Store, outlet: Arc<Outlet>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, MAX_WAITING).await > 0 {
        let changes: Vec<_> = batch.iter_mut().flat_map(|it| std::mem::take(&mut it.decision.changes)).collect();
        match store.run(move |db| changes.iter().try_for_each(|change| leases::apply(db, change))).await {
            Ok(()) => batch.drain(..).for_each(|outcome| outlet.carry_out(outcome)),
            Err(error) => {
                outlet.journal.not_stored(&error);
                batch.clear();
            }
        }
    }
}

impl Outlet {
    fn carry_out(&self, Outcome { decision, client, machine, socket }: Outcome) {
        if let (Some(reply), Some(socket)) = (&decision.reply, socket.upgrade())
            && let Err(error) = wire::send(&socket, reply)
        {
            self.journal.not_sent(reply.to, &error);
            return;
        }
        self.journal.decided(&client, machine.as_ref(), &decision.reason);
        if let (Reason::Leased(grant), Some(machine)) = (&decision.reason, machine)
            && grant.boot.as_ref().is_ok_and(|file| file.loader().is_some())
        {
            // Only an early sign of life: the request for the script follows in any case.
            let _ = self.netboots.try_send(machine);
        }
    }
}
