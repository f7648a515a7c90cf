//! One try at taking a machine out of its cluster. The machine itself is never logged in to.

use std::sync::Arc;

use kube::api::DeleteParams;
use muster_core::{
    cluster::{Installation, Role},
    lifecycle::{Departure, DepartureEnd},
    name::{ClusterName, MachineName},
};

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

pub async fn depart(app: &App, machine: &Machine, departure: &Departure) -> DepartureEnd {
    let Some(cluster) = living(app, &departure.cluster) else { return DepartureEnd::Moot };
    let departed = try_depart(app, machine, &cluster, departure).await;
    departed.map_or_else(|error| DepartureEnd::Trouble(chain(&error)), |()| DepartureEnd::Done)
}

/// There is nothing to leave of a cluster that is not declared, or not made yet.
pub(super) fn living(app: &App, name: &ClusterName) -> Option<Arc<Cluster>> {
    let cluster = app.config().clusters.get(name).cloned();
    let record = app.tracker.cluster(name);
    let is_made = record.founded.is_some() || record.installation.as_ref().is_some_and(Installation::is_past_bootstrap);
    cluster.filter(|cluster| !cluster.is_own() || is_made)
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
    let mut former_name = None;
    if has_etcd {
        let (_, removed) = Sponsor::find(app, cluster, machine).await?.remove(app, machine, life).await?;
        let named = removed.and_then(|member| member.name.parse::<MachineName>().ok());
        former_name = named.filter(|name| !app.config().machines.contains_key(name));
    }
    let control_plane = ControlPlane::connect(app, cluster).await?;
    if has_etcd && cluster.openshift.is_some() {
        super::openshift_etcd::make_way(app, cluster, &control_plane, &machine.name).await?;
    }
    let nodes = control_plane.nodes();
    for name in former_name.iter().chain([&machine.name]) {
        match nodes.delete(name.as_str(), &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            deleted => drop(deleted.map_err(api_error("delete its Node"))?),
        }
    }
    Ok(())
}
