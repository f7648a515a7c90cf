//! `muster serve`: starts every part, and stops on a signal.

mod claim;
mod prepare;

use std::sync::Arc;

use anyhow::{Context, bail};
use futures_util::FutureExt;
use muster_core::{
    lifecycle::{Input, State},
    name::MachineName,
};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::{
    api,
    app::App,
    config::Config,
    http::BootPort,
    images::ImageStore,
    listeners::{self, Services},
    loaders::Loaders,
    reconciler,
    ssh::SshKey,
    store::Store,
    tracker::{ApplyError, Tracker},
};

pub const DATABASE: &str = "muster.db";
const NETBOOT_QUEUE: usize = 1024;

pub async fn serve(config: Config) -> anyhow::Result<()> {
    let config = Arc::new(config);
    let state_dir = &config.server.state_dir;
    let _lock = claim::state_dir(state_dir)?;
    // A room of machines needs more descriptors than the usual soft limit gives.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let store = Store::open(&state_dir.join(DATABASE))?;
    let app = App {
        tracker: Tracker::load(store.clone()).await.context("cannot read the machines' records")?,
        images: ImageStore::open(state_dir)?,
        loaders: Loaders::open(&config.server)?,
        ssh_key: SshKey::load_or_generate(state_dir)?,
        config: config.clone(),
        store,
    };

    replan(&app).await.context("cannot update the waiting machines")?;

    let (netboots, netboot_queue) = mpsc::channel(NETBOOT_QUEUE);
    let boot_port = BootPort::new(app.clone());
    let listeners = listeners::start(Services {
        config: config.clone(),
        store: app.store.clone(),
        loaders: app.loaders.clone(),
        netboots,
        http: Arc::new(move |listener, _| boot_port.clone().serve(listener).boxed()),
    })
    .await?;
    // Last, so that whoever gets an answer here knows that machines get one too.
    let socket = claim::socket(&config.server.socket)?;
    tokio::spawn(record_netboots(app.clone(), netboot_queue));
    tokio::spawn(prepare::run(app.clone()));
    let reconciler = tokio::spawn(reconciler::run(app.clone()));

    tracing::info!("muster {} is ready; machines declared: {}", env!("CARGO_PKG_VERSION"), config.machines.len());
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        ended = axum::serve(socket, api::routes(app)) => bail!("the API stopped: {ended:?}"),
        ended = listeners => bail!("the listeners stopped: {ended:?}"),
        ended = reconciler => bail!("the reconciler stopped: {ended:?}"),
    }
    tracing::info!("stopping");
    let _ = std::fs::remove_file(&config.server.socket);
    Ok(())
}

/// What a waiting machine was told, and what is said of it, may rest on an older configuration.
async fn replan(app: &App) -> Result<(), ApplyError> {
    let machines = app.config.machines.values();
    let waiting = machines.filter(|machine| app.tracker.record(&machine.name).state == State::AwaitingInstall);
    futures_util::future::try_join_all(waiting.map(|machine| app.tracker.apply(machine, Input::Tick))).await.map(drop)
}

async fn record_netboots(app: App, mut queue: mpsc::Receiver<MachineName>) {
    let mut names = Vec::new();
    while queue.recv_many(&mut names, NETBOOT_QUEUE).await > 0 {
        let machines = names.drain(..).filter_map(|name| app.config.machines.get(&name));
        // Only a sighting is lost if this fails, and the script's fetch will report the cause.
        futures_util::future::join_all(machines.map(|machine| app.tracker.apply(machine, Input::FirmwareBoot))).await;
    }
}
