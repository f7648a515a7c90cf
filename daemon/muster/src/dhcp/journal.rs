//! What the log says about DHCP.

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4},
};

use jiff::Timestamp;
use muster_core::dhcp::{Boot, ClientId, Grant, NoBoot, Reason};
use tracing::{debug, error, field::display, info, warn};

use crate::{journal::MessageId, loaders, store::StoreError};

pub(super) fn decided(client: &ClientId, is_declared: bool, reason: &Reason) {
    let (mac, ip, stage) = (display(client), address(reason).map(display), "dhcp");
    if let Some(id) = trouble(reason) {
        // A full pool is one piece of news, however many strangers meet it.
        let topic = if let Reason::PoolFull(network) = reason { format!("{id} {network}") } else { id.to_string() };
        let mend = match reason.boot() {
            Some(Err(NoBoot::LoaderMissing(loader))) => format!("; {}", loaders::how_to_get(*loader)),
            _ => String::new(),
        };
        warn!(mac, ip, stage, %id, topic, "{reason}{mend}");
    } else if let Reason::Leased(Grant { address, network, .. }) = reason {
        // The offer has said what it boots, and so the leases of one boot are one line.
        info!(mac, ip, stage, "leased {address} on {network}");
    } else if is_step(reason, is_declared) {
        info!(mac, ip, stage, "{reason}");
    } else {
        debug!(mac, ip, stage, "{reason}");
    }
}

pub(super) fn other_boot_file(client: &ClientId, server: Ipv4Addr, file: &str) {
    warn!(
        mac = %client,
        stage = "dhcp",
        id = %MessageId::RivalDhcpServer,
        topic = "",
        "the DHCP server at {server} tells it to boot {file}, which wins over a proxy; remove that there"
    );
}

pub(super) fn clock_set_forward(from: Timestamp, leases: usize) {
    info!("the clock has been set forward from {from:.0}; leases that keep the time they had left: {leases}");
}

pub(super) fn overloaded() {
    warn!(topic = "", "DHCP requests are being dropped: they come faster than the disk stores leases");
}

pub(super) fn not_stored(error: &StoreError) {
    error!(id = %MessageId::StoreFailing, topic = "", "no lease is granted while none can be stored: {error}");
}

pub(super) fn not_sent(client: &ClientId, to: SocketAddrV4, error: &io::Error) {
    warn!(mac = %client, stage = "dhcp", topic = "", "cannot send its DHCP reply to {to}: {error}");
}

fn address(reason: &Reason) -> Option<Ipv4Addr> {
    match reason {
        Reason::Released(address) | Reason::Informed(address) | Reason::Took { address, .. } => Some(*address),
        _ => reason.grant().map(|grant| grant.address),
    }
}

fn trouble(reason: &Reason) -> Option<MessageId> {
    let of_boot = |boot: &Result<Boot, NoBoot>| match boot {
        Err(NoBoot::LoaderMissing(_)) => Some(MessageId::MissingLoader),
        Err(why) => why.is_fault().then_some(MessageId::CannotNetboot),
        Ok(boot) => boot.keeps_loading.then_some(MessageId::CannotNetboot),
    };
    match reason {
        // Firmware does not take up an offer without a boot file, so this is the time to say why.
        Reason::Offered(Grant { boot, instead_of, .. }) => {
            of_boot(boot).or(instead_of.as_ref().map(|_| MessageId::AddressConflict))
        }
        Reason::Proxied { boot, .. } => of_boot(boot),
        Reason::Declined(_) | Reason::Occupied { .. } | Reason::ReservationBlocked(..) => {
            Some(MessageId::AddressConflict)
        }
        Reason::PoolFull(_) => Some(MessageId::RangeExhausted),
        Reason::UnknownRelay(_) => Some(MessageId::CannotNetboot),
        _ => None,
    }
}

fn is_step(reason: &Reason, is_declared: bool) -> bool {
    match reason {
        // The lifecycle tells of a machine that is sent to its disk.
        Reason::Offered(Grant { boot, .. }) | Reason::Proxied { boot, .. } => {
            matches!(boot, Ok(_) | Err(NoBoot::Undeclared | NoBoot::NoProfile))
        }
        Reason::Refused(..) | Reason::Released(_) => true,
        Reason::ChoseOtherServer(_) | Reason::NoReservation(_) => is_declared,
        // Without a server, it is a renewal.
        Reason::Took { server, .. } => is_declared && server.is_some(),
        _ => false,
    }
}
