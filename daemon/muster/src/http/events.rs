//! The event sink.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    body::{Body, HttpBody},
    extract::State,
    http::Uri,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use muster_core::{
    dhcp::ClientId,
    lifecycle::{self, Input, Report},
    text::printable,
    trail::Step,
};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use tracing::{field::display, info};

use super::{Refusal, connection::Ends, sender::Sender};
use crate::{app::App, journal::MessageId, net::Seats, tracker::Posted};

const EVENT_BYTES: usize = 256 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// An event of up to this size takes no more memory than its connection does.
const SMALL_BYTES: u64 = 16 << 10;
const LARGE_EVENTS: usize = 256;
const LARGE_EVENTS_PER_PEER: usize = 64;
/// Of the events on their way to the disk. Parsed, JSON can take thirty times its size.
/// Small ones have as much again, so that they do not queue behind large ones.
const PARSED_BYTES: usize = 512 << 10;

/// Bounds the memory of all events together.
#[derive(Clone)]
pub(super) struct Intake {
    large_events: Seats,
    parsed_bytes: Arc<[Semaphore; 2]>,
}

impl Intake {
    pub fn new() -> Self {
        let large_events = Seats::new(LARGE_EVENTS, LARGE_EVENTS_PER_PEER);
        Self { large_events, parsed_bytes: Arc::new([PARSED_BYTES; 2].map(Semaphore::new)) }
    }
}

#[derive(Serialize)]
pub(super) struct Acknowledgement {
    ok: bool,
    stage: String,
}

pub(super) async fn post(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    Extension(intake): Extension<Intake>,
    uri: Uri,
    sender: Result<Sender, Refusal>,
    body: Body,
) -> Result<Json<Acknowledgement>, Refusal> {
    let answer = async { accept(&app, &intake, ends, sender?, body).await }.await;
    if let Err(refusal) = &answer
        && !matches!(refusal, Refusal::Lifecycle(_))
    {
        let client = app.client_at(ends.peer).or_else(|| awaited(&app, &uri));
        let step = Step::EventRefused(format!("{refusal} (posted from {})", ends.peer));
        if !matches!(refusal, Refusal::Faulty(_)) {
            let (mac, id) = (client.as_ref().map(display), MessageId::RequestRefused);
            info!(mac, ip = %ends.peer, stage = "refused", %id, topic = "", "{step}");
        }
        if let Some(client) = client {
            app.witness.note(&client, step);
        }
    }
    answer
}

/// The machine in the path, while it is expected to report from wherever it has come up.
fn awaited(app: &App, uri: &Uri) -> Option<ClientId> {
    let machine = app.machine(uri.path().split('/').nth(1)?)?;
    let is_booting = app.tracker.record(&machine.name).state == lifecycle::State::Booting;
    is_booting.then(|| ClientId::Mac(machine.nics[0].mac))
}

async fn accept(
    app: &App,
    intake: &Intake,
    ends: Ends,
    sender: Sender,
    body: Body,
) -> Result<Json<Acknowledgement>, Refusal> {
    if body.size_hint().lower() > EVENT_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let is_large = body.size_hint().upper().is_none_or(|bytes| bytes > SMALL_BYTES);
    let _seat = is_large.then(|| intake.large_events.take(ends.peer).ok_or(Refusal::TooManyEvents)).transpose()?;
    let body = tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, EVENT_BYTES).collect())
        .await
        .map_err(|_| Refusal::TooSlow)?
        .map_err(|error| {
            if error.is::<LengthLimitError>() { Refusal::TooLarge } else { Refusal::BadJson("it was cut short".into()) }
        })?
        .to_bytes();
    let _room = intake.parsed_bytes[usize::from(is_large)].acquire_many(body.len() as u32).await;
    // A log tail need not be UTF-8, and often quotes the kernel command line.
    let body = String::from_utf8_lossy(&body);
    let token = match &sender {
        Sender::Trusted(machine) => app.tracker.record(&machine.name).attempt.as_ref().map(|it| it.token.clone()),
        other => other.token().cloned(),
    };
    let body = token.map_or_else(|| body.to_string(), |token| body.replace(token.expose(), "TOKEN"));
    let fields: Map<String, Value> =
        serde_json::from_str(&body).map_err(|error| Refusal::BadJson(printable(&error.to_string(), 200)))?;
    let report = Box::new(Report::read(&fields, ends.peer, *ends.server.ip())?);
    let stage = report.stage.name().to_owned();
    let posted = Posted { token: sender.token().cloned(), fields };
    match sender {
        Sender::Installer(machine, _) => app.tracker.report(&machine, Input::Report(report), posted).await?,
        Sender::Trusted(machine) => app.tracker.report(&machine, Input::TrustedReport(report), posted).await?,
        Sender::Rescue(machine, token) => {
            app.tracker.report(&machine, Input::RescueReport { token, report }, posted).await?;
        }
        Sender::Discovered(card, token) => app.discovery.report(card, token.expose(), &report).await?,
    }
    Ok(Json(Acknowledgement { ok: true, stage }))
}
