//! Keeps DHCP, DNS, TFTP and HTTP listening on the configured interfaces as those come and go.

use std::{
    collections::{HashMap, HashSet},
    fmt, io,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use muster_core::dhcp::{PROXY_PORT, SERVER_PORT, Services};
use tokio::{sync::watch, task::JoinHandle};
use tracing::{error, info, warn};

use crate::{
    app::App,
    dhcp,
    dns::{self, NameServer},
    http::BootPort,
    net::{Endpoint, Layout, LinkError, LinkWatcher, Mismatch, sockets},
    tftp::{self, Tftp},
    witness::Protocol,
};

/// How soon a listener that failed is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error(transparent)]
    Links(#[from] LinkError),
    #[error("{}", .0.iter().map(Mismatch::to_string).collect::<Vec<_>>().join("\n"))]
    Mismatches(Vec<Mismatch>),
    #[error("cannot serve {port}: the port is taken; stop the program that has it (see `ss -tulpn`), or {}", way_round(port.protocol))]
    PortTaken { port: Port },
    #[error("cannot serve {port}: permission denied; run muster as root or with CAP_NET_BIND_SERVICE and CAP_NET_RAW, or {}", way_round(port.protocol))]
    NotPermitted { port: Port },
    #[error("cannot serve {port}: {cause}")]
    Bind { port: Port, cause: io::Error },
}

impl ListenError {
    fn of(port: Port, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::AddrInUse => Self::PortTaken { port },
            io::ErrorKind::PermissionDenied => Self::NotPermitted { port },
            _ => Self::Bind { port, cause },
        }
    }
}

fn way_round(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Dhcp => "set dhcp = \"off\" on the network",
        Protocol::Tftp => "leave \"tftp\" out of the network's services",
        Protocol::Dns => "leave \"dns\" out of the network's services",
        Protocol::Http => "choose another server.http_port",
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
        let Endpoint { network, interface, address, .. } = &self.endpoint;
        write!(out, "{} on {address}:{} ({interface}, network {network})", self.protocol, self.number)
    }
}

/// All that a listener depends on: when any of it changes, the listener is replaced.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Listener {
    Dhcp(dhcp::Interface),
    ProxyPort(dhcp::Interface),
    Dns(Endpoint),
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
pub async fn start(app: App) -> Result<JoinHandle<()>, ListenError> {
    let mut watcher = LinkWatcher::open()?;
    let layout = Layout::new(&app.config(), &watcher.links().await?);
    if !layout.mismatches.is_empty() {
        return Err(ListenError::Mismatches(layout.mismatches));
    }
    if app.config().networks.values().all(|network| network.interface.is_none()) {
        warn!("nothing is served: no network names an interface, and even relays need one to reach muster on");
    }
    app.config().networks.values().filter_map(|network| network.lack()).for_each(|lack| warn!("{lack}"));
    let (dns, tftp, http) = (NameServer::new(app.clone()), Tftp::new(app.clone()), BootPort::new(app.clone()));
    // Before the first plan is made, so that no change is missed and none is planned twice.
    let loaders = app.loaders.changes();
    let mut listeners = Listeners { app, dns, tftp, http, running: HashMap::new(), forgone: HashMap::new() };
    listeners.adopt(layout);
    match listeners.reconcile().await.into_iter().next() {
        Some(error) => Err(error),
        None => Ok(tokio::spawn(listeners.follow(watcher, loaders))),
    }
}

struct Listeners {
    app: App,
    dns: NameServer,
    tftp: Tftp,
    http: BootPort,
    running: HashMap<Listener, Running>,
    /// Optional, and not to be had. Trying again would snatch the port from its owner during a restart.
    forgone: HashMap<Listener, String>,
}

impl Listeners {
    async fn follow(mut self, mut watcher: LinkWatcher, mut loaders: watch::Receiver<impl Sized>) {
        let mut reported = HashSet::new();
        loop {
            tokio::select! {
                _ = tokio::time::timeout(RETRY_AFTER, watcher.changed()) => {}
                Ok(()) = loaders.changed() => self.app.plan_dhcp(),
            }
            let mut failures = Vec::new();
            match watcher.links().await {
                Ok(links) => self.adopt(Layout::new(&self.app.config(), &links)),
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

    fn adopt(&self, layout: Layout) {
        let old = self.app.layout.borrow().clone();
        if layout == old {
            return;
        }
        for absence in layout.absences.iter().filter(|absence| !old.absences.contains(absence)) {
            warn!("{absence}");
        }
        for mismatch in layout.mismatches.iter().filter(|mismatch| !old.mismatches.contains(mismatch)) {
            error!("{mismatch}");
        }
        self.app.layout.send_replace(layout);
        self.app.plan_dhcp();
    }

    /// DHCP comes last, so that no machine is sent to a port that is not open yet.
    fn wanted(&self) -> Vec<Listener> {
        let (config, layout) = (&self.app.config(), self.app.layout.borrow());
        let with = |service: fn(Services) -> bool| {
            layout.endpoints.iter().filter(move |at| service(config.networks[&at.network].services)).cloned()
        };
        let interfaces = dhcp::interfaces(config, &layout);
        (with(|services| services.http).map(Listener::Http))
            .chain(with(|services| services.dns).map(Listener::Dns))
            .chain(with(|services| services.tftp).map(Listener::Tftp))
            .chain(interfaces.iter().filter(|interface| interface.is_proxy).cloned().map(Listener::ProxyPort))
            .chain(interfaces.iter().cloned().map(Listener::Dhcp))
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
        self.forgone.retain(|listener, _| wanted.contains(listener));
        let mut failures = Vec::new();
        for listener in wanted {
            if self.running.contains_key(&listener) || self.forgone.contains_key(&listener) {
                continue;
            }
            let port = self.port(&listener);
            match self.bind(&listener, port.number) {
                Ok(server) => {
                    info!("serving {port}");
                    self.running.insert(listener, Running(tokio::spawn(server)));
                }
                Err(cause) => match ListenError::of(port, cause) {
                    error @ (ListenError::PortTaken { .. } | ListenError::NotPermitted { .. })
                        if self.is_optional(&listener) =>
                    {
                        warn!("going on without DNS until the next start: {error}");
                        self.forgone.insert(listener, error.to_string());
                    }
                    error => failures.push(error),
                },
            }
        }
        let causes = failures.iter().map(ToString::to_string).chain(self.forgone.values().cloned());
        self.app.witness.set_closed_ports(causes.collect());
        failures
    }

    fn is_optional(&self, listener: &Listener) -> bool {
        matches!(listener, Listener::Dns(endpoint) if self.app.config().networks[&endpoint.network].dns_is_optional)
    }

    fn port(&self, listener: &Listener) -> Port {
        let (protocol, endpoint, number) = match listener {
            Listener::Dhcp(interface) => (Protocol::Dhcp, interface.endpoint(), SERVER_PORT),
            Listener::ProxyPort(interface) => (Protocol::Dhcp, interface.endpoint(), PROXY_PORT),
            Listener::Dns(endpoint) => (Protocol::Dns, endpoint, dns::PORT),
            Listener::Tftp(endpoint) => (Protocol::Tftp, endpoint, tftp::PORT),
            Listener::Http(endpoint) => (Protocol::Http, endpoint, self.app.config().server.http_port),
        };
        Port { protocol, endpoint: endpoint.clone(), number }
    }

    fn bind(&self, listener: &Listener, port: u16) -> io::Result<BoxFuture<'static, ()>> {
        Ok(match listener {
            Listener::Dhcp(interface) => {
                self.app.dhcp.clone().serve(sockets::dhcp(interface.endpoint(), port)?, interface.clone()).boxed()
            }
            Listener::ProxyPort(interface) => {
                let socket = sockets::dhcp(interface.endpoint(), port)?;
                self.app.dhcp.clone().serve_proxy_port(socket, interface.clone()).boxed()
            }
            Listener::Dns(endpoint) => {
                let (udp, tcp) = (sockets::dns(endpoint, port)?, sockets::tcp(endpoint, port)?);
                self.dns.clone().serve(udp, tcp, endpoint.address).boxed()
            }
            Listener::Tftp(endpoint) => {
                self.tftp.clone().serve(sockets::tftp(endpoint, port)?, endpoint.clone()).boxed()
            }
            Listener::Http(endpoint) => self.http.clone().serve(sockets::tcp(endpoint, port)?).boxed(),
        })
    }
}
