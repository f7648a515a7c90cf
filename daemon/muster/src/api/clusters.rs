//! Clusters as operators see them, and what they ask of one.

use std::{fmt, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    routing::{get, post},
};
use jiff::Timestamp;
use muster_core::{
    cluster::{Ahead, HostPort, Role},
    lifecycle::{self, Standing},
    name::{ClusterName, MachineName},
    secret::Secret,
};
use serde::{Deserialize, Serialize};

use super::{ApiError, orders::in_words};
use crate::{
    app::App,
    balancer::ListenerStatus,
    cluster::{self, NodeView, OrderError},
    config::Cluster,
    tracker::declared,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterView {
    pub name: ClusterName,
    pub kind: String,
    pub phase: Phase,
    /// Why it is in that phase, or what is awaited.
    pub status: String,
    pub version: Option<String>,
    pub endpoint: Option<String>,
    pub made: Option<Timestamp>,
    pub joined: usize,
    pub members: Vec<MemberView>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// muster did not make it.
    Existing,
    /// `kubeadm init` has not succeeded yet.
    Pending,
    Forming,
    /// Every member has joined, and every manifest is applied.
    Ready,
    Destroyed,
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MemberView {
    pub name: MachineName,
    pub role: Role,
    pub state: lifecycle::State,
    pub status: String,
}

/// With what the cluster itself says now.
#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterStatus {
    #[serde(flatten)]
    pub cluster: ClusterView,
    pub nodes: Vec<NodeView>,
    /// Why there are none.
    pub unreachable: Option<String>,
    pub balancer: Vec<ListenerStatus>,
}

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/v1/clusters", get(list))
        .route("/v1/clusters/{name}", get(status))
        .route("/v1/clusters/{name}/kubeconfig", get(kubeconfig))
        .route("/v1/clusters/{name}/create", post(create))
        .route("/v1/clusters/{name}/rebuild", post(rebuild))
        .route("/v1/clusters/{name}/destroy", post(destroy))
}

impl ClusterView {
    fn of(app: &App, cluster: &Cluster) -> Self {
        let (config, name) = (app.config(), &cluster.name);
        let (record, upkeep) = (app.tracker.cluster(name), cluster::upkeep(app, name));
        let founded = record.founded.as_ref().filter(|_| cluster.is_own());
        let mut members = Vec::from_iter(config.members(name).map(|(machine, role)| {
            let record = app.tracker.record(&machine.name);
            let is_founder = record.standing() == Some(Standing::Founding);
            let status = record.status(&declared(machine));
            (is_founder, MemberView { name: machine.name.clone(), role, state: record.state, status })
        }));
        members.sort_by_key(|(_, member)| member.role);
        let missing = members.iter().filter(|(_, member)| member.state != lifecycle::State::Joined);
        let joined = members.len() - missing.clone().count();
        // The one that the others are most likely waiting for.
        let awaited = missing.min_by_key(|(is_founder, it)| (it.state != lifecycle::State::Failed, !is_founder));
        let awaited = awaited.map(|(_, member)| format!("{} is {}: {}", member.name, member.state, member.status));

        let made_with = founded.and_then(|founded| cluster::endpoint_of(&founded.kubeconfig));
        let has_control_plane = members.iter().any(|(_, member)| member.role == Role::ControlPlane);
        let is_furnished = founded.is_some_and(|founded| upkeep.furnished == Some(founded.at));
        let unheld = app
            .balancer
            .status(name)
            .into_iter()
            .find_map(|it| Some(format!("{} is not served: {}", it.address, it.trouble?)));
        let trouble = cluster::awaits_rebuild(app, cluster).or(unheld).or(upkeep.trouble).or(awaited);
        let (phase, status) = match founded {
            _ if !cluster.is_own() => (Phase::Existing, trouble.unwrap_or("every member has joined".to_owned())),
            _ if record.destroyed => (Phase::Destroyed, Ahead::Destroyed(name.clone()).to_string().replacen("its cluster", "it", 1)),
            None if !has_control_plane => (Phase::Pending, Ahead::NoControlPlane(name.clone()).to_string()),
            None => (Phase::Pending, trouble.unwrap_or_else(|| format!("its members are nodes of an earlier cluster; run `muster resume --from join` on them, or `muster cluster rebuild {name} --wipe`"))),
            Some(_) if is_furnished && trouble.is_none() => (Phase::Ready, "every member has joined, and every manifest is applied".to_owned()),
            Some(_) => (Phase::Forming, trouble.unwrap_or("applying its manifests".to_owned())),
        };
        Self {
            name: name.clone(),
            kind: "kubeadm".to_owned(),
            phase,
            status,
            version: cluster.version.clone(),
            endpoint: made_with.or(cluster.shared_endpoint()).as_ref().map(HostPort::to_string),
            made: founded.map(|founded| founded.at),
            joined,
            members: members.into_iter().map(|(_, member)| member).collect(),
        }
    }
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
    let nodes = if exists { cluster::nodes(&app, &declared).await } else { Ok(Vec::new()) };
    Ok(Json(ClusterStatus {
        balancer: app.balancer.status(&cluster.name),
        cluster,
        unreachable: nodes.as_ref().err().cloned(),
        nodes: nodes.unwrap_or_default(),
    }))
}

async fn kubeconfig(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Secret>, ApiError> {
    let cluster = find(&app, name)?;
    if !cluster.is_own() {
        return Err(OrderError::NotOwn(cluster.name.clone()).into());
    }
    let founded = app.tracker.cluster(&cluster.name).founded.clone();
    let unborn = || ApiError::NoKubeconfig { name: cluster.name.clone(), why: ClusterView::of(&app, &cluster).status };
    Ok(Json(founded.ok_or_else(unborn)?.kubeconfig))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    wipe: bool,
    dry_run: bool,
}

/// What came of it, line by line.
type Told = Result<Json<Vec<String>>, ApiError>;

async fn create(State(app): State<App>, Path(name): Path<String>) -> Told {
    let cluster = find(&app, name)?;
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
    let forecasts = cluster::rebuild(&app, &cluster, options.dry_run).await?;
    let lines = forecasts
        .into_iter()
        .map(|(machine, forecast)| format!("{}: {}", machine.name, in_words(forecast, true, false)));
    let last = match options.dry_run {
        true => "dry run: all is checked and fetched, and nothing is ordered".to_owned(),
        false => format!(
            "all of {name} is ordered to reinstall; restart each machine from the network, and follow with `muster cluster status {name}`"
        ),
    };
    Ok(Json(lines.chain([last]).collect()))
}

async fn destroy(State(app): State<App>, Path(name): Path<String>, Query(options): Query<Options>) -> Told {
    let cluster = find(&app, name)?;
    let name = &cluster.name;
    cluster::destroy(&app, &cluster, options.dry_run).await?;
    let done = format!(
        "cluster {name} is destroyed. Its machines run on untouched, and `muster cluster create {name}` would take them up again"
    );
    Ok(Json(Vec::from_iter((!options.dry_run).then_some(done))))
}
