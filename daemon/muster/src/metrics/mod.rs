//! Prometheus metrics and the health check, on the admin socket and on a port of their own.

mod counters;
mod scrape;

use std::time::Duration;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
pub use counters::COUNTERS;

use crate::{
    app::App,
    config::Config,
    health,
    net::{PortError, Purpose},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub const PORT: Purpose = Purpose {
    name: "metrics",
    key: "server.metrics_listen",
    connections: 64,
    connections_per_peer: 16,
    opening_timeout: Duration::from_secs(5),
    lifetime: Duration::from_secs(30),
    keeps_alive: false,
};

pub async fn listen(app: &App, config: &Config) -> Result<(), PortError> {
    app.metrics_port.follow(config.server.metrics_listen, || Ok(None), || routes().with_state(app.clone())).await
}

pub fn routes() -> Router<App> {
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(healthz))
}

async fn metrics(State(app): State<App>) -> Result<impl IntoResponse, StatusCode> {
    let text = scrape::render(&app).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

async fn healthz(State(app): State<App>) -> (StatusCode, String) {
    match health::check(&app).await {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}
