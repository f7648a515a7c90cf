//! Brings a cluster into line with the configuration, once it is made and at each reload: its manifests, its
//! nodes' labels and taints, and the kubeconfig that muster keeps.

use std::{sync::PoisonError, time::Duration};

use futures_util::future::join_all;
use jiff::Timestamp;
use kube::{ResourceExt, api::ListParams};
use muster_core::{cluster::Founded, lifecycle::State, name::ClusterName};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::{
    control_plane::ControlPlane,
    error::{JoinError, api_error},
    manifests,
    renewal::renew_kubeconfig,
};
use crate::{app::App, config::Cluster, error::chain, tracker::Batch};

const POLL: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const RENEWAL: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Default)]
pub struct Upkeep {
    /// The making of the cluster that has all of its manifests.
    pub furnished: Option<Timestamp>,
    pub trouble: Option<String>,
}

pub fn upkeep(app: &App, cluster: &ClusterName) -> Upkeep {
    app.clusters.upkeep.lock().unwrap_or_else(PoisonError::into_inner).get(cluster).cloned().unwrap_or_default()
}

pub(super) async fn run(app: &App) {
    let mut reloads = app.reloads.subscribe();
    loop {
        let config = app.config();
        app.clusters.upkeep.lock().unwrap_or_else(PoisonError::into_inner).clear();
        tokio::select! {
            _ = reloads.changed() => {}
            _ = join_all(config.clusters.values().map(|cluster| keep(app, cluster))) => drop(reloads.changed().await),
        }
    }
}

async fn keep(app: &App, cluster: &Cluster) {
    let name = &cluster.name;
    let founded = || app.tracker.cluster(name).founded.clone().filter(|_| cluster.is_own());
    let (mut retry, mut told) = (FIRST_RETRY, None);
    loop {
        let (made, is_first_try) = (founded(), retry == FIRST_RETRY);
        let made_at = made.as_ref().map(|made| made.at);
        if let Some(made) = made.as_ref().filter(|_| is_first_try) {
            renew_kubeconfig(app, cluster, made).await;
        }
        let trouble = bring_into_line(app, cluster, made).await.err();
        // A kind that a manifest has only just defined is unknown for a moment.
        if let Some(trouble) = trouble.as_ref().filter(|_| !is_first_try && told != trouble) {
            warn!(cluster = %name, "cluster {name}: {trouble}");
            told = Some(trouble.clone());
        }
        let pause = if trouble.is_some() { retry } else { RENEWAL };
        retry = if trouble.is_some() { (retry * 2).min(LONGEST_RETRY) } else { FIRST_RETRY };
        let upkeep = Upkeep { furnished: made_at.filter(|_| trouble.is_none()), trouble };
        app.clusters.upkeep.lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone(), upkeep);
        let since = Instant::now();
        while since.elapsed() < pause {
            sleep(POLL).await;
            if app.tracker.cluster(name).founded.as_ref().map(|now| now.at).filter(|_| cluster.is_own()) != made_at {
                retry = FIRST_RETRY;
                break;
            }
        }
    }
}

async fn bring_into_line(app: &App, cluster: &Cluster, made: Option<Founded>) -> Result<(), String> {
    // Its manifests are part of its install.
    if cluster.openshift.is_some() {
        return mark_nodes(app, cluster).await;
    }
    let Some(made) = made else {
        // So that a mistake shows before any machine waits for it.
        for manifest in manifests::of(cluster).iter().filter(|_| !app.tracker.cluster(&cluster.name).destroyed) {
            manifest.load(&app.images, false).await.map_err(|error| error.to_string())?;
        }
        return if cluster.is_own() { Ok(()) } else { mark_nodes(app, cluster).await };
    };
    let furnished = furnish(app, cluster, &made).await;
    furnished.and(mark_nodes(app, cluster).await)
}

/// A manifest is applied again only when it has changed, so that what was changed in the cluster since stays.
async fn furnish(app: &App, cluster: &Cluster, made: &Founded) -> Result<(), String> {
    let mut digests = Vec::new();
    for mut manifest in manifests::of(cluster) {
        manifest.pod_subnet = made.pod_subnet;
        let objects = manifest.load(&app.images, false).await.map_err(|error| error.to_string())?;
        digests.push(objects.digest);
        if !made.applied.contains(&objects.digest) {
            let (name, source) = (&cluster.name, &manifest.source);
            let applied = match ControlPlane::connect(app, cluster).await {
                Ok(control_plane) => control_plane.apply_all(&objects.list).await,
                Err(error) => Err(chain(&error)),
            };
            applied.map_err(|why| format!("cannot apply the manifest {source}: {why}"))?;
            edit(app, cluster, made, move |made| made.applied.push(objects.digest)).await?;
            info!(cluster = %name, "cluster {name}: applied the manifest {source}");
        }
    }
    if made.applied.iter().all(|digest| digests.contains(digest)) {
        return Ok(());
    }
    edit(app, cluster, made, move |made| made.applied = digests).await
}

/// Those that are joining mark themselves.
async fn mark_nodes(app: &App, cluster: &Cluster) -> Result<(), String> {
    let config = app.config();
    let joined = config.members(&cluster.name).filter(|(it, _)| app.tracker.record(&it.name).state == State::Joined);
    let joined: Vec<_> =
        joined.filter_map(|(machine, _)| Some((machine.name.as_str(), machine.membership.as_ref()?))).collect();
    let mark = async {
        let control_plane = ControlPlane::connect(app, cluster).await?;
        for node in control_plane.nodes().list(&ListParams::default()).await.map_err(api_error("list the Nodes"))? {
            if let Ok(index) = joined.binary_search_by_key(&node.name_any().as_str(), |(name, _)| name) {
                control_plane.mark(&node, joined[index].1).await?;
            }
        }
        Ok::<_, JoinError>(())
    };
    if joined.is_empty() {
        return Ok(());
    }
    mark.await.map_err(|error| format!("cannot see to its nodes' labels and taints: {}", chain(&error)))
}

/// Unless the cluster has been made anew meanwhile.
pub(super) async fn edit(
    app: &App,
    cluster: &Cluster,
    made: &Founded,
    change: impl FnOnce(&mut Founded) + Send + 'static,
) -> Result<(), String> {
    let at = made.at;
    let batch = Batch::editing(&cluster.name, move |record| {
        if let Some(same) = record.founded.as_mut().filter(|now| now.at == at) {
            change(same);
        }
    });
    app.tracker.apply_together(batch).await.map(drop).map_err(|error| chain(&error))
}
