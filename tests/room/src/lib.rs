//! Machines by the thousand: as little of each protocol as a boot needs, and the same for every server.

pub mod dhcp;
pub mod http;
mod machine;
mod site;
mod sshd;
pub mod tftp;
mod usage;

use anyhow::Result;
pub use machine::{Machine, Netboot, Room};
pub use site::{Files, HTTP_PORT, LOADER, RANGE, RELAY, SERVER, Site};
use tokio::task::JoinSet;
pub use usage::Usage;

/// Each in a task of its own. One failure fails all.
pub async fn all_at_once<T: Send + 'static>(
    clients: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    JoinSet::from_iter(clients).join_all().await.into_iter().collect()
}
