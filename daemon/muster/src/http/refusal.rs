//! Every way in which the boot port says no.

use axum::{
    Extension, Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use muster_core::lifecycle::{self, BadReport};
use serde_json::json;
use tracing::field::display;

use super::connection::Ends;
use crate::{
    boot_files::Denial, error::chain, journal::MessageId, render::RenderError, store::StoreError, tracker::ApplyError,
};

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("there is no such file")]
    NoSuchFile,
    #[error("no machine of that name is declared")]
    NoSuchMachine,
    #[error("this is served only to the machine's own addresses")]
    NotItsAddress,
    #[error("the token is missing; it is part of `muster.status=` on the kernel command line")]
    NoToken,
    #[error("the token is not that of this machine's present install; boot it from the network again")]
    WrongToken,
    #[error("this install is over")]
    InstallOver,
    #[error("this machine's profile gives orders by SSH only")]
    SshOnly,
    #[error("an event is at most 256 KiB; send less of the log")]
    TooLarge,
    #[error("too many large events are under way; post it again")]
    TooManyEvents,
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("the body is not a JSON object: {0}")]
    BadJson(String),
    #[error(transparent)]
    BadStage(#[from] BadReport),
    #[error(transparent)]
    Lifecycle(lifecycle::Refusal),
    /// The cause names the controller's files, so it goes to the operator and not to the caller.
    #[error("muster cannot serve this now; its log says why")]
    Unavailable,
    /// The same, where nothing has been logged yet.
    #[error("{}", Self::Unavailable)]
    Faulty(Fault),
}

/// Goes with the response to [`log_fault`], which knows who asked.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    id: Option<MessageId>,
    cause: String,
}

pub(super) async fn log_fault(Extension(ends): Extension<Ends>, response: Response) -> Response {
    if let Some(Fault { id, cause }) = response.extensions().get() {
        let (ip, topic) = (display(ends.peer), id.map_or("", MessageId::code));
        tracing::error!(ip, stage = "refused", id = id.map(display), topic, "cannot be answered: {cause}");
    }
    response
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NoSuchFile | Self::NoSuchMachine => StatusCode::NOT_FOUND,
            Self::NoToken => StatusCode::UNAUTHORIZED,
            Self::NotItsAddress | Self::WrongToken | Self::InstallOver | Self::SshOnly => StatusCode::FORBIDDEN,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::BadJson(_) | Self::BadStage(_) => StatusCode::BAD_REQUEST,
            Self::Lifecycle(_) => StatusCode::CONFLICT,
            Self::TooManyEvents | Self::Unavailable | Self::Faulty(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut response = (status, Json(json!({"ok": false, "error": self.to_string()}))).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Self::Faulty(fault) = self {
            response.extensions_mut().insert(fault);
        }
        response
    }
}

impl Refusal {
    pub fn unusable_image(cause: String) -> Self {
        Self::Faulty(Fault { id: Some(MessageId::ImageUnusable), cause })
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::NotFound => Self::NoSuchFile,
            Denial::NotItsAddress { .. } => Self::NotItsAddress,
            Denial::Unavailable(_) => Self::Unavailable,
        }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Faulty(Fault { id: Some(MessageId::StoreFailing), cause: chain(&error) })
    }
}

impl From<RenderError> for Refusal {
    fn from(error: RenderError) -> Self {
        Self::Faulty(Fault { id: None, cause: chain(&error) })
    }
}

impl From<ApplyError> for Refusal {
    fn from(error: ApplyError) -> Self {
        match error {
            ApplyError::Refused(refusal) => Self::Lifecycle(refusal),
            ApplyError::StaleToken => Self::WrongToken,
            ApplyError::Store(error) => error.into(),
        }
    }
}
