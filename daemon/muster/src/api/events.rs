//! Events, by the page and as a stream.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{Query, State},
    http::HeaderMap,
};
use futures_util::{StreamExt, stream};
use muster_core::name::MachineName;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::{ApiError, gate::Caller, stream::Messages};
use crate::{
    app::App,
    store::{
        StoreError,
        events::{self, Event, EventId},
    },
};

/// How long a request for news stays open when there is none.
const LONG_POLL: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PageFilter {
    machine: Option<MachineName>,
    /// The last id that the caller has.
    #[serde(default)]
    after: EventId,
    /// Wait up to five seconds for news, where there is none.
    #[serde(default)]
    wait: bool,
    /// With `machine`: its last page, whatever `after` is.
    #[serde(default)]
    latest: bool,
}

pub(super) async fn page(
    State(app): State<App>,
    Query(filter): Query<PageFilter>,
) -> Result<Json<Vec<Event>>, ApiError> {
    Ok(Json(match filter {
        PageFilter { machine: Some(name), latest: true, .. } => {
            app.store.run(move |db| events::latest(db, &name)).await?
        }
        PageFilter { latest: true, .. } => return Err(ApiError::BadSelector("`latest` needs `machine`".to_owned())),
        PageFilter { machine, after, wait: true, .. } => {
            timeout(LONG_POLL, news(&app, machine, after)).await.unwrap_or(Ok(Vec::new()))?
        }
        PageFilter { machine, after, .. } => {
            app.store.run(move |db| events::after(db, machine.as_ref(), after)).await?
        }
    }))
}

/// Never empty.
async fn news(app: &App, machine: Option<MachineName>, after: EventId) -> Result<Vec<Event>, StoreError> {
    let mut changes = app.tracker.changes();
    loop {
        let machine = machine.clone();
        let page = app.store.run(move |db| events::after(db, machine.as_ref(), after)).await?;
        if !page.is_empty() {
            return Ok(page);
        }
        let _ = changes.changed().await;
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StreamFilter {
    machine: Option<MachineName>,
    /// 0 gives all that is kept. Without it or the header `Last-Event-ID`, only new events come.
    after: Option<EventId>,
}

pub(super) async fn stream(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(StreamFilter { machine, after }): Query<StreamFilter>,
    headers: HeaderMap,
) -> Result<Messages<Event>, ApiError> {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()).map(EventId);
    let after = match resumed.or(after) {
        Some(after) => after,
        None => app.store.run(events::newest).await?,
    };
    let pages = stream::unfold((app.clone(), machine, after), async |(app, machine, after)| {
        let page = news(&app, machine.clone(), after).await.ok()?;
        let last = page.last()?.id;
        Some((stream::iter(page), (app, machine, last)))
    });
    Messages::of(app, caller, pages.flatten().map(|event| (Some(event.id.0), event)))
}
