//! Which of two leases for one host claims it first, although looking a host up may take either any time.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use tokio::sync::watch;

use super::verdict;

/// An owner comes before one that has lost, and else the older lease.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    has_lost: bool,
    created: Option<Timestamp>,
    uid: Option<String>,
}

impl Rank {
    pub fn of(lease: &DynamicObject) -> Self {
        Self {
            has_lost: verdict::has_lost(lease),
            created: lease.creation_timestamp().map(|it| it.0),
            uid: lease.uid(),
        }
    }
}

/// The class of each lease whose host is not known yet.
#[derive(Clone, Default)]
pub struct Queue(watch::Sender<BTreeMap<Rank, String>>);

/// Given up when it is dropped.
pub struct Place {
    queue: Queue,
    rank: Rank,
    class: String,
}

impl Queue {
    pub fn join(&self, rank: Rank, class: &str) -> Place {
        self.0.send_modify(|waiting| drop(waiting.insert(rank.clone(), class.to_owned())));
        Place { queue: self.clone(), rank, class: class.to_owned() }
    }
}

impl Place {
    /// An Ironic that is down holds up no lease of another class, unless that is known to have a rival.
    pub async fn turn(&self) {
        let is_rival = |class: &String| self.rank.has_lost || *class == self.class;
        let mut queue = self.queue.0.subscribe();
        let _ = queue.wait_for(|waiting| !waiting.range(..&self.rank).any(|(_, class)| is_rival(class))).await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.queue.0.send_modify(|waiting| drop(waiting.remove(&self.rank)));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_lease_waits_for_those_that_may_own_its_host() {
        let queue = Queue::default();
        let join = |has_lost, second, class| {
            queue.join(Rank { has_lost, created: Timestamp::from_second(second).ok(), uid: None }, class)
        };
        let (loser, owner) = (join(true, 1, "muster"), join(false, 2, "openstack"));
        let (younger, unrelated) = (join(false, 3, "openstack"), join(false, 4, "muster"));
        let may_claim = |place: &Place| place.turn().now_or_never().is_some();
        assert_eq!([&loser, &owner, &younger, &unrelated].map(may_claim), [false, true, false, true]);
        drop((owner, unrelated));
        assert_eq!([&loser, &younger].map(may_claim), [false, true]);
    }
}
