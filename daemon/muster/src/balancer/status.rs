//! What the balancer says of itself.

use std::net::{Ipv4Addr, SocketAddrV4};

use muster_core::name::{ClusterName, MachineName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListenerStatus {
    pub cluster: ClusterName,
    /// `api`, `http` or `https`.
    pub service: String,
    #[schemars(with = "String")]
    pub address: SocketAddrV4,
    /// This computer has the address, and muster the port.
    pub is_held: bool,
    /// Why it is not held.
    pub trouble: Option<String>,
    pub backends: Vec<BackendStatus>,
    pub connections: ConnectionCounts,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BackendStatus {
    pub machine: MachineName,
    pub address: Option<Ipv4Addr>,
    pub is_up: bool,
    /// Why it is not up.
    pub reason: Option<String>,
}

/// All but `open` count from the listener's start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionCounts {
    pub open: u64,
    pub forwarded: u64,
    pub no_backend: u64,
    pub over_limit: u64,
    pub not_admitted: u64,
}
