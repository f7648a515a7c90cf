//! Decisions about a cluster and its nodes.

mod clock;
mod host_port;
mod installation;
mod marks;
mod quorum;
mod record;
mod role;
mod serving;
mod topology;
mod turns;

pub use clock::Skew;
pub use host_port::HostPort;
pub use installation::{Installation, Method, Remote, Stage, Stall};
pub use marks::{MarkKey, MarkValue, Marks, Taint};
pub use quorum::{EtcdMember, LostQuorum, check_removal};
pub use record::{ClusterRecord, Founded};
pub use role::Role;
pub use serving::{AltName, Mismatch, NodeIdentity, ServingRequest};
pub use topology::{BadTopology, Capacity, Topology};
pub use turns::{Ahead, Candidate, Roll, Turn};
