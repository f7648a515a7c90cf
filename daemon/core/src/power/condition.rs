//! Whether a machine's power is as it should be, and whether muster may change that.

use crate::schema::Time;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FaultKind, PowerState, Reading};
use crate::lifecycle::HeldOff;

/// In the form of Kubernetes's conditions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: Truth,
    pub reason: Reason,
    pub message: String,
    /// When `status` last changed.
    #[schemars(with = "Time")]
    pub since: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    PowerOn,
    PowerOff,
    Switching,
    Installing,
    HeldOff,
    CannotTell,
    NotChecked,
    NotManaged,
    #[serde(untagged)]
    Fault(FaultKind),
}

/// All that counts beside what the BMC says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Situation {
    pub wanted: Option<PowerState>,
    pub is_in_install: bool,
    pub held_off: Option<HeldOff>,
}

impl Situation {
    /// What the machine is to be switched to now.
    pub fn calls_for(&self, reading: Reading) -> Option<PowerState> {
        self.wanted.filter(|_| matches!(self.reason(reading), Reason::Switching | Reason::CannotTell))
    }

    fn reason(&self, reading: Reading) -> Reason {
        match (self.wanted, reading) {
            (None, _) => Reason::NotManaged,
            (Some(PowerState::On), Reading::On) => Reason::PowerOn,
            (Some(PowerState::Off), Reading::Off) => Reason::PowerOff,
            (Some(PowerState::On), _) if self.held_off.is_some() => Reason::HeldOff,
            (Some(PowerState::Off), _) if self.is_in_install => Reason::Installing,
            (_, Reading::Unknown) => Reason::CannotTell,
            _ => Reason::Switching,
        }
    }

    /// `heard` is the last answer of the BMC, if it has been asked.
    pub fn condition(
        &self,
        heard: Option<Result<Reading, (FaultKind, String)>>,
        before: Option<&Condition>,
        now: Timestamp,
    ) -> Condition {
        let (reason, message) = match heard {
            _ if self.wanted.is_none() => self.explain(Reason::NotManaged),
            None => self.explain(Reason::NotChecked),
            Some(Ok(reading)) => self.explain(self.reason(reading)),
            Some(Err((kind, text))) => (Reason::Fault(kind), text),
        };
        let status = match reason {
            Reason::PowerOn | Reason::PowerOff => Truth::True,
            Reason::CannotTell | Reason::NotChecked | Reason::NotManaged => Truth::Unknown,
            _ => Truth::False,
        };
        let since = before.filter(|before| before.status == status).map_or(now, |before| before.since);
        Condition { kind: Condition::KIND.to_owned(), status, reason, message, since }
    }

    fn explain(&self, reason: Reason) -> (Reason, String) {
        let wanted = self.wanted.map_or("", PowerState::name);
        let message = match (reason, &self.held_off) {
            (Reason::PowerOn | Reason::PowerOff, _) => format!("it is {wanted}, as wanted"),
            (Reason::Switching, _) => format!("it is being switched {wanted}"),
            (Reason::Installing, _) => "it is switched off once its install or rescue has ended".to_owned(),
            (Reason::HeldOff, Some(HeldOff { by, at, .. })) => {
                format!("{by} switched it off at {at:.0}, and it stays off until `muster power NAME on`")
            }
            (Reason::CannotTell, _) => format!("its driver cannot tell, so it is told to be {wanted} at every check"),
            (Reason::NotChecked, _) => "its BMC has not answered yet".to_owned(),
            _ => "neither `power` nor a HostLease says what it should be".to_owned(),
        };
        (reason, message)
    }
}

impl Condition {
    pub const KIND: &str = "PowerSynced";
}

impl Reason {
    pub fn name(self) -> String {
        match self {
            Self::Fault(kind) => format!("{kind:?}"),
            other => format!("{other:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::Switcher;

    const READINGS: [Reading; 4] = [Reading::On, Reading::Off, Reading::Changing, Reading::Unknown];

    #[test]
    fn only_what_is_wanted_is_switched_to_and_never_against_an_install_or_an_explicit_off() {
        let held = HeldOff { by: Switcher::Peer, at: Timestamp::UNIX_EPOCH, was_seen_off: false };
        for wanted in [None, Some(PowerState::On), Some(PowerState::Off)] {
            for (is_in_install, is_held) in [(false, false), (false, true), (true, false), (true, true)] {
                let situation = Situation { wanted, is_in_install, held_off: is_held.then_some(held) };
                for reading in READINGS {
                    let is_barred = if wanted == Some(PowerState::On) { is_held } else { is_in_install };
                    let is_right = wanted.map(Reading::from) == Some(reading);
                    assert_eq!(situation.calls_for(reading), wanted.filter(|_| !is_barred && !is_right));
                    let status = situation.condition(Some(Ok(reading)), None, Timestamp::UNIX_EPOCH).status;
                    assert_eq!(status == Truth::True, is_right, "{situation:?} {reading}");
                }
            }
        }
    }

    #[test]
    fn a_fault_is_the_reason_and_the_time_moves_only_with_the_status() {
        let situation = Situation { wanted: Some(PowerState::On), ..Situation::default() };
        let at = |second| Timestamp::from_second(second).unwrap();
        let first = situation.condition(Some(Ok(Reading::Off)), None, at(1));
        let second = situation.condition(Some(Err((FaultKind::Unreachable, "gone".into()))), Some(&first), at(2));
        let shown = serde_json::to_value(&second).unwrap();
        assert_eq!([&shown["type"], &shown["status"], &shown["reason"]], ["PowerSynced", "False", "Unreachable"]);
        assert_eq!((second.since, &serde_json::from_value(shown).unwrap()), (at(1), &second));
        assert_eq!(situation.condition(Some(Ok(Reading::On)), Some(&second), at(3)).since, at(3));
    }
}
