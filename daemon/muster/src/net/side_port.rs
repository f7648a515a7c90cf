//! An HTTP listener at an address of the operator's choice, which a reload can open, move or close.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::{Router, extract::ConnectInfo};
use futures_util::FutureExt;
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    sign::{CertifiedKey, SingleCertAndKey},
};
use socket2::{Domain, Socket, Type};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;
use tracing::{debug, error, info, warn};

use super::Seats;

const BUFFER_BYTES: usize = 16 << 10;
const LAST_ANSWER: Duration = Duration::from_mins(1);

/// What a port is for, and its limits.
#[derive(Debug)]
pub struct Purpose {
    pub name: &'static str,
    /// The key that gives its address.
    pub key: &'static str,
    pub connections: usize,
    pub connections_per_peer: usize,
    /// For the handshake, and again for each request's headers.
    pub opening_timeout: Duration,
    /// Of a connection.
    pub lifetime: Duration,
    /// Otherwise a connection takes one request, which is answered even if its sender has stopped sending.
    pub keeps_alive: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum PortError {
    #[error(
        "cannot serve {name} on {1}: the port is taken; stop the program that has it (see `ss -tlpn`), or choose another {key}",
        name = .0.name, key = .0.key
    )]
    Taken(&'static Purpose, SocketAddr),
    #[error("cannot serve {name} on {1}: {2}; choose another {key}", name = .0.name, key = .0.key)]
    Other(&'static Purpose, SocketAddr, io::Error),
}

/// `None` serves plain HTTP.
type Identity = Option<Arc<CertifiedKey>>;

pub struct SidePort {
    purpose: &'static Purpose,
    open: Mutex<Option<Open>>,
}

struct Open {
    address: SocketAddr,
    identity: watch::Sender<Identity>,
    task: AbortOnDropHandle<()>,
}

impl SidePort {
    pub fn new(purpose: &'static Purpose) -> Self {
        Self { purpose, open: Mutex::default() }
    }

    /// Listens at `wanted` from now on, or stays as it was. Requests have their peer as [`ConnectInfo`].
    pub async fn follow<E: From<PortError>>(
        &self,
        wanted: Option<SocketAddr>,
        identity: impl FnOnce() -> Result<Identity, E>,
        routes: impl Fn() -> Router,
    ) -> Result<(), E> {
        let (mut open, name) = (self.open.lock().await, self.purpose.name);
        if let Some(open) = open.as_ref().filter(|open| Some(open.address) == wanted) {
            open.identity.send_replace(identity()?);
            return Ok(());
        }
        // First, since the new address may be the same port on more interfaces.
        let mut former = None;
        if let Some(Open { address, identity, task }) = open.take() {
            task.abort();
            let _ = task.await;
            former = Some((address, identity.borrow().clone()));
        }
        match wanted.map(|address| self.open_at(address, identity, routes())).transpose() {
            Ok(new) => *open = new,
            Err(refusal) => {
                let again = former.map(|(address, identity)| self.open_at(address, || Ok(identity), routes()));
                *open = again.and_then(|again| again.inspect_err(|error: &PortError| error!("{error}")).ok());
                return Err(refusal);
            }
        }
        former.inspect(|(address, _)| info!("stopped serving {name} on {address}"));
        wanted.inspect(|address| info!("serving {name} on {address}"));
        Ok(())
    }

    pub async fn identity(&self) -> Identity {
        self.open.lock().await.as_ref()?.identity.borrow().clone()
    }

    /// `identity` comes second, so that no certificate is replaced for a port that cannot be had.
    fn open_at<E: From<PortError>>(
        &self,
        address: SocketAddr,
        identity: impl FnOnce() -> Result<Identity, E>,
        routes: Router,
    ) -> Result<Open, E> {
        let listener = listen(self.purpose, address).map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => PortError::Taken(self.purpose, address),
            _ => PortError::Other(self.purpose, address, cause),
        })?;
        let (identity, present) = watch::channel(identity()?);
        let task = AbortOnDropHandle::new(tokio::spawn(serve(self.purpose, listener, present, routes)));
        Ok(Open { address, identity, task })
    }
}

fn listen(purpose: &Purpose, address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    match socket.bind(&address.into()) {
        // At boot, muster may be up before the interface is.
        Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
            if address.is_ipv4() { socket.set_freebind_v4(true) } else { socket.set_freebind_v6(true) }?;
            socket.bind(&address.into())?;
            warn!("the port of {} waits for this host to have the address {}", purpose.name, address.ip());
        }
        bound => bound?,
    }
    socket.listen(purpose.connections as i32)?;
    TcpListener::from_std(socket.into())
}

async fn serve(purpose: &'static Purpose, listener: TcpListener, identity: watch::Receiver<Identity>, routes: Router) {
    let seats = Seats::new(purpose.connections, purpose.connections_per_peer);
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!(topic = "", "the port of {} cannot accept a connection: {error}", purpose.name);
                // Out of descriptors, most likely; trying again at once would spin.
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let Some(seat) = seats.take(short_address(peer)) else { continue };
        let conversation =
            Conversation { purpose, peer, routes: routes.clone(), identity: identity.clone() }.open(stream);
        tokio::spawn(async move {
            let _ = timeout(purpose.lifetime, conversation).await;
            drop(seat);
        });
    }
}

/// Of an IPv6 address the last four bytes, which is enough to tell peers apart.
pub fn short_address(peer: SocketAddr) -> Ipv4Addr {
    match peer.ip() {
        IpAddr::V4(peer) => peer,
        IpAddr::V6(peer) => Ipv4Addr::from_bits(peer.to_bits() as u32),
    }
}

fn acceptor(identity: Arc<CertifiedKey>) -> TlsAcceptor {
    let provider = CryptoProvider::get_default().expect("it is installed at the start").clone();
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has both").with_no_client_auth();
    Arc::new(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))).into()
}

struct Conversation {
    purpose: &'static Purpose,
    peer: SocketAddr,
    routes: Router,
    /// Its sender goes when the port is closed.
    identity: watch::Receiver<Identity>,
}

impl Conversation {
    async fn open(self, stream: TcpStream) {
        let identity = self.identity.borrow().clone();
        let _ = stream.set_nodelay(true);
        let Some(identity) = identity else { return self.hold(stream).await };
        match timeout(self.purpose.opening_timeout, acceptor(identity).accept(stream)).await {
            Ok(Ok(stream)) => self.hold(stream).await,
            // An end without a word is a probe of the port.
            Ok(Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
                info!(ip = %self.peer.ip(), topic = "", "no TLS on the port of {}: {error}", self.purpose.name);
            }
            _ => {}
        }
    }

    async fn hold(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let Self { purpose, peer, routes, mut identity } = self;
        let answer = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            routes.clone().oneshot(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(purpose.opening_timeout)
            .max_buf_size(BUFFER_BYTES)
            .title_case_headers(true)
            .keep_alive(purpose.keeps_alive)
            .half_close(!purpose.keeps_alive)
            .serve_connection(TokioIo::new(stream), answer);
        let mut connection = pin!(connection);
        let ended = tokio::select! {
            biased;
            _ = identity.wait_for(|_| false).map(drop) => {
                // The request under way may be the very reload that has closed the port.
                connection.as_mut().graceful_shutdown();
                timeout(LAST_ANSWER, connection).await.unwrap_or(Ok(()))
            }
            ended = &mut connection => ended,
        };
        if let Err(error) = ended {
            debug!(ip = %peer.ip(), "its connection to {} ended: {error}", purpose.name);
        }
    }
}
