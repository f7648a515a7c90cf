//! `muster serve`: starts every part, reloads on a signal, and stops on another.

mod claim;
mod prepare;
mod retention;
mod supervisor;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use crate::{
    api,
    app::App,
    balancer, cluster,
    config::Config,
    host_lease,
    journal::MessageId,
    listeners::{self, Remote},
    loaders, metrics, power, reconciler, reload, roster,
};

/// The unit's `TimeoutStopSec` must be longer.
const LONGEST_DRAIN: Duration = Duration::from_secs(20);

pub async fn serve(config: Config) -> anyhow::Result<()> {
    let config = Arc::new(config);
    let _lock = claim::state_dir(&config.server.state_dir)?;
    // A room of machines needs more descriptors than the usual soft limit gives.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    let mut stop = StopSignals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
    let hangups = signal(SignalKind::hangup())?;

    let (remote, requests) = Remote::new();
    let app = App::open(config.clone(), remote).await?;
    app.webhooks.follow(&app).await.context("cannot update the stored webhooks")?;
    roster::settle(&app).await.context("cannot update the stored machines")?;
    let listeners = listeners::start(app.clone(), requests).await?;
    metrics::listen(&app, &config).await?;
    api::listen(&app, &config).await?;
    app.face.follow(&app, &config).await?;
    // Last, so that whoever gets an answer here knows that machines get one too.
    let socket = claim::socket(&config.server.socket)?;
    let balancer = balancer::start(app.clone()).context("cannot start the load balancer")?;
    tokio::spawn(prepare::run(app.clone()));
    tokio::spawn(app.dhcp.clone().watch_clock());
    tokio::spawn(retention::run(app.clone()));
    tokio::spawn(cluster::look_after(app.clone()));
    tokio::spawn(crate::openshift::look_after(app.clone()));
    tokio::spawn(host_lease::look_after(app.clone()));
    tokio::spawn(power::look_after(app.clone()));
    let reloads = AbortOnDropHandle::new(tokio::spawn(reload_on(hangups, app.clone())));
    tokio::spawn(supervisor::feed_watchdog(app.clone()));
    let reconciler = tokio::spawn(reconciler::run(app.clone()));

    info!(id = %MessageId::Ready, "muster {} is ready; machines declared: {}", env!("CARGO_PKG_VERSION"), config.machines.len());
    supervisor::tell(&[NotifyState::Ready, NotifyState::Status(&supervisor::status(&app).await)]);
    let status = AbortOnDropHandle::new(tokio::spawn(supervisor::keep_status(app.clone())));
    drop(config);
    let stopped = async {
        stop.next().await;
        drop((status, reloads));
        drain(&app, &mut stop).await;
    };
    let ending = tokio::select! {
        () = stopped => Ok(()),
        ended = axum::serve(socket, api::on_socket(&app)) => Err(anyhow!("the API stopped: {ended:?}")),
        // Not a task of its own, so that a build is surely killed before the daemon exits.
        never = build_loaders(&app) => match never {},
        ended = listeners => Err(anyhow!("the listeners stopped: {ended:?}")),
        ended = reconciler => Err(anyhow!("the reconciler stopped: {ended:?}")),
        () = balancer.failed() => Err(anyhow!("the load balancer stopped")),
    };
    tokio::join!(balancer.stop(), power::end_sessions(&app));
    ending?;
    let _ = std::fs::remove_file(&app.config().server.socket);
    Ok(())
}

struct StopSignals([Signal; 2]);

impl StopSignals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

async fn drain(app: &App, stop: &mut StopSignals) {
    supervisor::tell(&[NotifyState::Stopping, NotifyState::Status("stopping")]);
    let mut time_is_up = std::pin::pin!(async {
        let second_signal = tokio::time::timeout(LONGEST_DRAIN, stop.next()).await;
        if second_signal.is_ok() { "at the second signal" } else { "as the time is up" }
    });
    let draining = tokio::select! {
        draining = app.listeners.drain() => draining,
        _ = &mut time_is_up => return,
    };
    match draining.transfers() {
        0 => info!(id = %MessageId::Stopping, "stopping"),
        some => {
            info!(id = %MessageId::Stopping, "stopping within {LONGEST_DRAIN:?}, or at a second signal; transfers under way: {some}")
        }
    }
    tokio::select! {
        () = draining.finished() => {}
        why = time_is_up => warn!(id = %MessageId::Stopping, "stopping {why}; transfers cut off: {}", draining.transfers()),
    }
}

async fn reload_on(mut hangups: Signal, app: App) {
    while hangups.recv().await.is_some() {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            supervisor::tell(&[NotifyState::Reloading, now]);
        }
        let _ = tokio::spawn(reload::reload(app.clone())).await;
        supervisor::tell(&[NotifyState::Ready]);
    }
}

/// A build under way is finished before a reload's is begun.
async fn build_loaders(app: &App) -> Infallible {
    let mut reloads = app.reloads.subscribe();
    loop {
        loaders::build::fill_cache(&app.config().server, &app.loaders).await;
        let _ = reloads.changed().await;
    }
}
