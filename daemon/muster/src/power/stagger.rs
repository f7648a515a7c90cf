//! Keeps machines from all drawing their starting current at once.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use super::locked;

#[derive(Default)]
pub(super) struct Stagger {
    last: Mutex<Option<Instant>>,
}

impl Stagger {
    /// A time, not a lock, so that whoever hangs in their turn delays nobody.
    pub fn next_turn(&self, gap: Duration) -> Instant {
        let (mut last, now) = (locked(&self.last), Instant::now());
        let turn = last.map_or(now, |last| now.max(last + gap));
        *last.insert(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_goes_at_once_and_each_other_a_gap_later() {
        let (stagger, gap) = (Stagger::default(), Duration::from_hours(1));
        let turns = [(); 3].map(|()| stagger.next_turn(gap));
        assert!(turns[0] <= Instant::now());
        assert_eq!([turns[1] - turns[0], turns[2] - turns[1]], [gap; 2]);
    }
}
