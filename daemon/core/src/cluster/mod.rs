//! Decisions about a cluster and its nodes.

mod clock;
mod host_port;
mod marks;
mod role;
mod serving;

pub use clock::Skew;
pub use host_port::HostPort;
pub use marks::{MarkKey, MarkValue, Marks, Taint};
pub use role::Role;
pub use serving::{AltName, Mismatch, NodeIdentity, ServingRequest};
