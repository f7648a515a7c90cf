//! TFTP, for firmware that can fetch its loader in no other way, and for a GRUB without HTTP.
//! A name is never a path of this computer's.

mod gate;
mod junk;
mod lookout;
mod patience;
mod request;
#[cfg(test)]
mod tests;
mod transfer;

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    path::Path,
    sync::Arc,
    time::Duration,
};

use async_tftp::{
    packet::Error as Refusal,
    server::{Handler, TftpServerBuilder},
};
use futures_util::io::Cursor;
use muster_core::trail::Channel;
use tokio::{fs::File, io::BufReader, runtime::Handle};
use tokio_util::{compat::TokioAsyncReadCompatExt, task::TaskTracker};
use tracing::warn;

use self::{
    gate::Gate,
    lookout::Lookout,
    patience::Patience,
    transfer::{Source, Transfer},
};
use crate::{
    app::App,
    boot_files::{Content, Denial, Download, Name, Visit},
    config::Config,
    metrics::COUNTERS,
    net::{Endpoint, Seating, Seats},
};

pub const PORT: u16 = 69;

/// async-tftp does not hear a client's ERROR, and firmware aborts its first read once it knows
/// the size. Few and quick retries are what frees such a transfer.
const RETRY_AFTER: Duration = Duration::from_millis(500);
const MAX_RETRIES: u32 = 10;
/// Firmware does not ask again after an error, and a thousand machines may each hold an aborted size probe too.
/// So many are for declared machines, and as many for all others.
const MAX_TRANSFERS: usize = 2048;
const MAX_TRANSFERS_PER_CLIENT: usize = 1024;
const MAX_WINDOW: u16 = 8;
const IP_UDP_AND_TFTP_HEADERS: u32 = 32;
const STANDARD_BLOCK: u16 = 512;
const READ_AHEAD: usize = 16 << 10;

/// One for all addresses, so that the limits hold across them.
#[derive(Clone)]
pub struct Tftp {
    app: App,
    transfers: Seating,
    patience: Arc<Patience>,
    shared_threads: Handle,
}

struct Door {
    tftp: Tftp,
    address: Ipv4Addr,
    lookout: Option<Arc<Lookout>>,
    gate: Arc<Gate>,
    under_way: TaskTracker,
}

pub fn max_block(config: &Config, endpoint: &Endpoint) -> u16 {
    let fits = endpoint.mtu.saturating_sub(IP_UDP_AND_TFTP_HEADERS).clamp(STANDARD_BLOCK.into(), 65_464) as u16;
    let networks = config.networks.values();
    // A relayed network comes in by any address, and a server has one limit.
    let here = networks.filter(|network| network.name == endpoint.network || network.interface.is_none());
    here.filter_map(|network| network.tftp_block_size).fold(fits, u16::min)
}

impl Tftp {
    pub fn new(app: App) -> Self {
        let [machines, strangers] = [(); 2].map(|()| Seats::new(MAX_TRANSFERS, MAX_TRANSFERS_PER_CLIENT));
        Self {
            app,
            transfers: Seating { machines, strangers },
            patience: Arc::default(),
            shared_threads: Handle::current(),
        }
    }

    /// `socket` has one address: on a wildcard, replies could leave from another, and firmware drops those.
    /// Its transfers end with the future, and `under_way` counts them.
    pub fn serve(
        self,
        socket: UdpSocket,
        endpoint: &Endpoint,
        max_block: u16,
        under_way: TaskTracker,
    ) -> io::Result<impl Future<Output = ()> + use<>> {
        // Opened before the task runs, so that it sees the first request too.
        let lookout = socket.local_addr().and_then(|own| Lookout::open(endpoint, own.port(), &self.app.witness));
        let lookout = lookout.map(Arc::new).inspect_err(|error| {
            warn!(
                "TFTP on {} will not count malformed requests, answer names that are not UTF-8, or refuse netascii: \
                 {error}; give muster CAP_NET_RAW",
                endpoint.address
            );
        });
        let gate = Gate::before(&socket, &self.shared_threads)?;
        let door = Door { tftp: self, address: endpoint.address, lookout: lookout.ok(), gate, under_way };
        Ok(async move {
            match door.lookout.clone() {
                // In one task, so that no request is opened while the lookout is halfway through it.
                Some(lookout) => tokio::select! {
                    () = door.answer(socket, max_block) => {}
                    () = lookout.watch() => {}
                },
                None => door.answer(socket, max_block).await,
            }
        })
    }
}

impl Door {
    async fn answer(self, socket: UdpSocket, max_block: u16) {
        let gate = self.gate.clone();
        let mut builder = TftpServerBuilder::with_handler(self)
            .timeout(RETRY_AFTER)
            .max_send_retries(MAX_RETRIES)
            // A client could otherwise hold its place for most of an hour.
            .ignore_client_timeout()
            .block_size_limit(max_block)
            .window_size_limit(MAX_WINDOW);
        if max_block == STANDARD_BLOCK {
            builder = builder.ignore_client_block_size();
        }
        let served = async { builder.std_socket(socket)?.build().await?.serve().await };
        if let Err(error) = gate.serving(served).await {
            warn!("TFTP stopped and will be started again: {error}");
        }
    }

    async fn begin(&self, client: &SocketAddr, path: &Path) -> Result<(Transfer, Option<u64>), Refusal> {
        let Tftp { app, transfers, .. } = &self.tftp;
        let SocketAddr::V4(client) = *client else { return Err(Refusal::PermissionDenied) };
        let peer = *client.ip();
        if !app.services_for(peer).tftp {
            return Err(Refusal::PermissionDenied);
        }
        // async-tftp would send the file unconverted, and the client would convert it back into garbage.
        if self.lookout.as_ref().is_some_and(|lookout| lookout.wants_text(client)) {
            return Err(Refusal::Msg("only octet (binary) mode is served".to_owned()));
        }
        let visit = Visit::new(app, peer, self.address, Channel::Tftp);
        let Some(seat) = transfers.take(peer, app.is_machine_at(peer)) else {
            let (mac, ip) = visit.mac_and_ip();
            warn!(mac, ip, stage = "loader", topic = "", "refused by TFTP, which has too many transfers");
            return Err(Refusal::Msg("too many transfers; try again".to_owned()));
        };
        let path = path.to_string_lossy();
        let (visit, path) = visit.with_token_of(&path);
        let name = match Name::parse(path) {
            Name::Unknown(_) if junk::is_junk(path) => junk::interpret(&visit, path),
            name => name,
        };
        let opened = self.tftp.patience.wait(open(visit, name), || app.images.is_fetching()).await;
        let (source, size, download) = opened.ok_or_else(|| Refusal::Msg("not ready; try again".to_owned()))??;
        Ok((Transfer::begin((seat, self.under_way.token()), source, size, download), Some(size)))
    }
}

impl Handler for Door {
    type Reader = Transfer;
    type Writer = futures_util::io::Sink;

    async fn read_req_open(&mut self, client: &SocketAddr, path: &Path) -> Result<(Transfer, Option<u64>), Refusal> {
        // Boxed, or every request and transfer would carry the room for it.
        let transfer = self.gate.opening(Box::pin(self.begin(client, path))).await;
        COUNTERS.tftp_requests.count(match transfer {
            Ok(_) => "served",
            Err(Refusal::FileNotFound) => "not-found",
            Err(_) => "refused",
        });
        transfer
    }

    async fn write_req_open(&mut self, _: &SocketAddr, _: &Path, _: Option<u64>) -> Result<Self::Writer, Refusal> {
        self.gate.opening(async { Err(Refusal::PermissionDenied) }).await
    }
}

async fn open(visit: Visit, name: Name) -> Result<(Source, u64, Option<Download>), Refusal> {
    let unavailable = || Refusal::Msg("muster cannot serve this now; muster explain says why".to_owned());
    match visit.open(name).await {
        Ok(Content::Text(text)) => Ok((Box::new(Cursor::new(text.clone())), text.len() as u64, None)),
        Ok(Content::Loader(file, download)) => {
            Ok((Box::new(Cursor::new(file.bytes.clone())), file.bytes.len() as u64, Some(download)))
        }
        Ok(Content::Stored(stored, download)) => {
            let file = File::open(&stored.path).await.map_err(|_| unavailable())?;
            Ok((Box::new(BufReader::with_capacity(READ_AHEAD, file).compat()), stored.bytes, Some(download)))
        }
        // shim and iPXE probe for optional files, and go on only after this very code.
        Err(Denial::NotFound) => Err(Refusal::FileNotFound),
        Err(Denial::NotItsAddress { .. }) => Err(Refusal::PermissionDenied),
        Err(Denial::Unavailable(_)) => Err(unavailable()),
    }
}
