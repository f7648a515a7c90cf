//! The event sink.

use std::time::Duration;

use axum::{Extension, Json, body::Body, extract::State};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use muster_core::{lifecycle::Report, text::printable, trail::Step};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Refusal, connection::Ends, documents::Caller};
use crate::{app::App, tracker::Posted};

const EVENT_BYTES: usize = 256 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub(super) struct Acknowledgement {
    ok: bool,
    stage: String,
}

pub(super) async fn post(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    caller: Result<Caller, Refusal>,
    body: Body,
) -> Result<Json<Acknowledgement>, Refusal> {
    let answer = async { accept(&app, ends, caller?, body).await }.await;
    if let Err(refusal) = &answer
        && !matches!(refusal, Refusal::Lifecycle(_))
        && let Some(client) = app.client_at(ends.peer)
    {
        app.witness.note(&client, Step::EventRefused(refusal.to_string()));
    }
    answer
}

async fn accept(app: &App, ends: Ends, caller: Caller, body: Body) -> Result<Json<Acknowledgement>, Refusal> {
    let body = tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, EVENT_BYTES).collect())
        .await
        .map_err(|_| Refusal::TooSlow)?
        .map_err(|error| {
            if error.is::<LengthLimitError>() { Refusal::TooLarge } else { Refusal::BadJson("it was cut short".into()) }
        })?
        .to_bytes();
    // A log tail need not be UTF-8, and often quotes the kernel command line.
    let body = String::from_utf8_lossy(&body).replace(caller.token.expose(), "TOKEN");
    let fields: Map<String, Value> =
        serde_json::from_str(&body).map_err(|error| Refusal::BadJson(printable(&error.to_string(), 200)))?;
    let report = Report::read(&fields, ends.peer, *ends.server.ip())?;
    let stage = report.stage.name().to_owned();
    app.tracker.report(&caller.machine, report, Posted { token: caller.token, fields }).await?;
    Ok(Json(Acknowledgement { ok: true, stage }))
}
