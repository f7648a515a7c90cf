//! Why a listener is not served.

use std::{io, time::Duration};

use muster_core::mac::MacAddr;

/// How soon what failed is tried again.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("muster is still checking that the address is free")]
    Starting,
    #[error("no interface of muster's networks has an address in its subnet; see `muster networks`")]
    NoInterface,
    #[error("the host {by} on {interface} answers for that address; take it from that host, or choose another")]
    Taken { by: MacAddr, interface: String },
    #[error(
        "a muster with another `state_dir` has put that address on {interface}; stop it, or if it is gone, \
         remove the address with `ip address del`"
    )]
    AnotherMuster { interface: String },
    #[error(
        "muster may not add an address to {interface}; run it as root or with CAP_NET_ADMIN, \
         or choose another `load_balancer`"
    )]
    MayNotAdd { interface: String },
    #[error("cannot add the address to {interface}: {cause}")]
    CannotAdd { interface: String, cause: String },
    #[error("cannot list the network interfaces: {0}")]
    Links(String),
    #[error("the port is taken; keep the program that has it (see `ss -tlpn`) to an address of its own")]
    PortTaken,
    #[error("muster may not open the port; run it as root or with CAP_NET_BIND_SERVICE")]
    MayNotListen,
    #[error("cannot open the port: {0}")]
    CannotListen(String),
}

impl Trouble {
    pub(super) fn of_adding(interface: &str, error: &io::Error) -> Self {
        let interface = interface.to_owned();
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::MayNotAdd { interface },
            _ => Self::CannotAdd { interface, cause: error.to_string() },
        }
    }

    pub(super) fn of_listening(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::AddrInUse => Self::PortTaken,
            io::ErrorKind::PermissionDenied => Self::MayNotListen,
            _ => Self::CannotListen(error.to_string()),
        }
    }
}
