//! Takes the power that hosts should have from a cluster's HostLeases, and tells the leases what came of it.
//!
//! A `watcher` for each kind keeps a `follower` for each lease. That claims the host's power from [`crate::power`],
//! which does the switching, and its `reporter` writes the `verdict` to the lease.

mod error;
mod follower;
mod lease;
mod queue;
mod reporter;
mod verdict;
mod watcher;

use futures_util::future::join_all;

use self::{queue::Queue, watcher::Watcher};
use crate::{app::App, power};

pub async fn look_after(app: App) {
    tokio::join!(watch(&app), retry_login_at_reloads(&app));
}

async fn retry_login_at_reloads(app: &App) {
    let mut reloads = app.reloads.subscribe();
    while reloads.changed().await.is_ok() {
        if let Some(ironic) = app.config().host_leases.as_ref().and_then(|it| it.ironic.clone()) {
            // What stands in the way of this is told to the leases at their next try.
            let _ = power::retry_login_of_node(app, ironic).await;
        }
    }
}

async fn watch(app: &App) {
    let queue = Queue::default();
    let mut changes = app.config_changes();
    loop {
        let settings = app.config().host_leases.clone();
        let watchers = settings
            .iter()
            .flat_map(|settings| lease::KINDS.map(|kind| Watcher::new(app, settings, kind, &queue).run()));
        tokio::select! {
            _ = changes.wait_for(|config| config.host_leases != settings) => {}
            _ = join_all(watchers), if settings.is_some() => {}
        }
    }
}
