//! Why a request is not carried out.

use axum::{
    Json,
    body::to_bytes,
    extract::rejection::JsonRejection,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use muster_core::{
    mac::MacAddr,
    name::{ClusterName, MachineName},
    text::printable,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{export::ExportError, vms};
use crate::{
    app::App,
    cluster::{CannotLeave, OrderError},
    config::spelling::did_you_mean,
    error::chain,
    images::ImageError,
    import::ImportError,
    loaders::LoaderError,
    power::PowerError,
    preview::PreviewError,
    reload::{self, ReloadError},
    roster::RosterError,
    store::StoreError,
    tokens::TokenError,
    tracker::ApplyError,
};

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error(
        "no machine is named \"{who}\"; {hint}`muster machine list` shows those that the daemon knows, and `muster explain` takes any MAC"
    )]
    NoSuchMachine { who: String, hint: String },
    #[error("no machine fits {0}; `muster machine list` shows them")]
    NoneFits(String),
    #[error("there is no {what} named \"{name}\"; {hint}{list}")]
    NoSuch { what: &'static str, name: String, hint: String, list: &'static str },
    #[error("{0}")]
    BadSelector(String),
    #[error("too many streams are open; close a dashboard or another follower, or give each a token of its own")]
    TooManyStreams,
    #[error("{0} has not reported an SSH server yet; `muster machine show {0}` says where it is")]
    NoSsh(MachineName),
    #[error("no address of {0} is known; give it `ip`, or wait for its lease")]
    NoAddress(MachineName),
    #[error("{0} is discovered, and not declared; `muster machine add NAME --mac {0}` adopts it")]
    NotDeclared(MacAddr),
    #[error("no cluster is named \"{name}\"; {hint}`muster cluster list` shows those that the daemon knows")]
    NoSuchCluster { name: String, hint: String },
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
    #[error(
        "a hold would cut the power of {name}, and it is {work}; add `--no-power`, and restart it once it can be spared"
    )]
    InUse { name: MachineName, work: &'static str },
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
    #[error("{}", chain(.0))]
    Image(#[from] ImageError),
    #[error(transparent)]
    Import(ImportError),
    #[error(transparent)]
    Export(#[from] ExportError),
    #[error("{}", chain(.0))]
    Preview(#[from] PreviewError),
    #[error(transparent)]
    Token(#[from] TokenError),
}

impl From<ImportError> for ApiError {
    fn from(error: ImportError) -> Self {
        match error {
            ImportError::Roster(error) => error.into(),
            ImportError::Store(error) => error.into(),
            faults => Self::Import(faults),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ErrorBody {
    /// The cause and the mend.
    pub error: String,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NoSuchMachine { .. }
            | Self::NoSuchCluster { .. }
            | Self::NoSuch { .. }
            | Self::NoneFits(_)
            | Self::Token(TokenError::Unknown(_)) => StatusCode::NOT_FOUND,
            Self::BadBody(ref why) if why.status() == StatusCode::PAYLOAD_TOO_LARGE => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BadBody(_) | Self::BadSelector(_) => StatusCode::BAD_REQUEST,
            Self::TooManyStreams => StatusCode::TOO_MANY_REQUESTS,
            Self::Token(TokenError::Store(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Roster(RosterError::File { .. } | RosterError::Apply(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Power(PowerError::Fault(_) | PowerError::Apply(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Self::NoSsh(_)
            | Self::NoAddress(_)
            | Self::CannotRestart { .. }
            | Self::InUse { .. }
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
            | Self::Image(_)
            | Self::Import(_)
            | Self::Export(_)
            | Self::Preview(_)
            | Self::Token(_)
            | Self::Apply(ApplyError::Refused(_)) => StatusCode::CONFLICT,
            Self::Apply(_) | Self::Store(_) | Self::Loaders(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        refusal(status, self)
    }
}

impl ApiError {
    pub fn no_such_machine(app: &App, who: &str) -> Self {
        let hint = did_you_mean(who, app.config().machines.keys().map(MachineName::as_str));
        Self::NoSuchMachine { who: printable(who, 100), hint }
    }

    pub fn no_such_cluster(app: &App, name: &str) -> Self {
        let hint = did_you_mean(name, app.config().clusters.keys().map(ClusterName::as_str));
        Self::NoSuchCluster { name: printable(name, 100), hint }
    }
}

pub(super) fn refusal(status: StatusCode, error: impl ToString) -> Response {
    (status, Json(ErrorBody { error: error.to_string() })).into_response()
}

/// axum's own refusals are plain text, or empty.
pub(super) async fn in_json(response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (head, body) = response.into_parts();
    let text = to_bytes(body, 64 << 10).await.unwrap_or_default();
    let mut response = match String::from_utf8_lossy(&text) {
        text if text.is_empty() => refusal(head.status, format!("{}; /v1/openapi.json has the routes", head.status)),
        text => refusal(head.status, printable(&text, 1000)),
    };
    response.headers_mut().extend(head.headers.get(header::ALLOW).map(|methods| (header::ALLOW, methods.clone())));
    response
}

/// In a task of its own: a caller that hangs up must not leave it half done.
pub(super) async fn to_its_end<T: Send + 'static, E: Send + 'static>(
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, ApiError>
where
    ApiError: From<E>,
{
    Ok(tokio::spawn(work).await.map_err(|_| ApiError::Store(StoreError::Dropped))??)
}
