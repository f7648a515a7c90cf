//! The administrative API. Whoever can open its Unix socket is an administrator.

mod cluster_view;
mod clusters;
mod explain;
mod face;
mod machines;
mod networks;
mod orders;
mod power;
mod view;
mod vms;

use std::{collections::BTreeMap, time::Duration};

use axum::{
    Json, Router,
    extract::{Query, State, rejection::JsonRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub use cluster_view::{ClusterStatus, ClusterView, Phase};
pub use explain::{Explanation, Moment};
pub use face::FaceView;
use jiff::Timestamp;
pub use machines::SshAccess;
use muster_core::{
    digest::Sha256,
    firmware::Loader,
    lifecycle::Input,
    mac::MacAddr,
    name::{ClusterName, MachineName},
};
pub use networks::{NetworkView, NetworksView};
pub use orders::{Done, Replacement};
pub use power::{PowerRequest, PowerView};
use serde::{Deserialize, Serialize};
pub use view::{InstallView, MachineView, OrderView, RescueView};
pub use vms::Destruction;

use crate::{
    app::App,
    cluster::{CannotLeave, OrderError},
    error::chain,
    loaders::LoaderError,
    metrics,
    power::PowerError,
    reload::{self, ReloadError, Reloaded},
    roster::RosterError,
    store::{
        StoreError,
        events::{self, Event, EventId},
        leases::{self, Lease},
    },
    tracker::ApplyError,
};

/// How long a request for news stays open when there is none.
const LONG_POLL: Duration = Duration::from_secs(5);

pub fn routes(app: App) -> Router {
    Router::new()
        .route("/v1/machines", get(machines::list).post(machines::add))
        .route("/v1/machines/{name}", get(machines::show).delete(machines::remove))
        .route("/v1/machines/{name}/install", post(orders::install))
        .route("/v1/machines/{name}/rescue", post(orders::rescue))
        .route("/v1/machines/{name}/cancel", post(async |app, name| orders::command(app, name, Input::Cancel).await))
        .route("/v1/machines/{name}/resume", post(orders::resume))
        .route("/v1/machines/{name}/replace", post(orders::replace))
        .route("/v1/machines/{name}/power", post(power::request))
        .route("/v1/machines/{name}/logs", get(machines::logs))
        .route("/v1/machines/{name}/ssh", get(machines::ssh_access))
        .route("/v1/machines/{name}/guestinfo", get(machines::guestinfo))
        .route("/v1/explain/{who}", get(explain::explain))
        .route("/v1/networks", get(networks::list))
        .route("/v1/cluster-checks", get(async |State(app): State<App>| Json(crate::cluster::check_all(&app).await)))
        .route("/v1/events", get(list_events))
        .route("/v1/leases", get(list_leases))
        .route("/v1/ipxe/refresh", post(refresh_loaders))
        .route("/v1/redfish", get(face::show))
        .route("/v1/reload", post(reload))
        .merge(clusters::routes())
        .merge(vms::routes())
        .merge(metrics::routes())
        .with_state(app)
}

#[derive(Debug, thiserror::Error)]
enum ApiError {
    #[error(
        "no machine is named {0:?}; `muster machine list` shows those that the daemon knows, and `muster explain` takes any MAC"
    )]
    NoSuchMachine(String),
    #[error("{0} has not reported an SSH server yet; `muster machine show {0}` says where it is")]
    NoSsh(MachineName),
    #[error("{0} is discovered, and not declared; `muster machine add NAME --mac {0}` adopts it")]
    NotDeclared(MacAddr),
    #[error("no cluster is named {0:?}; `muster cluster list` shows those that the daemon knows")]
    NoSuchCluster(String),
    #[error("cluster {name} has no {what} now: {why}")]
    NoCredential { name: ClusterName, what: &'static str, why: String },
    #[error(
        "for a kubeadm cluster, `create` orders nothing and takes no flags; `muster cluster rebuild {0} --wipe` does"
    )]
    OrdersNothing(ClusterName),
    #[error("{0} has no Ignition to point to now: {1}")]
    NoBerth(MachineName, String),
    #[error("{}", chain(.0))]
    Openshift(#[from] crate::openshift::Error),
    #[error("a rebuild erases every member's disk; to do that, run `muster cluster rebuild {0} --wipe`")]
    NeedsWipe(ClusterName),
    #[error("the daemon's configuration gives {0} other MACs than these; put them in its file first")]
    OtherCards(MachineName),
    #[error("nothing is ordered, since {name} could not be restarted: {why}; to restart it yourself, add `--no-power`")]
    CannotRestart { name: MachineName, why: PowerError },
    #[error(transparent)]
    Power(#[from] PowerError),
    #[error(transparent)]
    Vm(#[from] vms::VmError),
    #[error(transparent)]
    Cluster(#[from] OrderError),
    #[error(transparent)]
    CannotLeave(#[from] CannotLeave),
    #[error(transparent)]
    Roster(#[from] RosterError),
    #[error("{refused}:\n{0}", refused = reload::REFUSED)]
    Reload(#[from] ReloadError),
    #[error("{}", .0.body_text())]
    BadBody(#[from] JsonRejection),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{}", chain(.0))]
    Loaders(#[from] LoaderError),
}

#[derive(Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: String,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NoSuchMachine(_) | Self::NoSuchCluster(_) => StatusCode::NOT_FOUND,
            Self::BadBody(_) => StatusCode::BAD_REQUEST,
            Self::Roster(RosterError::File { .. } | RosterError::Apply(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Power(PowerError::Fault(_) | PowerError::Apply(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Self::NoSsh(_)
            | Self::CannotRestart { .. }
            | Self::Power(_)
            | Self::Vm(_)
            | Self::NoCredential { .. }
            | Self::OrdersNothing(_)
            | Self::NoBerth(..)
            | Self::Openshift(_)
            | Self::NeedsWipe(_)
            | Self::OtherCards(_)
            | Self::Cluster(_)
            | Self::CannotLeave(_)
            | Self::NotDeclared(_)
            | Self::Roster(_)
            | Self::Reload(_)
            | Self::Apply(ApplyError::Refused(_)) => StatusCode::CONFLICT,
            Self::Apply(_) | Self::Store(_) | Self::Loaders(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(ErrorBody { error: self.to_string() })).into_response()
    }
}

#[derive(Deserialize)]
struct EventFilter {
    machine: Option<MachineName>,
    #[serde(default)]
    after: EventId,
    /// Wait a while for news, where there is none.
    #[serde(default)]
    wait: bool,
}

async fn list_events(State(app): State<App>, Query(filter): Query<EventFilter>) -> Result<Json<Vec<Event>>, ApiError> {
    let mut changes = app.tracker.changes();
    let give_up = tokio::time::Instant::now() + LONG_POLL;
    loop {
        let machine = filter.machine.clone();
        let page = app.store.run(move |db| events::after(db, machine.as_ref(), filter.after)).await?;
        if !page.is_empty() || !filter.wait || tokio::time::timeout_at(give_up, changes.changed()).await.is_err() {
            return Ok(Json(page));
        }
    }
}

async fn list_leases(State(app): State<App>) -> Result<Json<Vec<Lease>>, ApiError> {
    Ok(Json(app.store.run(|db| leases::list(db, Timestamp::now())).await?))
}

/// The checksum of each loader that is served, by its name.
pub type ServedLoaders = BTreeMap<String, Sha256>;

async fn refresh_loaders(State(app): State<App>) -> Result<Json<ServedLoaders>, ApiError> {
    app.loaders.refresh(&app.config().server).await?;
    Ok(Json(Loader::all().filter_map(|loader| Some((loader.to_string(), app.loaders.get(loader)?.sha256))).collect()))
}

async fn reload(State(app): State<App>) -> Result<Json<Reloaded>, ApiError> {
    Ok(Json(tokio::spawn(reload::reload(app)).await.map_err(|_| StoreError::Dropped)??))
}
