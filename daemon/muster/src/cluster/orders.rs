//! What an operator asks of a whole cluster.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use muster_core::{
    cluster::{ClusterRecord, Role},
    firmware::Arch,
    lifecycle::{Forecast, Input, PowerInput, SeatInput},
    name::{ClusterName, MachineName},
};
use tracing::info;

use super::{
    addresses, kubeadm_config,
    manifests::{self, BadManifest},
    survey::Newcomer,
};
use crate::{
    app::App,
    config::{Cluster, Machine},
    error::chain,
    images::ImageError,
    tracker::{ApplyError, Batch},
};

const VALIDATION_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error(
        "{0} is an existing cluster, which muster only adds workers to; it makes those without `kubeconfig` or `ssh_host`"
    )]
    NotOwn(ClusterName),
    #[error("cluster {0} has no control plane; give a machine cluster = \"{0}\" and role = \"control-plane\"")]
    NoControlPlane(ClusterName),
    #[error("nothing was changed, because {name} would not be installed: {why}")]
    WouldNotInstall { name: MachineName, why: String },
    #[error("nothing was changed: {0}")]
    Unfetched(#[from] Unfetched),
    #[error("nothing was changed, because kubeadm on {name} refuses the cluster's settings: {why}")]
    Settings { name: MachineName, why: String },
    #[error("nothing was changed: {0}")]
    Apply(#[from] ApplyError),
}

#[derive(Debug, thiserror::Error)]
pub enum Unfetched {
    #[error(transparent)]
    Manifest(#[from] BadManifest),
    #[error("{}", chain(.0))]
    Image(#[from] ImageError),
}

/// Lets a cluster form, as one does by itself that was never destroyed. It writes no disk. Returns what cannot be
/// fetched, which must not keep a running cluster from its VIP.
pub async fn create(app: &App, cluster: &Cluster) -> Result<Option<Unfetched>, OrderError> {
    let members = members(app, cluster)?;
    let batch = Batch::editing(&cluster.name, |record| record.destroyed = false);
    let batch = members.iter().fold(batch, |batch, machine| batch.with(machine, Input::Seat(SeatInput::Recalled)));
    app.tracker.apply_together(batch).await?;
    let unwritten = members.iter().filter(|machine| app.tracker.record(&machine.name).install.is_none());
    Ok(fetch_all(app, cluster, unwritten, false).await.err())
}

/// Gives up the cluster and orders every member's reinstall, in one commit, after all that can be checked has been.
pub async fn rebuild(
    app: &App,
    cluster: &Cluster,
    is_dry_run: bool,
    restarts: bool,
) -> Result<Vec<(Arc<Machine>, Forecast)>, OrderError> {
    let order = Input::Order { wipe: true };
    let forecast =
        |machine: &Arc<Machine>| match app.tracker.forecast(machine, order.clone()).map_err(ApplyError::from)? {
            Forecast::WritesNothing(why) => Err(OrderError::WouldNotInstall { name: machine.name.clone(), why }),
            forecast => Ok((machine.clone(), forecast)),
        };
    let members = members(app, cluster)?;
    members.iter().map(forecast).try_for_each(|forecast| forecast.map(drop))?;
    try_settings(app, cluster).await?;
    fetch_all(app, cluster, members.iter(), true).await?;

    // Fetching may have taken long, and a machine may have left the cluster's declaration meanwhile.
    let _turn = app.reconfiguring.lock().await;
    let forecasts = self::members(app, cluster)?.iter().map(forecast).collect::<Result<Vec<_>, _>>()?;
    if !is_dry_run {
        let batch = forecasts.iter().fold(giving_up(app, cluster, ClusterRecord::default()), |batch, (machine, _)| {
            let start = if restarts && machine.bmc.is_some() { PowerInput::Start } else { PowerInput::NoStart };
            batch.with(machine, order.clone()).with(machine, Input::Power(start))
        });
        app.tracker.apply_together(batch).await?;
        info!(cluster = %cluster.name, "cluster {} is being rebuilt; its old credentials are forgotten", cluster.name);
    }
    Ok(forecasts)
}

/// muster forgets the cluster and stops serving it. No machine is contacted, and open orders are withdrawn.
pub async fn destroy(app: &App, cluster: &Cluster, is_dry_run: bool) -> Result<(), OrderError> {
    require_own(cluster)?;
    if is_dry_run {
        return Ok(());
    }
    let config = app.config();
    let ordered =
        config.members(&cluster.name).filter(|(machine, _)| app.tracker.record(&machine.name).order.is_some());
    let batch = ordered.fold(
        giving_up(app, cluster, ClusterRecord { destroyed: true, ..Default::default() }),
        |batch, (machine, _)| batch.with(machine, Input::Cancel),
    );
    app.tracker.apply_together(batch).await?;
    info!(cluster = %cluster.name, "cluster {} is destroyed; its machines and their disks are as they were", cluster.name);
    Ok(())
}

/// On the old control planes, as far as they are up and have the kubeadm that is wanted.
async fn try_settings(app: &App, cluster: &Cluster) -> Result<(), OrderError> {
    let control_planes = addresses::control_planes(app, &cluster.name);
    let tries = control_planes.iter().map(async |(machine, login)| {
        let record = app.tracker.record(&machine.name);
        let objection = async {
            let membership = machine.membership.as_ref().filter(|it| it.cluster.name == cluster.name)?;
            let node = Newcomer::survey(app, machine, membership, record.seat.as_ref()?, login).await.ok()?;
            let fitness = node.fitness(jiff::Timestamp::now()).ok()?;
            node.objection_to(&kubeadm_config::for_init(&node, &fitness)).await.ok()?
        };
        let objection = tokio::time::timeout(VALIDATION_TIMEOUT, objection).await.ok().flatten();
        objection.map_or(Ok(()), |why| Err(OrderError::Settings { name: machine.name.clone(), why }))
    });
    try_join_all(tries).await.map(drop)
}

/// `next` takes the place of its record.
pub fn giving_up(app: &App, cluster: &Cluster, next: ClusterRecord) -> Batch {
    let batch = Batch::editing(&cluster.name, move |record| *record = next);
    // A member that has no seat may be given one before this is stored.
    let may_sit_here = |machine: &&Arc<Machine>| match &app.tracker.record(&machine.name).seat {
        Some(seat) => seat.cluster == cluster.name,
        None => machine.membership.as_ref().is_some_and(|it| it.cluster.name == cluster.name),
    };
    let config = app.config();
    config
        .machines
        .values()
        .filter(may_sit_here)
        .fold(batch, |batch, it| batch.with(it, Input::Seat(SeatInput::Dismissed)))
}

fn require_own(cluster: &Cluster) -> Result<(), OrderError> {
    if cluster.is_own() { Ok(()) } else { Err(OrderError::NotOwn(cluster.name.clone())) }
}

fn members(app: &App, cluster: &Cluster) -> Result<Vec<Arc<Machine>>, OrderError> {
    require_own(cluster)?;
    let config = app.config();
    if !config.members(&cluster.name).any(|(_, role)| role == Role::ControlPlane) {
        return Err(OrderError::NoControlPlane(cluster.name.clone()));
    }
    Ok(config.members(&cluster.name).map(|(machine, _)| machine.clone()).collect())
}

/// The manifests, and what these machines install. With `renews`, what may have changed at its URL is read anew.
async fn fetch_all(
    app: &App,
    cluster: &Cluster,
    machines: impl Iterator<Item = &Arc<Machine>>,
    renews: bool,
) -> Result<(), Unfetched> {
    let mut seen = HashSet::new();
    let wanted = machines.filter_map(|machine| {
        let arch = app.tracker.record(&machine.name).facts.as_ref().and_then(|facts| Arch::from_name(&facts.arch));
        let image = machine.profile.as_ref()?.image.clone();
        seen.insert((image.name.clone(), arch)).then_some((image, arch))
    });
    let wanted: Vec<_> = wanted.collect();
    for manifest in manifests::of(cluster) {
        manifest.load(&app.images, renews).await?;
    }
    let fetches = wanted.iter().map(async |(image, arch)| {
        app.images.prepare_ramdisk_for(image, *arch).await?;
        if renews { app.images.pull(image, *arch).await } else { app.images.prepare(image).await }
    });
    Ok(try_join_all(fetches).await.map(drop)?)
}
