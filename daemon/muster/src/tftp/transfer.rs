//! One download, counted for as long as it lasts.

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use futures_util::AsyncRead;
use tracing::warn;

use crate::{boot_files::Download, net::Throttle};

/// Each takes a descriptor or two, of which a process usually has 1,024.
const MAX_TRANSFERS: usize = 512;
pub(super) const MAX_TRANSFERS_PER_CLIENT: usize = 256;

pub(super) type Source = Box<dyn AsyncRead + Send + Unpin>;

pub(super) struct Ledger {
    running: Mutex<HashMap<Ipv4Addr, usize>>,
    refusals: Throttle,
}

pub(super) struct Place(Arc<Ledger>, Ipv4Addr);

impl Ledger {
    pub fn new() -> Self {
        Self { running: Mutex::default(), refusals: Throttle::new(1, 1) }
    }

    /// `None` when too many are running.
    pub fn admit(self: &Arc<Self>, client: Ipv4Addr, who: impl FnOnce() -> String) -> Option<Place> {
        let mut running = self.running();
        let total: usize = running.values().sum();
        if total >= MAX_TRANSFERS || running.get(&client).is_some_and(|own| *own >= MAX_TRANSFERS_PER_CLIENT) {
            if self.refusals.admits(()) {
                warn!("{}: refused by TFTP, which is busy with {total} transfers", who());
            }
            return None;
        }
        *running.entry(client).or_default() += 1;
        Some(Place(self.clone(), client))
    }

    fn running(&self) -> MutexGuard<'_, HashMap<Ipv4Addr, usize>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut running = self.0.running();
        if let Some(others) = running.remove(&self.1).map(|own| own - 1).filter(|others| *others > 0) {
            running.insert(self.1, others);
        }
    }
}

pub struct Transfer {
    _place: Place,
    source: Source,
    download: Option<Download>,
}

impl Transfer {
    pub(super) fn begin(place: Place, source: Source, size: u64, mut download: Option<Download>) -> Self {
        download.iter_mut().for_each(|download| download.begin(size));
        Self { _place: place, source, download }
    }
}

impl AsyncRead for Transfer {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let length = std::task::ready!(Pin::new(&mut self.source).poll_read(context, buffer))?;
        self.download.iter_mut().for_each(|download| download.advance(length));
        Poll::Ready(Ok(length))
    }
}
