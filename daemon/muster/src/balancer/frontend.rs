//! One listener at work: its port, its probes and its connections.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use muster_core::balancer::{Backend, Change, Front, Listener, Outcome, Pool};
use nix::sys::resource::{Resource, getrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::sleep,
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tracing::{error, info, warn};

use super::{
    BackendStatus, ConnectionCounts, ListenerStatus, probe,
    relay::{cut, relay},
    trouble::{RETRY_AFTER, Trouble},
};
use crate::{
    journal::MessageId,
    net::{Seats, sockets},
};

/// For each listener.
const CONNECTIONS: usize = 8192;
const CONNECTIONS_PER_CLIENT: usize = 1024;
/// Backends that one connection tries.
const TRIES: usize = 8;

/// What all listeners share.
#[derive(Clone)]
pub struct Means {
    probes: reqwest::Client,
    room: Arc<Semaphore>,
    /// A part of `room`, so that a flood of the ingress cannot cut the nodes off from the API.
    ingress_room: Arc<Semaphore>,
}

impl Means {
    pub fn new() -> anyhow::Result<Self> {
        // A connection takes two descriptors, and half of them all are left to the rest of the daemon.
        let room = usize::try_from(getrlimit(Resource::RLIMIT_NOFILE)?.0 / 4)?.min(Semaphore::MAX_PERMITS);
        let [room, ingress_room] = [room, room / 4 * 3].map(|permits| Arc::new(Semaphore::new(permits)));
        Ok(Self { probes: probe::client()?, room, ingress_room })
    }

    fn admit(&self, front: Front) -> Option<Vec<OwnedSemaphorePermit>> {
        let rooms = [&self.room].into_iter().chain((front == Front::Ingress).then_some(&self.ingress_room));
        rooms.map(|room| room.clone().try_acquire_owned().ok()).collect()
    }
}

pub struct Frontend {
    shared: Arc<Shared>,
    probes: HashMap<Backend, AbortOnDropHandle<()>>,
    /// How the last attempt to open the port went, and when.
    opening: Option<(Result<(), Trouble>, Instant)>,
}

pub(super) struct Shared {
    state: Mutex<State>,
    means: Means,
    /// The one that accepts, and one for each connection.
    tasks: TaskTracker,
    closing: CancellationToken,
}

struct State {
    listener: Listener,
    pool: Pool,
    standing: Result<(), Trouble>,
    counts: ConnectionCounts,
}

impl Frontend {
    /// It has no backends before [`Self::follow`], and no port before [`Self::open`].
    pub fn new(listener: &Listener, means: &Means) -> Self {
        let state = Mutex::new(State {
            listener: Listener { backends: Vec::new(), ..listener.clone() },
            pool: Pool::new(listener.service.is_sticky),
            standing: Err(Trouble::Starting),
            counts: ConnectionCounts::default(),
        });
        let shared =
            Shared { state, means: means.clone(), tasks: TaskTracker::new(), closing: CancellationToken::new() };
        Self { shared: Arc::new(shared), probes: HashMap::new(), opening: None }
    }

    /// Connections to a backend that leaves are left to finish.
    pub fn follow(&mut self, listener: Listener) {
        let mut state = self.shared.state();
        if state.listener == listener {
            return;
        }
        let changes = state.pool.replace(&listener.backends);
        state.listener = listener;
        state.tell_of(&changes);
        let mut old = std::mem::take(&mut self.probes);
        for backend in &state.listener.backends {
            let Some(address) = backend.address else { continue };
            let watch = || AbortOnDropHandle::new(tokio::spawn(self.shared.clone().watch(backend.clone(), address)));
            self.probes.insert(backend.clone(), old.remove(backend).unwrap_or_else(watch));
        }
    }

    /// Does nothing if the port is open, or has only just failed to.
    pub fn open(&mut self) -> Result<(), Trouble> {
        if let Some((result, _)) =
            self.opening.as_ref().filter(|(result, at)| result.is_ok() || at.elapsed() < RETRY_AFTER)
        {
            return result.clone();
        }
        let address = self.shared.state().listener.address;
        let result = sockets::vip(address).map_err(|error| Trouble::of_listening(&error)).map(|socket| {
            let accept = self.shared.clone().accept(socket);
            self.shared.tasks.spawn(self.shared.closing.clone().run_until_cancelled_owned(accept));
        });
        self.opening = Some((result.clone(), Instant::now()));
        result
    }

    /// Returns once the port is free and every connection is cut.
    pub async fn close(self) {
        self.shared.closing.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }

    pub(super) fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }
}

impl Shared {
    pub fn status(&self) -> ListenerStatus {
        let state = self.state();
        let backends = state.pool.backends().iter().map(|(backend, health)| BackendStatus {
            machine: backend.machine.clone(),
            address: backend.address,
            is_up: health.is_up(),
            reason: health.reason().map(str::to_owned),
        });
        ListenerStatus {
            cluster: state.listener.cluster.clone(),
            service: state.listener.service.name.to_owned(),
            address: state.listener.address,
            is_held: state.standing.is_ok(),
            trouble: state.standing.as_ref().err().map(ToString::to_string),
            backends: backends.collect(),
            connections: state.counts,
        }
    }

    pub fn problem(&self) -> Option<String> {
        let state = self.state();
        let trouble = state.standing.as_ref().err().filter(|trouble| **trouble != Trouble::Starting)?;
        Some(format!("cannot balance {}: {trouble}", state.name()))
    }

    pub fn set_standing(&self, standing: Result<(), Trouble>) {
        let mut state = self.state();
        if state.standing != standing {
            let (cluster, name) = (&state.listener.cluster, state.name());
            match &standing {
                Ok(()) => info!(%cluster, id = %MessageId::Balancing, "balancing {name}"),
                Err(trouble) => error!(%cluster, id = %MessageId::NotBalancing, "cannot balance {name}: {trouble}"),
            }
            state.standing = standing;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, backend: &Backend, outcome: Outcome) {
        let mut state = self.state();
        let change = state.pool.record(backend, outcome);
        state.tell_of(change.as_slice());
    }

    async fn watch(self: Arc<Self>, backend: Backend, address: Ipv4Addr) {
        let service = self.state().listener.service;
        loop {
            let outcome = probe::run(&self.means.probes, service.probe, SocketAddrV4::new(address, service.port)).await;
            self.record(&backend, outcome);
            let pause = self.state().pool.pause();
            sleep(pause).await;
        }
    }

    async fn accept(self: Arc<Self>, socket: TcpListener) {
        let seats = Seats::new(CONNECTIONS, CONNECTIONS_PER_CLIENT);
        loop {
            let (mut stream, client) = match socket.accept().await {
                Ok((stream, SocketAddr::V4(client))) => (stream, *client.ip()),
                Ok(_) => continue,
                Err(error) => {
                    warn!(topic = "", "the load balancer cannot accept a connection: {error}");
                    // Out of descriptors, most likely; trying again at once would spin.
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            let mut state = self.state();
            if !state.listener.admits(client) {
                state.counts.not_admitted += 1;
                continue;
            }
            let Some(place) = seats.take(client).zip(self.means.admit(state.listener.service.front)) else {
                state.counts.over_limit += 1;
                let (cluster, name) = (&state.listener.cluster, state.name());
                warn!(%cluster, topic = name, "{name} has too many connections, and closes one from {client}");
                continue;
            };
            state.counts.open += 1;
            let shared = self.clone();
            self.tasks.spawn(async move {
                if shared.closing.run_until_cancelled(shared.forward(&mut stream, client)).await.is_none() {
                    cut(&stream);
                }
                shared.state().counts.open -= 1;
                drop(place);
            });
        }
    }

    async fn forward(&self, stream: &mut TcpStream, client: Ipv4Addr) {
        let (candidates, port) = {
            let mut state = self.state();
            (state.pool.candidates(client), state.listener.service.port)
        };
        for backend in candidates.into_iter().take(TRIES).collect::<Vec<_>>() {
            let Some(address) = backend.address else { continue };
            match probe::connect(SocketAddrV4::new(address, port)).await {
                Ok(mut onward) => {
                    self.state().counts.forwarded += 1;
                    if relay(stream, &mut onward).await.is_err() {
                        cut(stream);
                        cut(&onward);
                    }
                    return;
                }
                Err(outcome) => self.record(&backend, outcome),
            }
        }
        self.state().counts.no_backend += 1;
    }
}

impl State {
    fn name(&self) -> String {
        let Listener { cluster, service, address, .. } = &self.listener;
        format!("{address} ({} of cluster {cluster})", service.name)
    }

    fn tell_of(&self, changes: &[Change]) {
        if changes.is_empty() {
            return;
        }
        let (cluster, name, up) = (&self.listener.cluster, self.name(), self.pool.up_count());
        let tally = format!("backends up: {up} of {}", self.pool.backends().len());
        for change in changes {
            match change {
                Change::Joined(Backend { machine, .. }) => info!(
                    %machine, %cluster, stage = "balancer", anew = true, id = %MessageId::BackendUp,
                    "is up behind {name}; {tally}"
                ),
                Change::Left(Backend { machine, .. }, reason) => warn!(
                    %machine, %cluster, stage = "balancer", anew = true, id = %MessageId::BackendDown,
                    "is down behind {name}: {reason}; {tally}"
                ),
            }
        }
        if up == 0 {
            error!(%cluster, id = %MessageId::NoBackend, "no backend is up behind {name}");
        }
    }
}
