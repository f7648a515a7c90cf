//! Server-sent events.

use std::{convert::Infallible, marker::PhantomData, sync::LazyLock, time::Duration};

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::{Stream, StreamExt};
use muster_core::name::TokenName;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    ApiError,
    described::{Answer, Schemas},
    gate::Caller,
};
use crate::{app::App, config::Config, net::Seats};

const MOST_STREAMS: usize = 96;
const STREAMS_PER_TOKEN: usize = 32;
const KEEP_ALIVE: Duration = Duration::from_secs(15);

static SEATS: LazyLock<Seats<TokenName>> = LazyLock::new(|| Seats::new(MOST_STREAMS, STREAMS_PER_TOKEN));

/// Each message's data is a `T`.
pub(super) struct Messages<T>(Response, PhantomData<T>);

impl<T: Serialize> Messages<T> {
    /// Each item has the id after which a client may ask to go on. They end with the caller's right to them.
    pub fn of(
        app: App,
        caller: Caller,
        items: impl Stream<Item = (Option<i64>, T)> + Send + 'static,
    ) -> Result<Self, ApiError> {
        let seat = match &caller {
            Caller::With(token) => Some(SEATS.take(token.name.clone()).ok_or(ApiError::TooManyStreams)?),
            Caller::OnSocket => None,
        };
        let message = |(id, item): (Option<i64>, T)| {
            let message = id.map_or_else(Event::default, |id| Event::default().id(id.to_string()));
            Ok::<_, Infallible>(message.data(serde_json::to_string(&item).unwrap_or_default()))
        };
        let right_ends = async move {
            let _seat = seat;
            let Caller::With(token) = caller else { return std::future::pending().await };
            let (mut config, address) = (app.config_changes(), |config: &Config| Some(config.api.as_ref()?.listen));
            let asked_at = address(&app.config());
            tokio::select! {
                () = app.tokens.revoked(&token) => {}
                _ = config.wait_for(|config| address(config) != asked_at) => {}
            }
        };
        let messages =
            Sse::new(items.map(message).take_until(right_ends)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
        // nginx would hold them back.
        Ok(Self(([("x-accel-buffering", "no")], messages).into_response(), PhantomData))
    }
}

impl<T> IntoResponse for Messages<T> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<T: JsonSchema> Answer for Messages<T> {
    fn describe(schemas: &mut Schemas) -> Value {
        let content = json!({"schema": {"type": "string"}, "x-data-schema": schemas.of_answer::<T>()});
        json!({"description": "Server-sent events, without end", "content": {"text/event-stream": content}})
    }
}
