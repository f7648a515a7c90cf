//! What a lease is told, as its condition `PowerSynced`.

use jiff::Timestamp;
use kube::api::DynamicObject;
use muster_core::power::{Condition, FaultKind, Reason, Truth};
use serde_json::{Value as Json, json};

use super::lease::Wish;
use crate::config::HostLeases;

const CONFLICT: &str = "Conflict";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    /// It says nothing of a lease that has come to ask for something else.
    pub wish: Wish,
    status: Truth,
    reason: String,
    pub message: String,
    /// It is a fault that any host would meet, so the lease keeps its place before younger ones.
    pub may_pass: bool,
}

impl Verdict {
    /// In the words of OSAC's operators, where they have one.
    pub fn of(wish: Wish, Condition { status, reason, message, .. }: Condition) -> Self {
        match reason {
            Reason::Fault(kind) => Self::fault(wish, kind, message),
            Reason::Switching => Self { wish, status, reason: "Progressing".to_owned(), message, may_pass: false },
            other => Self { wish, status, reason: other.name(), message, may_pass: false },
        }
    }

    pub fn fault(wish: Wish, kind: FaultKind, message: String) -> Self {
        let is_ironic = wish.class == HostLeases::OPENSTACK;
        let reason = if is_ironic { "IronicAPIFailure".to_owned() } else { Reason::Fault(kind).name() };
        Self { wish, status: Truth::False, reason, message, may_pass: kind != FaultKind::NotFound }
    }

    pub fn conflict(wish: Wish, message: String) -> Self {
        Self { wish, status: Truth::False, reason: CONFLICT.to_owned(), message, may_pass: false }
    }

    pub fn unknown_host(wish: Wish, message: String) -> Self {
        Self { wish, status: Truth::False, reason: "UnknownHost".to_owned(), message, may_pass: false }
    }

    /// All the conditions of the lease with this among them, unless it is there already.
    pub fn conditions_for(&self, lease: &DynamicObject, now: Timestamp) -> Option<Vec<Json>> {
        let mut all = conditions(lease).to_vec();
        let (place, status) = (all.iter().position(is_ours), json!(self.status));
        let old = place.map(|place| &all[place]);
        let kept_since = old.filter(|old| old["status"] == status).map(|old| old["lastTransitionTime"].clone());
        let new = json!({
            "type": Condition::KIND,
            "status": status,
            "reason": self.reason,
            "message": self.message,
            "observedGeneration": lease.metadata.generation,
            "lastTransitionTime": kept_since.unwrap_or_else(|| format!("{now:.0}").into()),
        });
        match place {
            Some(place) if all[place] == new => return None,
            Some(place) => all[place] = new,
            None => all.push(new),
        }
        Some(all)
    }
}

/// Whether the lease was last told that another owns its host.
pub fn has_lost(lease: &DynamicObject) -> bool {
    conditions(lease).iter().any(|condition| is_ours(condition) && condition["reason"] == CONFLICT)
}

fn conditions(lease: &DynamicObject) -> &[Json] {
    lease.data["status"]["conditions"].as_array().map_or(&[], Vec::as_slice)
}

fn is_ours(condition: &Json) -> bool {
    condition["type"] == Condition::KIND
}

#[cfg(test)]
mod tests {
    use muster_core::power::PowerState;

    use super::*;

    #[test]
    fn a_lease_keeps_its_place_through_a_server_error() {
        let wish = Wish { class: "openstack".into(), host: "n1".into(), power: PowerState::On };
        let keeps_place = |kind| Verdict::fault(wish.clone(), kind, String::new()).may_pass;
        assert_eq!([FaultKind::Failed, FaultKind::NotFound].map(keeps_place), [true, false]);
    }

    #[test]
    fn only_news_is_written_and_the_time_moves_only_with_the_status() {
        let wish = Wish { class: "muster".into(), host: "n1".into(), power: PowerState::On };
        let theirs = json!({"type": "Allocated", "status": "True"});
        let lease = |generation: i64, conditions: &[Json]| {
            let lease = json!({"metadata": {"generation": generation}, "status": {"conditions": conditions}});
            serde_json::from_value::<DynamicObject>(lease).unwrap()
        };
        let at = |second| Timestamp::new(second, 5).unwrap();
        let failed = Verdict::fault(wish.clone(), FaultKind::Unreachable, "gone".into());
        let first = failed.conditions_for(&lease(1, std::slice::from_ref(&theirs)), at(1)).unwrap();
        assert_eq!((&first[0], &first[1]["reason"]), (&theirs, &json!("Unreachable")));
        assert_eq!(failed.conditions_for(&lease(1, &first), at(2)), None);
        assert_eq!(failed.conditions_for(&lease(2, &first), at(2)).unwrap()[1]["observedGeneration"], 2);

        let since = |verdict: Verdict| {
            verdict.conditions_for(&lease(1, &first), at(3)).unwrap()[1]["lastTransitionTime"].clone()
        };
        assert_eq!(since(Verdict::conflict(wish, "taken".into())), "1970-01-01T00:00:01Z");
        assert_eq!(since(Verdict { status: Truth::True, ..failed }), "1970-01-01T00:00:03Z");
    }
}
