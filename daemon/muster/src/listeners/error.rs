//! Why something cannot be served.

use std::{fmt, io};

use crate::{
    journal::MessageId,
    net::{Endpoint, LinkError, Mismatch},
    witness::Protocol,
};

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error(transparent)]
    Links(#[from] LinkError),
    #[error("{}", .0.iter().map(Mismatch::to_string).collect::<Vec<_>>().join("\n"))]
    Mismatches(Vec<Mismatch>),
    #[error("cannot serve {port}: the port is taken; stop the program that has it (see `ss -tulpn`), or {}", way_round(port.protocol))]
    PortTaken { port: Port },
    #[error("cannot serve {port}: permission denied; run muster as root or with CAP_NET_BIND_SERVICE and CAP_NET_RAW, or {}", way_round(port.protocol))]
    NotPermitted { port: Port },
    #[error("cannot serve {port}: {cause}")]
    Bind { port: Port, cause: io::Error },
    #[error("muster is stopping")]
    Stopping,
}

impl ListenError {
    pub fn message_id(&self) -> MessageId {
        if matches!(self, Self::PortTaken { .. }) { MessageId::PortTaken } else { MessageId::NetworkUnserved }
    }

    pub(super) fn of(port: Port, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::AddrInUse => Self::PortTaken { port },
            io::ErrorKind::PermissionDenied => Self::NotPermitted { port },
            _ => Self::Bind { port, cause },
        }
    }
}

fn way_round(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Dhcp => "set dhcp = \"off\" on the network",
        Protocol::Tftp => "leave \"tftp\" out of the network's services",
        Protocol::Dns => "leave \"dns\" out of the network's services",
        Protocol::Balanced => "choose another load_balancer",
        Protocol::Redfish => "choose another redfish.listen",
        Protocol::Http => "choose another server.http_port",
    }
}

/// Where a listener listens, as people are told.
#[derive(Debug, Clone)]
pub struct Port {
    pub(super) protocol: Protocol,
    pub(super) endpoint: Endpoint,
    pub(super) number: u16,
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Endpoint { network, interface, address, .. } = &self.endpoint;
        write!(out, "{} on {address}:{} ({interface}, network {network})", self.protocol, self.number)
    }
}
