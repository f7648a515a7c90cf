//! A bound on work in progress that no single asker can use up.

use std::{
    collections::HashMap,
    hash::Hash,
    net::Ipv4Addr,
    sync::{Arc, Mutex, PoisonError},
};

#[derive(Clone)]
pub struct Seats<Asker = Ipv4Addr> {
    most: usize,
    most_per_asker: usize,
    taken: Arc<Mutex<Taken<Asker>>>,
}

struct Taken<Asker> {
    total: usize,
    by_asker: HashMap<Asker, usize>,
}

/// Free again when dropped.
pub struct Seat<Asker: Eq + Hash = Ipv4Addr> {
    asker: Asker,
    taken: Arc<Mutex<Taken<Asker>>>,
}

impl<Asker: Clone + Eq + Hash> Seats<Asker> {
    pub fn new(most: usize, most_per_asker: usize) -> Self {
        Self { most, most_per_asker, taken: Arc::new(Mutex::new(Taken { total: 0, by_asker: HashMap::new() })) }
    }

    pub fn take(&self, asker: Asker) -> Option<Seat<Asker>> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let held = taken.by_asker.get(&asker).copied().unwrap_or(0);
        if taken.total >= self.most || held >= self.most_per_asker {
            return None;
        }
        taken.total += 1;
        taken.by_asker.insert(asker.clone(), held + 1);
        Some(Seat { asker, taken: self.taken.clone() })
    }
}

impl<Asker: Eq + Hash> Drop for Seat<Asker> {
    fn drop(&mut self) {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        taken.total -= 1;
        if let Some((asker, held @ 2..)) = taken.by_asker.remove_entry(&self.asker) {
            taken.by_asker.insert(asker, held - 1);
        }
    }
}

/// Declared machines have seats of their own, so that no flood from other addresses keeps them from booting.
#[derive(Clone)]
pub struct Seating {
    pub machines: Seats,
    pub strangers: Seats,
}

impl Seating {
    pub fn take(&self, address: Ipv4Addr, is_machine: bool) -> Option<Seat> {
        if is_machine { &self.machines } else { &self.strangers }.take(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_asker_leaves_room_for_others_and_seats_come_back() {
        let seats = Seats::new(3, 2);
        let taken = [1, 1, 1, 2, 3].map(|host| seats.take(Ipv4Addr::new(10, 0, 0, host)));
        assert_eq!(taken.each_ref().map(Option::is_some), [true, true, false, true, false]);
        drop(taken);
        assert!(seats.taken.lock().unwrap().by_asker.is_empty());
        assert!(seats.take(Ipv4Addr::new(10, 0, 0, 3)).is_some());
    }
}
