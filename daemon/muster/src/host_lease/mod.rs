//! Takes the power that hosts should have from a cluster's HostLeases, and tells the leases what came of it.
//!
//! A `watcher` for each kind keeps a `follower` for each lease. That claims the host's power from [`crate::power`],
//! which does the switching, and its `reporter` writes the `verdict` to the lease.

mod error;
mod follower;
mod lease;
mod reporter;
mod verdict;
mod watcher;

use futures_util::future::join_all;

use self::watcher::Watcher;
use crate::app::App;

pub async fn look_after(app: App) {
    let mut changes = app.config_changes();
    loop {
        let settings = app.config().host_leases.clone();
        let watchers =
            settings.iter().flat_map(|settings| lease::KINDS.map(|kind| Watcher::new(&app, settings, kind).run()));
        tokio::select! {
            _ = changes.wait_for(|config| config.host_leases != settings) => {}
            _ = join_all(watchers), if settings.is_some() => {}
        }
    }
}
