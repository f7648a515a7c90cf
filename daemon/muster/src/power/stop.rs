//! Leaves no session open on a BMC when the daemon stops in the middle of a series of calls.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::locked;
use crate::app::App;

const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub async fn end_sessions(app: &App) {
    let switches: Vec<_> = locked(&app.power.switches).values().cloned().collect();
    let ends = switches.iter().map(async |switch| {
        let mut line = switch.line.lock().await;
        if let Some((_, driver)) = &mut *line {
            driver.rest().await;
        }
        // Never given back, or the series would log in again.
        std::mem::forget(line);
    });
    let _ = timeout(LONGEST_WAIT, join_all(ends)).await;
}
