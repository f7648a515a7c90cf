//! What an operator asks about a cluster, and of one.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State},
};
use muster_core::{
    cluster::{ClusterRecord, Stage},
    name::ClusterName,
    secret::Secret,
};

use super::{
    ApiError,
    cluster_view::{ClusterStatus, ClusterView, Phase},
    error::to_its_end,
};
use crate::{
    app::App,
    cluster::{self, ClusterCheck, OrderError},
    config::Cluster,
    openshift::{self, Options},
};

fn find(app: &App, name: String) -> Result<Arc<Cluster>, ApiError> {
    let found = name.parse::<ClusterName>().ok().and_then(|name| app.config().clusters.get(&name).cloned());
    found.ok_or_else(|| ApiError::no_such_cluster(app, &name))
}

pub(super) async fn list(State(app): State<App>) -> Json<Vec<ClusterView>> {
    Json(app.config().clusters.values().map(|cluster| ClusterView::of(&app, cluster)).collect())
}

pub(super) async fn status(State(app): State<App>, Path(name): Path<String>) -> Result<Json<ClusterStatus>, ApiError> {
    let declared = find(&app, name)?;
    let cluster = ClusterView::of(&app, &declared);
    let exists = cluster.phase == Phase::Existing || cluster.made.is_some();
    let record = app.tracker.cluster(&cluster.name);
    let exists =
        exists || record.installation.as_ref().is_some_and(|it| it.kubeconfig.is_some() && it.stage > Stage::Preparing);
    let nodes = if exists { cluster::nodes(&app, &declared).await } else { Ok(Vec::new()) };
    Ok(Json(ClusterStatus {
        operators: if exists && nodes.is_ok() { openshift::operators(&app, &declared).await } else { Vec::new() },
        balancer: app.balancer.status(&cluster.name),
        cluster,
        unreachable: nodes.as_ref().err().cloned(),
        nodes: nodes.unwrap_or_default(),
    }))
}

pub(super) async fn kubeconfig(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Secret>, ApiError> {
    credential(&app, name, "kubeconfig", |record| match &record.installation {
        Some(installation) => installation.kubeconfig.clone(),
        None => record.founded.as_ref().map(|founded| founded.kubeconfig.clone()),
    })
}

pub(super) async fn kubeadmin_password(
    State(app): State<App>,
    Path(name): Path<String>,
) -> Result<Json<Secret>, ApiError> {
    credential(&app, name, "password of kubeadmin", |record| record.installation.as_ref()?.kubeadmin_password.clone())
}

fn credential(
    app: &App,
    name: String,
    what: &'static str,
    read: fn(&ClusterRecord) -> Option<Secret>,
) -> Result<Json<Secret>, ApiError> {
    let cluster = find(app, name)?;
    if !cluster.is_own() {
        return Err(OrderError::NotOwn(cluster.name.clone()).into());
    }
    let unborn =
        || ApiError::NoCredential { name: cluster.name.clone(), what, why: ClusterView::of(app, &cluster).status };
    Ok(Json(read(&app.tracker.cluster(&cluster.name)).ok_or_else(unborn)?))
}

pub(super) async fn checks(State(app): State<App>) -> Json<Vec<ClusterCheck>> {
    Json(cluster::check_all(&app).await)
}

/// What came of it, line by line.
type Told = Result<Json<Vec<String>>, ApiError>;

pub(super) async fn create(State(app): State<App>, Path(name): Path<String>, Query(options): Query<Options>) -> Told {
    let cluster = find(&app, name)?;
    if cluster.openshift.is_some() {
        return to_its_end(async move { openshift::create(&app, &cluster, options).await }).await.map(Json);
    } else if options.wipe || options.dry_run || options.no_power {
        return Err(ApiError::OrdersNothing(cluster.name.clone()));
    }
    let unfetched = cluster::create(&app, &cluster).await?.map(|why| format!("still to be mended: {why}"));
    let ClusterView { name, phase, members, .. } = ClusterView::of(&app, &cluster);
    let first = match phase {
        Phase::Pending => {
            format!("cluster {name} forms as its machines are installed; one that still runs is taken up as it is")
        }
        _ => format!("cluster {name} exists already; `muster cluster rebuild {name} --wipe` makes a new one"),
    };
    let members = members.iter().map(|it| format!("{}: {}", it.name, it.status));
    Ok(Json([first].into_iter().chain(members).chain(unfetched).collect()))
}

pub(super) async fn rebuild(State(app): State<App>, Path(name): Path<String>, Query(options): Query<Options>) -> Told {
    let cluster = find(&app, name)?;
    let name = &cluster.name;
    if !options.wipe {
        return Err(ApiError::NeedsWipe(name.clone()));
    }
    if cluster.openshift.is_some() {
        return to_its_end(async move { openshift::rebuild(&app, &cluster, options).await }).await.map(Json);
    }
    if !options.no_power {
        let members = Vec::from_iter(app.config().members(name).map(|(machine, _)| machine.clone()));
        super::power::check_answers(&app, members.into_iter()).await?;
    }
    let forecasts = cluster::rebuild(&app, &cluster, options.dry_run, !options.no_power).await?;
    let by_hand = forecasts.iter().filter(|(machine, _)| options.no_power || machine.bmc.is_none());
    let restarts = match by_hand.map(|(machine, _)| machine.name.as_str()).collect::<Vec<_>>() {
        none if none.is_empty() => "muster restarts each machine;".to_owned(),
        all if all.len() == forecasts.len() => "restart each machine from the network, and".to_owned(),
        some => format!("muster restarts those with a `bmc`; restart {} from the network, and", some.join(", ")),
    };
    let lines = forecasts
        .into_iter()
        .map(|(machine, forecast)| format!("{}: {}", machine.name, forecast.in_words(true, false)));
    let last = match options.dry_run {
        true => "dry run: all is checked and fetched, and nothing is ordered".to_owned(),
        false => {
            format!("all of {name} is ordered to reinstall; {restarts} follow with `muster cluster status {name}`")
        }
    };
    Ok(Json(lines.chain([last]).collect()))
}

pub(super) async fn destroy(State(app): State<App>, Path(name): Path<String>, Query(options): Query<Options>) -> Told {
    let cluster = find(&app, name)?;
    let name = &cluster.name.clone();
    if cluster.openshift.is_some() {
        let removed = to_its_end(async move { openshift::destroy(&app, &cluster, options).await }).await?;
        let done = (!options.dry_run).then(|| format!("cluster {name} is destroyed. Its machines run on untouched"));
        let verb = if options.dry_run { "" } else { "removed " };
        return Ok(Json(removed.iter().map(|it| format!("{verb}{it}")).chain(done).collect()));
    }
    cluster::destroy(&app, &cluster, options.dry_run).await?;
    let done = format!(
        "cluster {name} is destroyed. Its machines run on untouched, and `muster cluster create {name}` would take them up again"
    );
    Ok(Json(Vec::from_iter((!options.dry_run).then_some(done))))
}
