//! The listener of `redfish.listen`.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, error, info, warn};

use super::{identity, routes::Service};
use crate::{
    app::App,
    config::{Config, Face},
    net::{Seats, sockets},
};

const CONNECTIONS: usize = 512;
/// Ironic asks about many machines at once.
const CONNECTIONS_PER_PEER: usize = 64;
/// For the handshake, and again for the headers.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// For a connection, which takes one request.
const LIFETIME: Duration = Duration::from_secs(90);
const BUFFER_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum FaceError {
    #[error(
        "cannot serve Redfish on {0}: the port is taken; \
         stop the program that has it (see `ss -tlpn`), or choose another redfish.listen"
    )]
    Taken(SocketAddrV4),
    #[error("cannot serve Redfish on {0}: {1}; choose another redfish.listen")]
    Other(SocketAddrV4, io::Error),
    #[error("cannot keep the certificate for Redfish in {path}: {1}", path = .0.display())]
    Certificate(PathBuf, io::Error),
    #[error("{} is damaged; restore it, or remove it and give Redfish's clients the new certificate", .0.display())]
    Damaged(PathBuf),
    #[error("cannot set up TLS for Redfish: {0}")]
    Tls(#[from] rustls::Error),
}

#[derive(Default)]
pub struct FacePort {
    open: Mutex<Option<Open>>,
    service: Arc<Service>,
}

struct Open {
    address: SocketAddrV4,
    tls: watch::Sender<Tls>,
    task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Tls {
    identity: Arc<CertifiedKey>,
    acceptor: TlsAcceptor,
}

impl FacePort {
    /// Listens as `config` says from now on, or stays as it was. Requests go by the daemon's present configuration.
    pub async fn follow(&self, app: &App, config: &Config) -> Result<(), FaceError> {
        let mut open = self.open.lock().await;
        let tls = |face: &Face| Tls::new(identity::of(face, &config.server.state_dir)?);
        if let Some((open, face)) =
            open.as_ref().zip(config.face.as_ref()).filter(|(it, face)| it.address == face.listen)
        {
            open.tls.send_replace(tls(face)?);
            return Ok(());
        }
        // First, since the new address may be the same port on more interfaces.
        let mut former = None;
        if let Some(Open { address, tls, task }) = open.take() {
            task.abort();
            let _ = task.await;
            former = Some((address, tls.borrow().clone()));
        }
        match config.face.as_ref().map(|face| self.open_at(app, face.listen, || tls(face))).transpose() {
            Ok(new) => *open = new,
            Err(refusal) => {
                let again = former.map(|(address, tls)| self.open_at(app, address, || Ok(tls)));
                *open = again.and_then(|again| again.inspect_err(|error| error!("{error}")).ok());
                return Err(refusal);
            }
        }
        former.inspect(|(address, _)| info!("stopped serving Redfish on {address}"));
        open.as_ref().inspect(|open| info!("serving Redfish on {}", open.address));
        Ok(())
    }

    pub async fn identity(&self) -> Option<Arc<CertifiedKey>> {
        Some(self.open.lock().await.as_ref()?.tls.borrow().identity.clone())
    }

    /// `tls` comes second, so that no certificate is replaced for a port that cannot be had.
    fn open_at(
        &self,
        app: &App,
        address: SocketAddrV4,
        tls: impl FnOnce() -> Result<Tls, FaceError>,
    ) -> Result<Open, FaceError> {
        // At boot, muster may be up before the interface is.
        let listener = sockets::vip(address).map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => FaceError::Taken(address),
            _ => FaceError::Other(address, cause),
        })?;
        let ip = *address.ip();
        if !ip.is_unspecified() && !ip.is_loopback() && identity::addresses_of_this_host().all(|own| own != ip) {
            warn!("Redfish waits for this host to have the address {ip}");
        }
        let (tls, present) = watch::channel(tls()?);
        let task = tokio::spawn(serve(listener, present, app.clone(), self.service.clone()));
        Ok(Open { address, tls, task: AbortOnDropHandle::new(task) })
    }
}

impl Tls {
    fn new(identity: Arc<CertifiedKey>) -> Result<Self, FaceError> {
        let provider = CryptoProvider::get_default().expect("it is installed at the start").clone();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())));
        Ok(Self { identity, acceptor: Arc::new(config).into() })
    }
}

async fn serve(listener: TcpListener, tls: watch::Receiver<Tls>, app: App, service: Arc<Service>) {
    let seats = Seats::new(CONNECTIONS, CONNECTIONS_PER_PEER);
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok((stream, SocketAddr::V4(peer))) => (stream, *peer.ip()),
            Ok(_) => continue,
            Err(error) => {
                warn!(topic = "", "the Redfish port cannot accept a connection: {error}");
                // Out of descriptors, most likely; trying again at once would spin.
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let Some(seat) = seats.take(peer) else { continue };
        let conversation = converse(stream, peer, tls.borrow().acceptor.clone(), app.clone(), service.clone());
        tokio::spawn(async move {
            let _ = timeout(LIFETIME, conversation).await;
            drop(seat);
        });
    }
}

async fn converse(stream: TcpStream, peer: Ipv4Addr, acceptor: TlsAcceptor, app: App, service: Arc<Service>) {
    let _ = stream.set_nodelay(true);
    let stream = match timeout(OPENING_TIMEOUT, acceptor.accept(stream)).await {
        Ok(Ok(stream)) => stream,
        // A probe of the port.
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return,
        Ok(Err(error)) => return info!(ip = %peer, topic = "", "no TLS on the Redfish port: {error}"),
        Err(_) => return,
    };
    let answer = service_fn(|request| async { Ok::<_, Infallible>(service.answer(&app, peer, request).await) });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(OPENING_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .title_case_headers(true)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), answer);
    if let Err(error) = connection.await {
        debug!(ip = %peer, "its Redfish connection ended: {error}");
    }
}
