//! One try at taking a machine out of its cluster. The machine itself is never logged in to.

use std::sync::Arc;

use kube::api::DeleteParams;
use muster_core::{cluster::Role, lifecycle::Departure, name::ClusterName};

use super::{
    control_plane::ControlPlane,
    error::{JoinError, api_error},
    sponsor::{Life, Sponsor},
};
use crate::{
    app::App,
    config::{Cluster, Machine},
    error::chain,
};

/// Returns why it has not succeeded.
pub async fn depart(app: &App, machine: &Machine, departure: &Departure) -> Option<String> {
    let cluster = living(app, &departure.cluster)?;
    try_depart(app, machine, &cluster, departure).await.err().map(|error| chain(&error))
}

/// There is nothing to leave of a cluster that is not declared, or not made yet.
pub(super) fn living(app: &App, name: &ClusterName) -> Option<Arc<Cluster>> {
    let cluster = app.config().clusters.get(name).cloned();
    cluster.filter(|cluster| !cluster.is_own() || app.tracker.cluster(name).founded.is_some())
}

async fn try_depart(app: &App, machine: &Machine, cluster: &Cluster, departure: &Departure) -> Result<(), JoinError> {
    // A replaced machine's record has no install, and its address is another computer's now.
    let life = if app.tracker.record(&machine.name).install.is_some() { Life::MayBeUp } else { Life::Dead };
    let has_etcd = departure.role == Role::ControlPlane;
    if departure.is_drain {
        ControlPlane::connect(app, cluster).await?.drain(&machine.name).await?;
        // The last moment at which it can still stay.
        if has_etcd {
            Sponsor::find(app, cluster, machine).await?.spare(app, machine, life).await?;
        }
        return Ok(());
    }
    if has_etcd {
        Sponsor::find(app, cluster, machine).await?.remove(app, machine, life).await?;
    }
    let nodes = ControlPlane::connect(app, cluster).await?.nodes();
    match nodes.delete(machine.name.as_str(), &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        deleted => deleted.map(drop).map_err(api_error("delete its Node")),
    }
}
