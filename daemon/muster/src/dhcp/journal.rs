//! What the log says about DHCP, and how often.

use std::{
    fmt::Display,
    io,
    mem::discriminant,
    net::{Ipv4Addr, SocketAddrV4},
};

use muster_core::{
    dhcp::{Boot, ClientId, Grant, NoBoot, Reason},
    name::MachineName,
};
use tracing::{debug, error, info, warn};

use crate::{loaders, net::Throttle, store::StoreError};

/// Strangers have a ration of their own, so a flood of them hides nothing about declared machines.
pub(super) struct Journal {
    machine_steps: Throttle,
    machine_warnings: Throttle,
    stranger_steps: Throttle,
    stranger_warnings: Throttle,
    faults: Throttle,
}

impl Journal {
    pub fn new() -> Self {
        Self {
            machine_steps: Throttle::new(20_000, 20),
            machine_warnings: Throttle::new(20_000, 1),
            stranger_steps: Throttle::new(200, 10),
            stranger_warnings: Throttle::new(20, 1),
            faults: Throttle::new(8, 1),
        }
    }

    pub fn decided(&self, client: &ClientId, machine: Option<&MachineName>, reason: &Reason) {
        let (who, steps, warnings): (&dyn Display, _, _) = match machine {
            Some(name) => (name, &self.machine_steps, &self.machine_warnings),
            None => (client, &self.stranger_steps, &self.stranger_warnings),
        };
        // By machine and kind of trouble, not by stranger: a full pool is one piece of news.
        let is_news = || match reason {
            Reason::PoolFull(network) => warnings.admits((machine, network)),
            _ => warnings.admits((machine, discriminant(reason))),
        };
        if is_trouble(reason) && is_news() {
            match reason.boot() {
                Some(Err(NoBoot::LoaderMissing(loader))) => warn!("{who}: {reason}; {}", loaders::how_to_get(*loader)),
                _ => warn!("{who}: {reason}"),
            }
        } else if is_step(reason, machine.is_some()) && steps.admits(client) {
            info!("{who}: {reason}");
        } else {
            debug!("{who}: {reason}");
        }
    }

    pub fn other_boot_file(&self, machine: &MachineName, server: Ipv4Addr, file: &str) {
        if self.machine_warnings.admits((machine, "other boot file")) {
            warn!(
                "{machine}: the DHCP server at {server} tells it to boot {file}, which wins over a proxy; remove that there"
            );
        }
    }

    pub fn overloaded(&self) {
        if self.faults.admits("overloaded") {
            warn!("DHCP requests are being dropped: they come faster than the disk stores leases");
        }
    }

    pub fn not_stored(&self, error: &StoreError) {
        if self.faults.admits("not stored") {
            error!("no lease is granted while none can be stored: {error}");
        }
    }

    pub fn not_sent(&self, to: SocketAddrV4, error: &io::Error) {
        if self.faults.admits("not sent") {
            warn!("cannot send a DHCP reply to {to}: {error}");
        }
    }
}

fn is_trouble(reason: &Reason) -> bool {
    let is_amiss = |boot: &Result<Boot, NoBoot>| boot.as_ref().map_or_else(|why| why.is_fault(), |it| it.keeps_loading);
    match reason {
        // Firmware does not take up an offer without a boot file, so this is the time to say why.
        Reason::Offered(Grant { boot, instead_of, .. }) => is_amiss(boot) || instead_of.is_some(),
        Reason::Proxied { boot, .. } => is_amiss(boot),
        Reason::Declined(_) | Reason::Occupied { .. } => true,
        Reason::PoolFull(_) | Reason::ReservationBlocked(..) | Reason::UnknownRelay(_) => true,
        _ => false,
    }
}

fn is_step(reason: &Reason, is_declared: bool) -> bool {
    match reason {
        Reason::Offered(grant) => matches!(grant.boot, Err(NoBoot::Undeclared | NoBoot::NoProfile)),
        Reason::Proxied { boot, .. } => matches!(boot, Ok(_) | Err(NoBoot::Undeclared | NoBoot::NoProfile)),
        Reason::Leased(_) | Reason::Refused(..) | Reason::Released(_) => true,
        Reason::ChoseOtherServer(_) | Reason::NoReservation(_) | Reason::Took { .. } => is_declared,
        _ => false,
    }
}
