//! What would stop any machine from joining, found before one is installed.

use std::time::Duration;

use futures_util::future::join_all;
use muster_core::{
    cluster::{Ahead, Role},
    name::ClusterName,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{control_plane::ControlPlane, keeper::upkeep};
use crate::{app::App, config::Cluster, error::chain};

pub const CHECK_TIMEOUT: Duration = Duration::from_secs(25);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClusterCheck {
    pub name: ClusterName,
    /// With its mend.
    pub obstacle: Option<String>,
}

/// It changes nothing in a cluster.
pub async fn check_all(app: &App) -> Vec<ClusterCheck> {
    join_all(app.config().clusters.values().map(|cluster| check(app, cluster))).await
}

async fn check(app: &App, cluster: &Cluster) -> ClusterCheck {
    if cluster.openshift.is_some() {
        let is_asked = super::departure::living(app, &cluster.name).is_some();
        let nodes = if is_asked { super::nodes(app, cluster).await } else { Ok(Vec::new()) };
        return ClusterCheck { name: cluster.name.clone(), obstacle: nodes.err() };
    }
    if cluster.is_own() && app.tracker.cluster(&cluster.name).founded.is_none() {
        let has_control_plane = app.config().members(&cluster.name).any(|(_, role)| role == Role::ControlPlane);
        let lack = (!has_control_plane).then(|| Ahead::NoControlPlane(cluster.name.clone()).to_string());
        return ClusterCheck { name: cluster.name.clone(), obstacle: lack.or(upkeep(app, &cluster.name).trouble) };
    }
    let discovery = async { ControlPlane::connect(app, cluster).await?.discovery(cluster).await };
    let obstacle = match timeout(CHECK_TIMEOUT, discovery).await {
        Ok(found) => found.err().map(|error| chain(&error)),
        Err(_) => Some(format!("its control plane has not answered within {CHECK_TIMEOUT:?}")),
    };
    ClusterCheck { name: cluster.name.clone(), obstacle }
}
