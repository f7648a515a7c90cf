//! Accepting connections, within bounds.

use std::{
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    http::{Method, Uri},
};
use hyper::{Request, body::Incoming, server::conn::http1, service::Service};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use muster_core::trail::Channel;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::sendfile::{Outbox, Wire};
use crate::{
    app::App,
    boot_files::Visit,
    journal::MessageId,
    net::{Seating, Seats},
    witness::{Protocol, Witness},
};

const CONNECTIONS_OF_MACHINES: usize = 8192;
const CONNECTIONS_OF_STRANGERS: usize = 2048;
const CONNECTIONS_PER_PEER: usize = 1024;
/// Those that are being told that there is no room. Any more are just closed.
const REFUSALS: usize = 256;
/// For a request's head, and for each read of its body.
const BUFFER_BYTES: usize = 16 << 10;
/// Also ends an idle keep-alive connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// For a peer that stops reading.
const SEND_TIMEOUT_MS: u32 = 120_000;
const LINGER: Duration = Duration::from_secs(3);
/// 503, since runtimes ask again after that and give up after a 429.
const NO_ROOM: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nConnection: close\r\n\
    Content-Length: 54\r\n\r\n{\"ok\":false,\"error\":\"too many connections; try again\"}";

/// The two ends of a request's connection.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ends {
    pub peer: Ipv4Addr,
    pub server: SocketAddrV4,
}

impl Ends {
    pub fn visit(self, app: &App, method: &Method) -> Visit {
        Visit::new(app, self.peer, *self.server.ip(), Channel::Http).peeking(method == Method::HEAD)
    }
}

/// One set of routes and bounds for all addresses.
#[derive(Clone)]
pub struct BootPort {
    app: App,
    routes: Router,
    connections: Seating,
    refusals: Arc<Semaphore>,
    conversations: TaskTracker,
    draining: CancellationToken,
}

impl BootPort {
    pub fn new(app: App) -> Self {
        Self {
            routes: super::routes(app.clone()),
            app,
            connections: Seating {
                machines: Seats::new(CONNECTIONS_OF_MACHINES, CONNECTIONS_PER_PEER),
                strangers: Seats::new(CONNECTIONS_OF_STRANGERS, CONNECTIONS_PER_PEER),
            },
            refusals: Arc::new(Semaphore::new(REFUSALS)),
            conversations: TaskTracker::new(),
            draining: CancellationToken::new(),
        }
    }

    /// Closes idle connections, and the others after their answers. Gives a count of those.
    pub fn drain(&self) -> TaskTracker {
        self.draining.cancel();
        self.conversations.clone()
    }

    pub async fn serve(self, listener: TcpListener) {
        loop {
            let mut stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!(topic = "", "the boot port cannot accept a connection: {error}");
                    // Out of descriptors, most likely; trying again at once would spin.
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            let (Ok(SocketAddr::V4(peer)), Ok(SocketAddr::V4(server))) = (stream.peer_addr(), stream.local_addr())
            else {
                continue;
            };
            if !self.app.services_for(*peer.ip()).http {
                continue;
            }
            let Some(seat) = self.connections.take(*peer.ip(), self.app.is_machine_at(*peer.ip())) else {
                self.refuse(stream, *peer.ip());
                continue;
            };
            let (routes, witness) = (self.routes.clone(), self.app.witness.clone());
            let (conversation, draining) = (self.conversations.token(), self.draining.clone());
            tokio::spawn(async move {
                converse(&mut stream, Ends { peer: *peer.ip(), server }, routes, witness, draining).await;
                drop(conversation);
                hang_up(stream).await;
                drop(seat);
            });
        }
    }

    fn refuse(&self, mut stream: TcpStream, peer: Ipv4Addr) {
        let id = MessageId::RequestRefused;
        tracing::warn!(ip = %peer, stage = "refused", %id, topic = "", "refused by the boot port, which has too many connections");
        let Ok(place) = self.refusals.clone().try_acquire_owned() else { return };
        tokio::spawn(async move {
            let _ = stream.write_all(NO_ROOM).await;
            hang_up(stream).await;
            drop(place);
        });
    }
}

async fn converse(stream: &mut TcpStream, ends: Ends, routes: Router, witness: Witness, draining: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let _ = setsockopt(stream, sockopt::TcpUserTimeout, &SEND_TIMEOUT_MS);
    let routes = TowerToHyperService::new(routes);
    let outbox = Outbox::default();
    let wire = Wire { stream, outbox: outbox.clone() };
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        tracing::debug!(ip = %ends.peer, "HTTP {} {:?}", request.method(), request.uri().path());
        if let Some(uri) = without_doubled_slashes(request.uri()) {
            *request.uri_mut() = uri;
        }
        request.extensions_mut().insert(ends);
        request.extensions_mut().insert(outbox.clone());
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        // Red Hat's GRUB and older shim read a file as empty unless it has `Content-Length` in this case.
        .title_case_headers(true)
        // Scripts that post with netcat close their side before the answer.
        .half_close(true)
        .writev(true)
        .serve_connection(TokioIo::new(wire), service);
    let mut connection = std::pin::pin!(connection);
    let served = tokio::select! {
        biased;
        served = connection.as_mut() => served,
        () = draining.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    match served {
        Err(error) if error.is_parse() => witness.malformed(Protocol::Http, ends.peer, error),
        Err(error) => tracing::debug!(ip = %ends.peer, "its HTTP connection ended: {error}"),
        Ok(()) => {}
    }
}

/// Closing with a refused body unread would reset the connection, and the refusal with it.
async fn hang_up(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// Firmware joins paths carelessly, and gives up on a redirect.
fn without_doubled_slashes(uri: &Uri) -> Option<Uri> {
    if !uri.path().contains("//") {
        return None;
    }
    let segments: Vec<&str> = uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
    format!("/{}?{}", segments.join("/"), uri.query().unwrap_or_default()).parse().ok()
}
