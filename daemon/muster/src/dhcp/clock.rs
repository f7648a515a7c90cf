//! Noticing that the clock has been set forward, before any lease ends for it.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use muster_core::dhcp::Server;

use super::{Dhcp, journal, outlet::Waiting};

/// Well above what slewing, or a delay between the two readings, comes to.
const LEAST_STEP: SignedDuration = SignedDuration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// One moment, by the clock that can be set and by the one that cannot.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    wall: Timestamp,
    steady: Instant,
}

impl Reading {
    pub fn take() -> Self {
        Self { wall: Timestamp::now(), steady: Instant::now() }
    }
}

impl Dhcp {
    /// For the sake of DNS and the boot port, which know machines by their leases while no request comes.
    pub async fn watch_clock(self) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            self.now(&mut self.server());
        }
    }

    /// The time to decide by. `None` while the store has no room for what a step has changed.
    pub(super) fn now(&self, server: &mut Server) -> Option<Timestamp> {
        let mut last = self.last_reading.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let reading = Reading::take();
        let expected = last.wall.checked_add(reading.steady.saturating_duration_since(last.steady)).ok();
        if let Some(expected) = expected.filter(|expected| reading.wall.duration_since(*expected) >= LEAST_STEP) {
            let place = self.waiting.try_reserve().ok()?;
            let changes = server.clock_set_forward(expected, reading.wall);
            journal::clock_set_forward(expected, changes.len());
            place.send(Waiting { changes, outcome: None });
        }
        *last = reading;
        Some(reading.wall)
    }
}
