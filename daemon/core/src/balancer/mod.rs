//! The load balancer: which ports a cluster has, who is behind each, and who gets a connection.

mod outsiders;
mod pool;
mod service;
#[cfg(test)]
mod tests;

pub use outsiders::outsiders;
pub use pool::{
    CONNECT_TIMEOUT, Change, FAILURES_TO_LEAVE, Health, Outcome, PASSES_TO_JOIN, PROBE_PAUSE, PROBE_TIMEOUT, Pool,
};
pub use service::{Backend, Duty, Front, Fronts, KUBEADM, Listener, Member, OPENSHIFT, Probe, Service, listeners};
