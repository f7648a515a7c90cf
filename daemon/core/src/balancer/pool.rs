//! The health of one listener's backends, and the order in which a connection tries them.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    net::Ipv4Addr,
    time::Duration,
};

use super::Backend;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// With the pause and the failures, a server that hangs is out within the 30 s that Kubernetes allows.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(6);
pub const PROBE_PAUSE: Duration = Duration::from_secs(2);
pub const FAILURES_TO_LEAVE: u8 = 3;
pub const PASSES_TO_JOIN: u8 = 2;
/// While no backend is up, somebody may be waiting for the first.
const EAGER_PAUSE: Duration = Duration::from_millis(500);
/// Keeps a pool of any size to 100 probes a second.
const PAUSE_PER_BACKEND: Duration = Duration::from_millis(10);

/// Of a probe, or of a client's connection that failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// Nothing listens, which needs no second opinion.
    Refused,
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Untried,
    Up { failures: u8 },
    Down { passes: u8, reason: String },
}

impl Health {
    pub fn is_up(&self) -> bool {
        matches!(self, Self::Up { .. })
    }

    /// Why it gets no connections.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Untried => Some("it has not been probed yet"),
            Self::Up { .. } => None,
            Self::Down { reason, .. } => Some(reason),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Joined(Backend),
    Left(Backend, String),
}

#[derive(Debug)]
pub struct Pool {
    is_sticky: bool,
    backends: Vec<(Backend, Health)>,
    turn: usize,
}

impl Pool {
    pub fn new(is_sticky: bool) -> Self {
        Self { is_sticky, backends: Vec::new(), turn: 0 }
    }

    pub fn backends(&self) -> &[(Backend, Health)] {
        &self.backends
    }

    pub fn up_count(&self) -> usize {
        self.backends.iter().filter(|(_, health)| health.is_up()).count()
    }

    /// Those that stay as they were keep their health.
    pub fn replace(&mut self, backends: &[Backend]) -> Vec<Change> {
        let mut old: HashMap<_, _> = self.backends.drain(..).collect();
        self.backends.extend(backends.iter().map(|backend| {
            let health = old.remove(backend).unwrap_or_else(|| match backend.address {
                Some(_) => Health::Untried,
                None => Health::Down { passes: 0, reason: "it has no address on the cluster's network".into() },
            });
            (backend.clone(), health)
        }));
        let left = old.into_iter().filter(|(_, health)| health.is_up()).map(|(gone, _)| {
            let has_moved = backends.iter().any(|backend| backend.machine == gone.machine);
            Change::Left(gone, if has_moved { "its address has changed" } else { "it is no longer a backend" }.into())
        });
        left.collect()
    }

    /// News of a backend that has been replaced meanwhile is dropped.
    pub fn record(&mut self, backend: &Backend, outcome: Outcome) -> Option<Change> {
        let is_empty = self.up_count() == 0;
        let (_, health) = self.backends.iter_mut().find(|(known, _)| known == backend)?;
        let was_up = health.is_up();
        *health = match (&*health, outcome) {
            (Health::Down { passes, .. }, Outcome::Passed) if passes + 1 < PASSES_TO_JOIN && !is_empty => {
                Health::Down { passes: passes + 1, reason: "it has only just passed a probe".into() }
            }
            (_, Outcome::Passed) => Health::Up { failures: 0 },
            (Health::Up { failures }, Outcome::Failed(_)) if failures + 1 < FAILURES_TO_LEAVE => {
                Health::Up { failures: failures + 1 }
            }
            (_, Outcome::Failed(reason)) => Health::Down { passes: 0, reason },
            (_, Outcome::Refused) => Health::Down { passes: 0, reason: "it refuses connections".into() },
        };
        match health.reason() {
            None if !was_up => Some(Change::Joined(backend.clone())),
            Some(reason) if was_up => Some(Change::Left(backend.clone(), reason.to_owned())),
            _ => None,
        }
    }

    /// From the end of one probe of a backend to its next.
    pub fn pause(&self) -> Duration {
        let usual = if self.up_count() == 0 { EAGER_PAUSE } else { PROBE_PAUSE };
        usual.max(PAUSE_PER_BACKEND * self.backends.len() as u32)
    }

    /// Every backend that is up, in the order to try them for a new connection.
    pub fn candidates(&mut self, client: Ipv4Addr) -> Vec<Backend> {
        let up = self.backends.iter().filter(|(_, health)| health.is_up()).map(|(backend, _)| backend.clone());
        let (mut usual, backups): (Vec<_>, Vec<_>) = up.partition(|backend| !backend.is_backup);
        if self.is_sticky {
            // Each client has its own ranking of the machines, so one that leaves moves only its own clients.
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            usual.sort_by_cached_key(|backend| hasher.hash_one((client, &backend.machine)));
        } else if let Some(first) = self.turn.checked_rem(usual.len()) {
            usual.rotate_left(first);
            self.turn = first + 1;
        }
        usual.extend(backups);
        usual
    }
}
