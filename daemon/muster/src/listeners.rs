//! Keeps DHCP, DNS, TFTP and HTTP listening as the interfaces and the configuration change.

mod error;
mod former_ports;
mod remote;
mod running;
mod wanted;

use std::{
    collections::{HashMap, HashSet},
    io,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::task::TaskTracker;
use tracing::{error, info, warn};

pub use self::{
    error::{ListenError, Port},
    remote::{Remote, Requests, Silent},
};
use self::{
    former_ports::FormerPorts,
    remote::Request,
    running::Running,
    wanted::{Listener, wanted},
};
use crate::{
    app::App,
    config::Config,
    dns::NameServer,
    http::BootPort,
    journal::MessageId,
    net::{Layout, LinkWatcher, lanes, sockets},
    tftp::Tftp,
};

/// How soon a listener that failed is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// While a listener waits for its last transfers.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(200);

/// Returns once everything present is listening. Aborting the task closes every listener.
pub async fn start(app: App, requests: Requests) -> Result<JoinHandle<()>, ListenError> {
    let mut watcher = LinkWatcher::open()?;
    let layout = servable_layout(&app.config(), &mut watcher).await?;
    warn_of_lacks(&app.config());
    let (dns, tftp, http) = (NameServer::new(app.clone()), Tftp::new(app.clone()), BootPort::new(app.clone()));
    // Before the first plan is made, so that no change is missed and none is planned twice.
    let loaders = app.loaders.changes();
    let mut listeners = Listeners {
        app,
        dns,
        tftp,
        http,
        running: HashMap::new(),
        forgone: HashMap::new(),
        former_ports: FormerPorts::default(),
        reported: HashSet::new(),
        is_draining: false,
    };
    listeners.adopt(layout);
    match listeners.reconcile().await.into_iter().next() {
        Some(error) => Err(error),
        None => Ok(tokio::spawn(listeners.follow(watcher, loaders, requests))),
    }
}

async fn servable_layout(config: &Config, watcher: &mut LinkWatcher) -> Result<Layout, ListenError> {
    let layout = Layout::new(config, &watcher.links().await?);
    if layout.mismatches.is_empty() { Ok(layout) } else { Err(ListenError::Mismatches(layout.mismatches)) }
}

fn warn_of_lacks(config: &Config) {
    if config.networks.values().all(|network| network.interface.is_none()) {
        warn!(id = %MessageId::NetworkUnserved, "nothing is served: no network names an interface, and even relays need one to reach muster on");
    }
    config.networks.values().filter_map(|network| network.lack()).for_each(|lack| warn!("{lack}"));
}

struct Listeners {
    app: App,
    dns: NameServer,
    tftp: Tftp,
    http: BootPort,
    running: HashMap<Listener, Running>,
    /// Optional, and not to be had. Trying again would snatch the port from its owner during a restart.
    forgone: HashMap<Listener, String>,
    former_ports: FormerPorts,
    /// The failures that the log has been told of.
    reported: HashSet<String>,
    is_draining: bool,
}

impl Listeners {
    async fn follow(mut self, mut watcher: LinkWatcher, mut loaders: watch::Receiver<impl Sized>, mut asked: Requests) {
        let mut next_look = tokio::time::Instant::now() + RETRY_AFTER;
        loop {
            tokio::select! {
                _ = tokio::time::timeout_at(next_look, watcher.changed()), if !self.is_draining => {}
                Ok(()) = loaders.changed(), if !self.is_draining => self.app.plan_dhcp(),
                request = asked.0.recv() => match request {
                    Some(Request::Pulses(answer)) => {
                        let _ = answer.send(self.running.iter().map(|(it, task)| (it.port(), task.pulse())).collect());
                        continue;
                    }
                    Some(Request::Drain(answer)) => drop(answer.send(self.drain().await)),
                    Some(Request::Reconfigure(config, answer)) => {
                        let _ = answer.send(self.reconfigure(*config, &mut watcher).await);
                    }
                    None => return,
                },
            }
            if !self.is_draining {
                self.look_at_links(&mut watcher).await;
            }
            let pause = if self.running.values().any(Running::is_lingering) { LOOK_AGAIN_AFTER } else { RETRY_AFTER };
            next_look = tokio::time::Instant::now() + pause;
        }
    }

    async fn look_at_links(&mut self, watcher: &mut LinkWatcher) {
        let mut failures = Vec::new();
        match watcher.links().await {
            Ok(links) => self.adopt(Layout::new(&self.app.config(), &links)),
            Err(error) => failures.push(error.into()),
        }
        failures.extend(self.reconcile().await);
        for failure in failures.iter().filter(|failure| !self.reported.contains(&failure.to_string())) {
            error!(id = %failure.message_id(), "{failure}");
        }
        self.reported = failures.iter().map(ListenError::to_string).collect();
    }

    async fn reconfigure(&mut self, config: Config, watcher: &mut LinkWatcher) -> Result<(), ListenError> {
        if self.is_draining {
            return Err(ListenError::Stopping);
        }
        let layout = servable_layout(&config, watcher).await?;
        let is_new = |listener: &Listener| !self.running.keys().any(|ours| ours.shares_socket_with(listener));
        for listener in wanted(&config, &layout, &[]).iter().filter(|it| is_new(it) && !it.is_optional()) {
            drop(self.bind(listener, TaskTracker::new()).map_err(|cause| ListenError::of(listener.port(), cause))?);
        }
        warn_of_lacks(&config);
        self.tell_of(&layout);
        self.former_ports.replace(&self.app, self.app.config().server.http_port, config.server.http_port).await;
        self.app.reconfigure_networks(config, layout);
        // The operator may have freed the port, and reloads for that.
        self.forgone.clear();
        // Whatever fails now was taken within the last moment, and is tried again like any other.
        self.reconcile().await;
        Ok(())
    }

    /// DNS and TFTP go on to the end: clients of theirs that are refused do not try again.
    async fn drain(&mut self) -> Vec<TaskTracker> {
        self.is_draining = true;
        let stays = |listener: &Listener| matches!(listener, Listener::Dns { .. } | Listener::Tftp { .. });
        for (_, task) in self.running.extract_if(|listener, _| !stays(listener)).collect::<Vec<_>>() {
            task.close().await;
        }
        self.running.values().map(|task| task.transfers().clone()).chain([self.http.drain()]).collect()
    }

    fn adopt(&self, layout: Layout) {
        if layout != *self.app.layout.borrow() {
            self.tell_of(&layout);
            self.app.layout.send_replace(layout);
            self.app.plan_dhcp();
        }
    }

    fn tell_of(&self, layout: &Layout) {
        let old = self.app.layout.borrow().clone();
        for absence in layout.absences.iter().filter(|absence| !old.absences.contains(absence)) {
            warn!(id = %MessageId::NetworkUnserved, "{absence}");
        }
        for mismatch in layout.mismatches.iter().filter(|mismatch| !old.mismatches.contains(mismatch)) {
            error!(id = %MessageId::NetworkUnserved, "{mismatch}");
        }
    }

    async fn reconcile(&mut self) -> Vec<ListenError> {
        let former_ports = self.former_ports.still_used(&self.app).await;
        let wanted = wanted(&self.app.config(), &self.app.layout.borrow(), &former_ports);
        let over: Vec<_> = self.running.extract_if(|listener, task| task.is_over(wanted.contains(listener))).collect();
        for (listener, task) in over {
            task.close().await;
            info!("stopped serving {}", listener.port());
        }
        self.forgone.retain(|listener, _| wanted.contains(listener));
        let mut failures = Vec::new();
        for listener in wanted {
            if self.running.keys().chain(self.forgone.keys()).any(|known| known.shares_socket_with(&listener)) {
                continue;
            }
            let (port, transfers) = (listener.port(), TaskTracker::new());
            // Its sockets and its task belong to the runtime that is entered.
            let _lane = match listener {
                Listener::Dhcp(_) | Listener::ProxyPort(_) => Some(lanes::DHCP.enter()),
                Listener::Tftp { .. } => Some(lanes::TFTP.enter()),
                Listener::Dns { .. } | Listener::Http { .. } => None,
            };
            match self.bind(&listener, transfers.clone()) {
                Ok(server) => {
                    info!("serving {port}");
                    self.running.insert(listener, Running::spawn(server, transfers));
                }
                Err(cause) => match ListenError::of(port, cause) {
                    error @ (ListenError::PortTaken { .. } | ListenError::NotPermitted { .. })
                        if listener.is_optional() =>
                    {
                        warn!(id = %error.message_id(), "going on without DNS until the next reload: {error}");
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

    fn bind(&self, listener: &Listener, transfers: TaskTracker) -> io::Result<BoxFuture<'static, ()>> {
        let port = listener.port().number;
        Ok(match listener {
            Listener::Dhcp(interface) => {
                self.app.dhcp.clone().serve(sockets::dhcp(interface.endpoint(), port)?, interface.clone()).boxed()
            }
            Listener::ProxyPort(interface) => {
                let socket = sockets::dhcp(interface.endpoint(), port)?;
                self.app.dhcp.clone().serve_proxy_port(socket, interface.clone()).boxed()
            }
            Listener::Dns { at, .. } => {
                self.dns.clone().serve(sockets::dns(at, port)?, sockets::tcp(at, port)?, at.address).boxed()
            }
            Listener::Tftp { at, max_block } => {
                self.tftp.clone().serve(sockets::tftp(at, port)?, at, *max_block, transfers)?.boxed()
            }
            Listener::Http { at, .. } => self.http.clone().serve(sockets::tcp(at, port)?).boxed(),
        })
    }
}
