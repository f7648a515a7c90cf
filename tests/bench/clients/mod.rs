//! The load: as little of each protocol as a machine needs, and the same for every server.

pub mod dhcp;
pub mod http;
pub mod sshd;
pub mod tftp;

use anyhow::Result;
use tokio::task::JoinSet;

/// Each in a task of its own. One failure fails all.
pub async fn all_at_once<T: Send + 'static>(
    clients: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    JoinSet::from_iter(clients).join_all().await.into_iter().collect()
}
