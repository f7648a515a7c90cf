//! `muster serve`: starts every part, and stops on a signal.

mod claim;
mod prepare;

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::{api, app::App, config::Config, listeners, loaders, reconciler, roster};

pub async fn serve(config: Config) -> anyhow::Result<()> {
    let config = Arc::new(config);
    let state_dir = &config.server.state_dir;
    let _lock = claim::state_dir(state_dir)?;
    // A room of machines needs more descriptors than the usual soft limit gives.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let app = App::open(config.clone()).await?;
    roster::settle(&app).await.context("cannot update the stored machines")?;
    let listeners = listeners::start(app.clone()).await?;
    // Last, so that whoever gets an answer here knows that machines get one too.
    let socket = claim::socket(&config.server.socket)?;
    tokio::spawn(prepare::run(app.clone()));
    let reconciler = tokio::spawn(reconciler::run(app.clone()));

    tracing::info!("muster {} is ready; machines declared: {}", env!("CARGO_PKG_VERSION"), config.machines.len());
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        ended = axum::serve(socket, api::routes(app.clone())) => bail!("the API stopped: {ended:?}"),
        // Not a task of its own, so that a build is surely killed before the daemon exits.
        never = build_loaders(&app) => match never {},
        ended = listeners => bail!("the listeners stopped: {ended:?}"),
        ended = reconciler => bail!("the reconciler stopped: {ended:?}"),
    }
    tracing::info!("stopping");
    let _ = std::fs::remove_file(&config.server.socket);
    Ok(())
}

async fn build_loaders(app: &App) -> Infallible {
    loaders::build::fill_cache(&app.config().server, &app.loaders).await;
    std::future::pending().await
}
