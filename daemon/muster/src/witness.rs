//! What the protocol servers have seen since the start, for `muster explain` and `muster networks`.

use std::{
    collections::BTreeMap,
    fmt::Display,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use muster_core::schema::Time;
use muster_core::{
    dhcp::ClientId,
    trail::{Entry, Step, Trails},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::{config::LiveConfig, journal::MessageId};

const OTHER_SERVERS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Dhcp,
    Tftp,
    Http,
    Dns,
    /// Whatever the load balancer passes on.
    Balanced,
    Redfish,
}

impl Display for Protocol {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(match self {
            Self::Dhcp => "DHCP",
            Self::Tftp => "TFTP",
            Self::Http => "HTTP",
            Self::Dns => "DNS",
            Self::Balanced => "load balancer",
            Self::Redfish => "Redfish",
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OtherServer {
    pub address: Ipv4Addr,
    pub interface: String,
    #[schemars(with = "Time")]
    pub last_seen: Timestamp,
}

impl Display for OtherServer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "another DHCP server, {}, last answered on {} at {:.0}",
            self.address, self.interface, self.last_seen
        )
    }
}

#[derive(Clone)]
pub struct Witness {
    config: LiveConfig,
    seen: Arc<Mutex<Seen>>,
}

struct Seen {
    trails: Trails,
    malformed: BTreeMap<Protocol, u64>,
    /// The latest last.
    other_servers: Vec<OtherServer>,
    closed_ports: Vec<String>,
}

impl Witness {
    pub fn new(config: LiveConfig) -> Self {
        let malformed = [Protocol::Dhcp, Protocol::Tftp, Protocol::Http, Protocol::Dns].map(|it| (it, 0)).into();
        let seen = Seen { trails: Trails::default(), malformed, other_servers: Vec::new(), closed_ports: Vec::new() };
        Self { config, seen: Arc::new(Mutex::new(seen)) }
    }

    pub fn note(&self, client: &ClientId, step: Step) {
        let is_declared = client.mac().is_some_and(|mac| self.config.get().machines_by_mac.contains_key(&mac));
        self.seen().trails.note(client, is_declared, step, Timestamp::now());
    }

    pub fn trail(&self, client: &ClientId) -> Vec<Entry> {
        self.seen().trails.of(client).cloned().collect()
    }

    /// The latest first.
    pub fn netbooting_strangers(&self, most: usize) -> Vec<ClientId> {
        self.seen().trails.netbooting_strangers().into_iter().take(most).cloned().collect()
    }

    /// Counts a packet that is dropped.
    pub fn malformed(&self, protocol: Protocol, from: impl Display, why: impl Display) {
        let count = *self.seen().malformed.entry(protocol).and_modify(|count| *count += 1).or_insert(1);
        info!(topic = %protocol, "dropped a malformed {protocol} request from {from}, {count} so far: {why}");
    }

    pub fn malformed_counts(&self) -> BTreeMap<Protocol, u64> {
        self.seen().malformed.clone()
    }

    /// Another DHCP server, on a wire where muster gives out the addresses.
    pub fn rival(&self, address: Ipv4Addr, interface: &str) {
        let mut seen = self.seen();
        seen.other_servers.retain(|other| other.address != address || other.interface != interface);
        if seen.other_servers.len() == OTHER_SERVERS {
            seen.other_servers.remove(0);
        }
        seen.other_servers.push(OtherServer { address, interface: interface.to_owned(), last_seen: Timestamp::now() });
        drop(seen);
        warn!(
            id = %MessageId::RivalDhcpServer,
            topic = interface,
            "another DHCP server, {address}, answers on {interface}; stop it, or set dhcp = \"proxy\" on the network"
        );
    }

    pub fn rivals(&self) -> Vec<OtherServer> {
        self.seen().other_servers.clone()
    }

    /// Why each listener that should run does not.
    pub fn set_closed_ports(&self, causes: Vec<String>) {
        self.seen().closed_ports = causes;
    }

    pub fn closed_ports(&self) -> Vec<String> {
        self.seen().closed_ports.clone()
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
