//! Checks passwords, no faster than a guesser can be allowed.

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use muster_core::secret::Secret;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use crate::config::BmcLogin;

const FREE_FAILURES: u32 = 5;
const PAUSE: Duration = Duration::from_secs(2);
const REMEMBERED_FOR: Duration = Duration::from_mins(10);
const MOST_PEERS: usize = 1024;
/// Stands for all for whom there is no room.
const OTHERS: Ipv4Addr = Ipv4Addr::UNSPECIFIED;

/// It counts by address and locks nobody out, so that a guesser cannot stop a fencing.
#[derive(Default)]
pub struct Door(Mutex<HashMap<Ipv4Addr, Failures>>);

struct Failures {
    count: u32,
    last: Instant,
}

impl Door {
    pub async fn admits(&self, peer: Ipv4Addr, login: &BmcLogin, username: &str, password: &str) -> bool {
        let is_right = Secret::new(login.username.clone()).matches(username) & login.password.matches(password);
        while let Some(turn) = self.try_at(peer, is_right, Instant::now()) {
            sleep_until(turn).await;
        }
        if !is_right {
            // Not the name, which may be a password in the wrong field.
            warn!(ip = %peer, "gave Redfish a wrong user name or password");
        }
        is_right
    }

    /// Counts the try, or else tells when to come again. A right one waits too, or haste would give it away.
    fn try_at(&self, peer: Ipv4Addr, is_right: bool, now: Instant) -> Option<Instant> {
        let mut peers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        peers.retain(|_, failures| now < failures.last + REMEMBERED_FOR);
        let peer = if peers.len() < MOST_PEERS || peers.contains_key(&peer) { peer } else { OTHERS };
        let turn = peers.get(&peer).filter(|it| it.count >= FREE_FAILURES).map(|it| it.last + PAUSE);
        let turn = turn.filter(|turn| now < *turn);
        if turn.is_none() && !is_right {
            let count = peers.get(&peer).map_or(0, |failures| failures.count).saturating_add(1);
            peers.insert(peer, Failures { count, last: now });
        }
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guesser_waits_between_tries_and_nobody_else_does() {
        let (door, now) = (Door::default(), Instant::now());
        let (guesser, other) = (Ipv4Addr::new(10, 0, 0, 1), Ipv4Addr::new(10, 0, 0, 2));
        assert!((0..FREE_FAILURES).all(|_| door.try_at(guesser, false, now).is_none()));
        assert_eq!([false, true].map(|is_right| door.try_at(guesser, is_right, now)), [Some(now + PAUSE); 2]);
        assert_eq!(door.try_at(other, true, now), None);

        let later = now + PAUSE;
        assert_eq!([true, false, false].map(|it| door.try_at(guesser, it, later)), [None, None, Some(later + PAUSE)]);
        assert!((0..FREE_FAILURES).all(|_| door.try_at(guesser, false, later + REMEMBERED_FOR).is_none()));
    }

    #[test]
    fn more_addresses_than_there_is_room_for_share_one_count() {
        let (door, now) = (Door::default(), Instant::now());
        let tried = (1..3000).filter(|peer| door.try_at(Ipv4Addr::from_bits(*peer), false, now).is_none()).count();
        assert_eq!(tried, MOST_PEERS + FREE_FAILURES as usize);
    }
}
