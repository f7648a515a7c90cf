//! What systemd is told: the watchdog's food, and the status line.

use std::time::Duration;

use muster_core::lifecycle::State;
use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};
use tracing::{error, info};

use crate::{app::App, health, journal::MessageId, reload};

const STATUS_EVERY: Duration = Duration::from_secs(1);

/// Does nothing without a supervisor.
pub(super) fn tell(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}

pub(super) async fn feed_watchdog(app: App) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    let mut was_healthy = true;
    loop {
        // A pause and the slowest check together stay within the limit, and the log gets the cause in time.
        let health = health::check_within(&app, limit / 2).await;
        match &health {
            Ok(()) if !was_healthy => info!(id = %MessageId::Recovered, "muster answers again"),
            Err(cause) if was_healthy => {
                error!(id = %MessageId::Unhealthy, "{cause}; unless that ends, systemd restarts muster")
            }
            _ => {}
        }
        was_healthy = health.is_ok();
        if was_healthy {
            tell(&[NotifyState::Watchdog]);
        }
        sleep(limit / 4).await;
    }
}

pub(super) async fn keep_status(app: App) {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return;
    }
    let (mut refusals, mut told) = (app.refused_reload.subscribe(), String::new());
    loop {
        let now = status(&app).await;
        if now != told {
            tell(&[NotifyState::Status(&now)]);
            told = now;
        }
        let _ = timeout(STATUS_EVERY, refusals.changed()).await;
    }
}

pub(super) async fn status(app: &App) -> String {
    let mut status = counts(&app.census().await);
    let layout_problems = app.layout.borrow().problem_count();
    if layout_problems + app.witness.closed_ports().len() + app.balancer.problems().len() > 0 {
        status += "; not all is served, see `muster networks`";
    }
    match &*app.refused_reload.borrow() {
        Some(cause) => format!("{}: {cause}; {status}", reload::REFUSED),
        None => status,
    }
}

fn counts(census: &[(State, usize)]) -> String {
    let present = census.iter().filter(|(_, count)| *count > 0);
    let by_state = present.map(|(state, count)| format!("{count} {state}")).collect::<Vec<_>>().join(", ");
    match census.iter().map(|(_, count)| count).sum() {
        0_usize => "no machines".to_owned(),
        1 => format!("1 machine: {by_state}"),
        all => format!("{all} machines: {by_state}"),
    }
}
