//! TFTP, for firmware that can fetch its loader in no other way. It serves the loaders from
//! memory, and has no path to the file system.

#[cfg(test)]
mod tests;
mod transfer;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket},
    path::Path,
    sync::Arc,
    time::Duration,
};

use async_tftp::{
    packet::Error as Refusal,
    server::{Handler, TftpServerBuilder},
};
use muster_core::{firmware::Loader, text::printable};
use tracing::{debug, warn};

use self::transfer::{Ledger, Transfer};
use crate::loaders::Loaders;

pub const PORT: u16 = 69;

/// async-tftp does not hear a client's ERROR, and firmware aborts its first read once it knows
/// the size. Few and quick retries are what frees such a transfer.
const RETRY_AFTER: Duration = Duration::from_millis(500);
const MAX_RETRIES: u32 = 10;
const MAX_WINDOW: u16 = 8;
const IP_UDP_AND_TFTP_HEADERS: u32 = 32;

/// One for all addresses, so that the limits hold across them.
#[derive(Clone)]
pub struct Tftp {
    loaders: Loaders,
    ledger: Arc<Ledger>,
    name_of: Arc<dyn Fn(Ipv4Addr) -> String + Send + Sync>,
}

impl Tftp {
    /// `name_of` says what the log calls a client.
    pub fn new(loaders: Loaders, name_of: impl Fn(Ipv4Addr) -> String + Send + Sync + 'static) -> Self {
        Self { loaders, ledger: Arc::new(Ledger::new()), name_of: Arc::new(name_of) }
    }

    /// `socket` has one address: on a wildcard, replies could leave from another, and firmware drops those.
    pub async fn serve(self, socket: UdpSocket, mtu: u32) {
        let max_block = mtu.saturating_sub(IP_UDP_AND_TFTP_HEADERS).clamp(512, 65_464) as u16;
        let builder = TftpServerBuilder::with_handler(self)
            .timeout(RETRY_AFTER)
            .max_send_retries(MAX_RETRIES)
            // A client could otherwise hold its place for most of an hour.
            .ignore_client_timeout()
            .block_size_limit(max_block)
            .window_size_limit(MAX_WINDOW);
        let served = async { builder.std_socket(socket)?.build().await?.serve().await };
        if let Err(error) = served.await {
            warn!("TFTP stopped and will be started again: {error}");
        }
    }
}

impl Handler for Tftp {
    type Reader = Transfer;
    type Writer = futures_util::io::Sink;

    async fn read_req_open(&mut self, client: &SocketAddr, path: &Path) -> Result<(Transfer, Option<u64>), Refusal> {
        let IpAddr::V4(address) = client.ip() else { return Err(Refusal::PermissionDenied) };
        let who = (self.name_of)(address);
        let name = path.to_string_lossy();
        let Some((loader, file)) = loader_named(&name).and_then(|loader| Some((loader, self.loaders.get(loader)?)))
        else {
            // shim and iPXE probe for optional files, and go on only after this very code.
            debug!("{who}: asked TFTP for {}, which is not served", printable(&name, 100));
            return Err(Refusal::FileNotFound);
        };
        let size = file.bytes.len() as u64;
        let transfer = Transfer::begin(&self.ledger, address, who, loader, file.bytes);
        Ok((transfer.ok_or_else(|| Refusal::Msg("too many transfers; try again".to_owned()))?, Some(size)))
    }

    async fn write_req_open(&mut self, _: &SocketAddr, _: &Path, _: Option<u64>) -> Result<Self::Writer, Refusal> {
        Err(Refusal::PermissionDenied)
    }
}

/// Firmware puts slashes of either kind before a name.
fn loader_named(name: &str) -> Option<Loader> {
    Loader::from_file_name(name.trim_start_matches(['/', '\\']))
}
