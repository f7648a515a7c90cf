//! The boot port: scripts, kernels, images and the event sink. It has no administrative route.

mod boot;
mod connection;
mod counting;
mod documents;
mod events;
mod files;
mod mirror;
mod refusal;
mod repo;
mod sender;
mod sendfile;

use std::sync::Arc;

use axum::{
    Extension, Router, middleware,
    routing::{get, post},
};
pub use connection::BootPort;
#[cfg(any(test, fuzzing))]
pub(crate) use files::fuzz;
use refusal::Refusal;

use crate::{app::App, config::Machine};

fn routes(app: App) -> Router {
    Router::new()
        .route("/{machine}/status", post(events::post))
        .route("/_/machines/{machine}/{document}", get(documents::document))
        .route("/_/machines/{machine}/order", get(documents::order))
        .route("/_/machines/{machine}/clone.ign", get(documents::clone_ignition))
        .route("/_/machines/{machine}/rescue.sh", get(sender::rescue_runtime))
        .route("/_/images/{sha256}", get(boot::stored_file))
        .route("/_/repo/{image}", get(repo::whole_iso))
        .route("/_/repo/{image}/{*path}", get(repo::file))
        .route("/_/ssh-key.pub", get(documents::public_key))
        .fallback(boot::netboot_file)
        .layer(middleware::map_response(refusal::log_fault))
        .layer(middleware::map_response(counting::count))
        .layer(Extension(events::Intake::new()))
        .layer(Extension(mirror::Mirrors::default()))
        .with_state(app)
}

fn declared_machine(app: &App, name: &str) -> Result<Arc<Machine>, Refusal> {
    app.machine(name).ok_or(Refusal::NoSuchMachine)
}
