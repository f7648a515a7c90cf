//! The load balancer: holds the clusters' VIPs, and passes their connections on to the machines.

mod frontend;
mod haproxy;
mod holder;
mod plan;
mod probe;
mod relay;
mod status;
mod trouble;

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddrV4,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use muster_core::{balancer::Listener, name::ClusterName};
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;

pub use self::{
    frontend::{Frontend, Means},
    haproxy::haproxy_config,
    plan::{balanced_clusters, listeners_elsewhere, listeners_of},
    status::{BackendStatus, ConnectionCounts, ListenerStatus},
};
use self::{holder::Holder, trouble::Trouble};
use crate::{
    app::App,
    net::{Layout, Mark},
};

/// Leases and the clusters' states give no notice of a change.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Balancer(Mutex<Vec<Arc<frontend::Shared>>>);

impl Balancer {
    /// Empty for a cluster that muster does not balance.
    pub fn status(&self, cluster: &ClusterName) -> Vec<ListenerStatus> {
        self.statuses().into_iter().filter(|status| status.cluster == *cluster).collect()
    }

    pub fn statuses(&self) -> Vec<ListenerStatus> {
        self.frontends().iter().map(|frontend| frontend.status()).collect()
    }

    /// Why each listener that should be served is not.
    pub fn problems(&self) -> Vec<String> {
        self.frontends().iter().filter_map(|frontend| frontend.problem()).collect()
    }

    fn frontends(&self) -> MutexGuard<'_, Vec<Arc<frontend::Shared>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Running {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

pub fn start(app: App) -> anyhow::Result<Running> {
    let holder = Holder::new(Mark::of(&app.config().server.state_dir))?;
    let (worker, stop) =
        (Worker { app, holder, means: Means::new()?, frontends: HashMap::new() }, CancellationToken::new());
    Ok(Running { task: tokio::spawn(worker.run(stop.clone())), stop })
}

impl Running {
    /// Returns only after a mistake in its own code.
    pub async fn failed(&self) {
        self.stop.cancelled().await;
    }

    /// Returns once the VIPs are off the interfaces.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

struct Worker {
    app: App,
    holder: Holder,
    means: Means,
    frontends: HashMap<(ClusterName, SocketAddrV4), Frontend>,
}

impl Worker {
    async fn run(mut self, stop: CancellationToken) {
        let _tell_of_a_panic = stop.clone().drop_guard();
        let (mut configs, mut layouts) = (self.app.config_changes(), self.app.layout.subscribe());
        while !stop.is_cancelled() {
            // Whoever holds the layout sees the configuration that it was made from.
            let (layout, config) = {
                let layout = layouts.borrow_and_update();
                (layout.clone(), configs.borrow_and_update().clone())
            };
            self.serve(plan::served(&self.app, &config, &layout), &layout).await;
            tokio::select! {
                () = stop.cancelled() => {}
                () = sleep(LOOK_EVERY) => {}
                () = self.holder.links_changed() => {}
                _ = configs.changed() => {}
                _ = layouts.changed() => {}
            }
        }
        self.serve(Vec::new(), &Layout::default()).await;
    }

    /// Ports open before their address comes and close before it goes, so that every client gets a true answer.
    async fn serve(&mut self, listeners: Vec<Listener>, layout: &Layout) {
        let keys: Vec<_> = listeners.iter().map(|it| (it.cluster.clone(), it.address)).collect();
        for (_, frontend) in self.frontends.extract_if(|key, _| !keys.contains(key)).collect::<Vec<_>>() {
            frontend.close().await;
        }
        let (mut places, mut ports) = (BTreeMap::new(), Vec::new());
        for (key, listener) in keys.iter().zip(listeners) {
            let frontend = self.frontends.entry(key.clone()).or_insert_with(|| Frontend::new(&listener, &self.means));
            let address = *listener.address.ip();
            frontend.follow(listener);
            let port = frontend.open();
            if port.is_ok() {
                places.extend(layout.endpoint_beside(address).map(|at| (address, at.clone())));
            }
            ports.push(port);
        }
        *self.app.balancer.frontends() = keys.iter().map(|key| self.frontends[key].shared()).collect();
        let held = self.holder.hold(&places).await;
        for (key, port) in keys.iter().zip(ports) {
            let address = held.get(key.1.ip()).cloned().unwrap_or(Err(Trouble::NoInterface));
            self.frontends[key].shared().set_standing(port.and(address));
        }
    }
}
