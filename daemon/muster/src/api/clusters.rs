//! What an operator asks about a cluster, and of one.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    routing::{get, post},
};
use muster_core::{
    cluster::{ClusterRecord, Stage},
    name::ClusterName,
    secret::Secret,
};

use super::{
    ApiError,
    cluster_view::{ClusterStatus, ClusterView, Phase},
};
use crate::{
    app::App,
    cluster::{self, OrderError},
    config::Cluster,
    openshift::{self, Options},
    store::StoreError,
};

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1/clusters", get(list))
        .route("/v1/clusters/{name}", get(status))
        .route("/v1/clusters/{name}/kubeconfig", get(kubeconfig))
        .route("/v1/clusters/{name}/kubeadmin-password", get(kubeadmin_password))
        .route("/v1/clusters/{name}/create", post(create))
        .route("/v1/clusters/{name}/rebuild", post(rebuild))
        .route("/v1/clusters/{name}/destroy", post(destroy))
}

fn find(app: &App, name: String) -> Result<Arc<Cluster>, ApiError> {
    let found = name.parse::<ClusterName>().ok().and_then(|name| app.config().clusters.get(&name).cloned());
    found.ok_or(ApiError::NoSuchCluster(name))
}

async fn list(State(app): State<App>) -> Json<Vec<ClusterView>> {
    Json(app.config().clusters.values().map(|cluster| ClusterView::of(&app, cluster)).collect())
}

async fn status(State(app): State<App>, Path(name): Path<String>) -> Result<Json<ClusterStatus>, ApiError> {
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

async fn kubeconfig(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Secret>, ApiError> {
    credential(&app, name, "kubeconfig", |record| match &record.installation {
        Some(installation) => installation.kubeconfig.clone(),
        None => record.founded.as_ref().map(|founded| founded.kubeconfig.clone()),
    })
}

async fn kubeadmin_password(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Secret>, ApiError> {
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

/// In a task of its own: a caller that hangs up must not leave an installer's work half done.
async fn detached(order: impl Future<Output = Result<Vec<String>, openshift::Error>> + Send + 'static) -> Told {
    Ok(Json(tokio::spawn(order).await.map_err(|_| StoreError::Dropped)??))
}

/// What came of it, line by line.
type Told = Result<Json<Vec<String>>, ApiError>;

async fn create(State(app): State<App>, Path(name): Path<String>, Query(options): Query<Options>) -> Told {
    let cluster = find(&app, name)?;
    if cluster.openshift.is_some() {
        return detached(async move { openshift::create(&app, &cluster, options).await }).await;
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

async fn rebuild(State(app): State<App>, Path(name): Path<String>, Query(options): Query<Options>) -> Told {
    let cluster = find(&app, name)?;
    let name = &cluster.name;
    if !options.wipe {
        return Err(ApiError::NeedsWipe(name.clone()));
    }
    if cluster.openshift.is_some() {
        return detached(async move { openshift::rebuild(&app, &cluster, options).await }).await;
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

async fn destroy(State(app): State<App>, Path(name): Path<String>, Query(options): Query<Options>) -> Told {
    let cluster = find(&app, name)?;
    let name = &cluster.name.clone();
    if cluster.openshift.is_some() {
        let Json(removed) = detached(async move { openshift::destroy(&app, &cluster, options).await }).await?;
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
