//! Making and revoking tokens.

use axum::{
    Extension, Json,
    extract::{Path, State, rejection::JsonRejection},
};
use muster_core::{name::TokenName, secret::Secret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, error::to_its_end, gate::Caller};
use crate::{
    app::App,
    store::tokens::{Token, TokenRole},
};

#[derive(Serialize, JsonSchema)]
pub(super) struct Whoami {
    /// `None` on the Unix socket.
    token: Option<TokenName>,
    role: TokenRole,
    version: &'static str,
    /// That of `[server]`.
    domain: Option<String>,
}

pub(super) async fn whoami(State(app): State<App>, Extension(caller): Extension<Caller>) -> Json<Whoami> {
    let (token, role) = match caller {
        Caller::OnSocket => (None, TokenRole::Admin),
        Caller::With(token) => (Some(token.name), token.role),
    };
    let domain = app.config().server.domain.as_ref().map(ToString::to_string);
    Json(Whoami { token, role, version: env!("CARGO_PKG_VERSION"), domain })
}

pub(super) async fn list(State(app): State<App>) -> Json<Vec<Token>> {
    Json(app.tokens.list())
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: TokenName,
    pub role: TokenRole,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MadeToken {
    pub name: TokenName,
    pub role: TokenRole,
    /// It is told this once.
    pub token: Secret,
    /// Of the dashboard. `None` without `[api]`.
    pub url: Option<String>,
}

pub(super) async fn create(
    State(app): State<App>,
    new: Result<Json<NewToken>, JsonRejection>,
) -> Result<Json<MadeToken>, ApiError> {
    let (NewToken { name, role }, url) = (new?.0, app.config().api.as_ref().map(|api| api.url()));
    let made =
        async move { app.tokens.create(name.clone(), role).await.map(|token| MadeToken { name, role, token, url }) };
    to_its_end(made).await.map(Json)
}

/// Answers with what came of it.
pub(super) async fn revoke(State(app): State<App>, Path(name): Path<TokenName>) -> Result<Json<String>, ApiError> {
    let done = format!("the token {name} is revoked");
    to_its_end(async move { app.tokens.revoke(name).await.map(|()| Json(done)) }).await
}
