//! Keeps DHCP, TFTP and HTTP listening on the configured interfaces as those come and go.

use std::{
    collections::{HashMap, HashSet},
    fmt, io,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use muster_core::name::MachineName;
use tokio::{net::TcpListener, sync::mpsc, task::JoinHandle};
use tracing::{error, info, warn};

use crate::{
    config::Config,
    dhcp::{self, Dhcp},
    loaders::Loaders,
    net::{Endpoint, Layout, LinkError, LinkWatcher, Mismatch, sockets},
    store::{Store, StoreError},
    tftp::{self, Tftp},
};

/// How soon a listener that failed is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Serves HTTP on a listener until it is dropped.
pub type HttpServer = Arc<dyn Fn(TcpListener, Endpoint) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Services {
    pub config: Arc<Config>,
    pub store: Store,
    pub loaders: Loaders,
    /// Told when a declared machine's firmware is granted a loader.
    pub netboots: mpsc::Sender<MachineName>,
    pub http: HttpServer,
}

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error(transparent)]
    Links(#[from] LinkError),
    #[error("cannot load the leases")]
    Leases(#[from] StoreError),
    #[error("{}", .0.iter().map(Mismatch::to_string).collect::<Vec<_>>().join("\n"))]
    Mismatches(Vec<Mismatch>),
    #[error("cannot serve {port}: the port is taken; stop the program that has it (see `ss -tulpn`), or {}", port.protocol.way_round())]
    PortTaken { port: Port },
    #[error("cannot serve {port}: permission denied; run muster as root or with CAP_NET_BIND_SERVICE and CAP_NET_RAW, or {}", port.protocol.way_round())]
    NotPermitted { port: Port },
    #[error("cannot serve {port}: {cause}")]
    Bind { port: Port, cause: io::Error },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Dhcp,
    Tftp,
    Http,
}

impl Protocol {
    fn way_round(self) -> &'static str {
        match self {
            Self::Dhcp => "set dhcp = \"off\" on the network",
            Self::Tftp => "set tftp = false on the network",
            Self::Http => "choose another server.http_port",
        }
    }
}

/// Where a listener listens, as people are told.
#[derive(Debug, Clone)]
pub struct Port {
    protocol: Protocol,
    endpoint: Endpoint,
    number: u16,
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = match self.protocol {
            Protocol::Dhcp => "DHCP",
            Protocol::Tftp => "TFTP",
            Protocol::Http => "HTTP",
        };
        let Endpoint { network, interface, address, .. } = &self.endpoint;
        write!(out, "{protocol} on {address}:{} ({interface}, network {network})", self.number)
    }
}

/// All that a listener depends on: when any of it changes, the listener is replaced.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Listener {
    Dhcp(dhcp::Interface),
    Tftp(Endpoint),
    Http(Endpoint),
}

/// Ends its task when dropped.
struct Running(JoinHandle<()>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Returns once everything present is listening. Aborting the task closes every listener.
pub async fn start(services: Services) -> Result<JoinHandle<()>, ListenError> {
    let Services { config, store, loaders, netboots, http } = services;
    let mut watcher = LinkWatcher::open()?;
    let layout = Layout::new(&config, &watcher.links().await?);
    if !layout.mismatches.is_empty() {
        return Err(ListenError::Mismatches(layout.mismatches));
    }
    if config.networks.values().all(|network| network.interface.is_none()) {
        warn!("nothing is served: no network names an interface, and even relays need one to reach muster on");
    }
    let dhcp = Dhcp::open(store, netboots).await?;
    let names = dhcp.clone();
    let tftp = Tftp::new(loaders.clone(), move |address| names.name_of(address));
    let mut listeners =
        Listeners { config, loaders, dhcp, tftp, http, layout: Layout::default(), running: HashMap::new() };
    listeners.adopt(layout);
    match listeners.reconcile().await.into_iter().next() {
        Some(error) => Err(error),
        None => Ok(tokio::spawn(listeners.follow(watcher))),
    }
}

struct Listeners {
    config: Arc<Config>,
    loaders: Loaders,
    dhcp: Dhcp,
    tftp: Tftp,
    http: HttpServer,
    layout: Layout,
    running: HashMap<Listener, Running>,
}

impl Listeners {
    async fn follow(mut self, mut watcher: LinkWatcher) {
        let mut reported = HashSet::new();
        loop {
            let _ = tokio::time::timeout(RETRY_AFTER, watcher.changed()).await;
            let mut failures = Vec::new();
            match watcher.links().await {
                Ok(links) => self.adopt(Layout::new(&self.config, &links)),
                Err(error) => failures.push(error.into()),
            }
            failures.extend(self.reconcile().await);
            let failures: HashSet<String> = failures.iter().map(ListenError::to_string).collect();
            for failure in failures.difference(&reported) {
                error!("{failure}");
            }
            reported = failures;
        }
    }

    fn adopt(&mut self, layout: Layout) {
        if layout == self.layout {
            return;
        }
        for absence in layout.absences.iter().filter(|absence| !self.layout.absences.contains(absence)) {
            warn!("{absence}");
        }
        for mismatch in layout.mismatches.iter().filter(|mismatch| !self.layout.mismatches.contains(mismatch)) {
            error!("{mismatch}");
        }
        self.dhcp.set_plan(dhcp::plan(&self.config, &layout, &self.loaders));
        self.layout = layout;
    }

    /// DHCP comes last, so that no machine is sent to a port that is not open yet.
    fn wanted(&self) -> Vec<Listener> {
        let endpoints = || self.layout.endpoints.iter().cloned();
        let with_tftp = endpoints().filter(|endpoint| self.config.networks[&endpoint.network].tftp);
        (endpoints().map(Listener::Http))
            .chain(with_tftp.map(Listener::Tftp))
            .chain(dhcp::interfaces(&self.config, &self.layout).into_iter().map(Listener::Dhcp))
            .collect()
    }

    async fn reconcile(&mut self) -> Vec<ListenError> {
        let wanted = self.wanted();
        let stale: Vec<_> =
            self.running.extract_if(|listener, task| !wanted.contains(listener) || task.0.is_finished()).collect();
        for (listener, mut task) in stale {
            task.0.abort();
            // Its successor needs the port.
            let _ = (&mut task.0).await;
            info!("stopped serving {}", self.port(&listener));
        }
        let mut failures = Vec::new();
        for listener in wanted {
            if self.running.contains_key(&listener) {
                continue;
            }
            let port = self.port(&listener);
            match self.bind(&listener, port.number) {
                Ok(server) => {
                    info!("serving {port}");
                    self.running.insert(listener, Running(tokio::spawn(server)));
                }
                Err(cause) => failures.push(match cause.kind() {
                    io::ErrorKind::AddrInUse => ListenError::PortTaken { port },
                    io::ErrorKind::PermissionDenied => ListenError::NotPermitted { port },
                    _ => ListenError::Bind { port, cause },
                }),
            }
        }
        failures
    }

    fn port(&self, listener: &Listener) -> Port {
        let (protocol, endpoint, number) = match listener {
            Listener::Dhcp(interface) => (Protocol::Dhcp, interface.endpoint(), muster_core::dhcp::SERVER_PORT),
            Listener::Tftp(endpoint) => (Protocol::Tftp, endpoint, tftp::PORT),
            Listener::Http(endpoint) => (Protocol::Http, endpoint, self.config.server.http_port),
        };
        Port { protocol, endpoint: endpoint.clone(), number }
    }

    fn bind(&self, listener: &Listener, port: u16) -> io::Result<BoxFuture<'static, ()>> {
        Ok(match listener {
            Listener::Dhcp(interface) => {
                self.dhcp.clone().serve(sockets::dhcp(interface.endpoint(), port)?, interface.clone()).boxed()
            }
            Listener::Tftp(endpoint) => self.tftp.clone().serve(sockets::tftp(endpoint, port)?, endpoint.mtu).boxed(),
            Listener::Http(endpoint) => (self.http)(sockets::http(endpoint, port)?, endpoint.clone()),
        })
    }
}
