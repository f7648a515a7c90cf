//! Errors, in the form that Redfish gives them.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use muster_core::power::FaultKind;
use serde_json::json;

use crate::{error::chain, power::PowerError};

/// No text holds a `PowerState`: a fence agent reads the body whatever the status.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("a right user name and password, or a session's token, is needed")]
    NoLogin,
    #[error("there is no such resource")]
    NotFound,
    #[error("this resource takes only {0}")]
    Method(&'static str),
    #[error("the body must be sent as application/json")]
    NotJson,
    #[error("the body is too long, or has not come whole")]
    BodyLost,
    #[error("the body is not what this takes: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("{0}")]
    Value(String),
    #[error("{0}; try again")]
    Unavailable(&'static str),
    #[error("{}", chain(.0))]
    Power(#[from] PowerError),
}

impl Refusal {
    /// With its id in the standard's Base registry.
    fn status(&self) -> (StatusCode, &'static str) {
        let unavailable = (StatusCode::SERVICE_UNAVAILABLE, "ServiceTemporarilyUnavailable");
        match self {
            Self::NoLogin => (StatusCode::UNAUTHORIZED, "NoValidSession"),
            Self::NotFound | Self::Power(PowerError::NoBmc) => (StatusCode::NOT_FOUND, "ResourceMissingAtURI"),
            Self::Method(_) => (StatusCode::METHOD_NOT_ALLOWED, "GeneralError"),
            Self::NotJson => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "GeneralError"),
            Self::BodyLost => (StatusCode::PAYLOAD_TOO_LARGE, "GeneralError"),
            Self::Malformed(error) if error.is_data() => (StatusCode::BAD_REQUEST, "GeneralError"),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "MalformedJSON"),
            Self::Value(_) => (StatusCode::BAD_REQUEST, "PropertyValueNotInList"),
            Self::Unavailable(_) => unavailable,
            Self::Power(PowerError::Fault(fault)) => match fault.kind {
                FaultKind::Unsupported => (StatusCode::BAD_REQUEST, "ActionNotSupported"),
                FaultKind::Busy | FaultKind::Unreachable => unavailable,
                _ => (StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
            },
            Self::Power(PowerError::Apply(_)) => (StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
            Self::Power(_) => (StatusCode::CONFLICT, "GeneralError"),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let ((status, id), text) = (self.status(), self.to_string());
        let id = format!("Base.1.0.{id}");
        let message = json!({"MessageId": id, "Message": text, "Severity": "Critical"});
        let body = json!({"error": {"code": id, "message": text, "@Message.ExtendedInfo": [message]}});
        let mut response = (status, Json(body)).into_response();
        let more = match self {
            Self::NoLogin => Some((header::WWW_AUTHENTICATE, "Basic realm=\"muster\"")),
            Self::Method(allowed) => Some((header::ALLOW, allowed)),
            _ => None,
        };
        response.headers_mut().extend(more.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
