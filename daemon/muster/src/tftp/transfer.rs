//! One download, counted for as long as it lasts.

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use futures_util::AsyncRead;
use muster_core::firmware::Loader;
use tracing::{debug, info, warn};

use crate::net::Throttle;

/// Each takes a descriptor, of which a process usually has 1,024.
const MAX_TRANSFERS: usize = 512;
pub(super) const MAX_TRANSFERS_PER_CLIENT: usize = 256;

pub(super) struct Ledger {
    running: Mutex<HashMap<Ipv4Addr, usize>>,
    downloads: Throttle,
    refusals: Throttle,
}

impl Ledger {
    pub fn new() -> Self {
        Self { running: Mutex::default(), downloads: Throttle::new(2_000, 10), refusals: Throttle::new(1, 1) }
    }

    fn running(&self) -> MutexGuard<'_, HashMap<Ipv4Addr, usize>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Transfer {
    ledger: Arc<Ledger>,
    client: Ipv4Addr,
    who: String,
    loader: Loader,
    unread: Bytes,
}

impl Transfer {
    /// `None` when too many are running.
    pub(super) fn begin(
        ledger: &Arc<Ledger>,
        client: Ipv4Addr,
        who: String,
        loader: Loader,
        bytes: Bytes,
    ) -> Option<Self> {
        let mut running = ledger.running();
        let total: usize = running.values().sum();
        if total >= MAX_TRANSFERS || running.get(&client).is_some_and(|own| *own >= MAX_TRANSFERS_PER_CLIENT) {
            if ledger.refusals.admits(()) {
                warn!("{who}: refused by TFTP, which is busy with {total} transfers");
            }
            return None;
        }
        *running.entry(client).or_default() += 1;
        Some(Self { ledger: ledger.clone(), client, who, loader, unread: bytes })
    }
}

impl AsyncRead for Transfer {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let length = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Poll::Ready(Ok(length))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        let mut running = self.ledger.running();
        if let Some(others) = running.remove(&self.client).map(|own| own - 1).filter(|others| *others > 0) {
            running.insert(self.client, others);
        }
        drop(running);
        let (who, name) = (&self.who, self.loader.file_name());
        if self.unread.is_empty() && self.ledger.downloads.admits(self.client) {
            info!("{who}: was sent {name} by TFTP");
        } else {
            // No failure: firmware opens the file once just to learn its size.
            debug!("{who}: left {} bytes of {name} unread", self.unread.len());
        }
    }
}
