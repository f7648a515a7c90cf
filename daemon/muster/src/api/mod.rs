//! The administrative API. Whoever can open its Unix socket is an administrator; on TCP, a token says who asks.

mod cluster_view;
mod clusters;
mod dashboard;
mod described;
mod error;
mod events;
mod explain;
mod export;
mod face;
mod gate;
mod images;
mod machines;
mod networks;
mod operations;
mod orders;
mod power;
mod roster;
mod routes;
mod selector;
mod site;
mod stream;
mod tokens;
mod view;
mod vms;
mod watch;

use std::time::Duration;

use axum::{Extension, Router, extract::DefaultBodyLimit, middleware};
pub use cluster_view::{ClusterStatus, ClusterView, Phase};
use error::ApiError;
pub use error::ErrorBody;
pub use explain::{Explanation, Moment};
pub use export::ExportFormat;
pub use face::FaceView;
pub use machines::SshAccess;
pub use networks::{NetworkView, NetworksView};
pub use orders::{Done, Replacement};
pub use power::{PowerRequest, PowerView};
pub use roster::Renaming;
pub use selector::Selector;
pub use site::ServedLoaders;
pub use tokens::{MadeToken, NewToken};
pub use view::{InstallView, MachineView, OrderView, RescueView};
pub use vms::Destruction;

use crate::{
    app::App,
    config::Config,
    metrics,
    net::{PortError, Purpose},
};

/// For an import.
pub const LARGEST_BODY: usize = 32 << 20;

pub const PORT: Purpose = Purpose {
    name: "the API",
    key: "api.listen",
    connections: 256,
    // All who come through a proxy or an SSH tunnel are one peer.
    connections_per_peer: 128,
    opening_timeout: Duration::from_secs(30),
    lifetime: Duration::from_hours(12),
    keeps_alive: true,
};

fn router(app: &App) -> Router {
    let routes = routes::all().into_router().layer(DefaultBodyLimit::max(LARGEST_BODY));
    routes.layer(middleware::map_response(error::in_json)).with_state(app.clone())
}

pub fn on_socket(app: &App) -> Router {
    router(app).layer(Extension(gate::Caller::OnSocket)).merge(metrics::routes().with_state(app.clone()))
}

/// Listens as `config` says from now on, or stays as it was.
pub async fn listen(app: &App, config: &Config) -> Result<(), PortError> {
    let api = config.api.as_ref();
    let routes = || {
        let guarded = router(app).layer(middleware::from_fn_with_state(app.clone(), gate::identify));
        dashboard::routes().fallback_service(guarded).layer(middleware::map_response(gate::for_browsers))
    };
    app.api_port.follow(api.map(|api| api.listen), || Ok(api.and_then(|api| api.identity.clone())), routes).await
}
