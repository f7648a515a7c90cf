//! What Ironic says of a node, and what follows from that.

use muster_core::power::{PowerState, Reading};
use serde::Deserialize;

use crate::power::drivers::Fault;

pub const FIELDS: &str =
    "uuid,name,power_state,target_power_state,last_error,maintenance,maintenance_reason,provision_state";

#[derive(Deserialize)]
pub struct Node {
    pub uuid: String,
    pub name: Option<String>,
    power_state: Option<String>,
    target_power_state: Option<String>,
    last_error: Option<String>,
    maintenance: bool,
    maintenance_reason: Option<String>,
    provision_state: Option<String>,
}

impl Node {
    pub(super) fn reading(&self) -> Result<Reading, Fault> {
        self.require_in_service()?;
        Ok(match self.power_state.as_deref() {
            _ if self.target_power_state.is_some() => Reading::Changing,
            Some("power on") => Reading::On,
            Some("power off") => Reading::Off,
            // A node that is only enrolled has none until it is switched.
            _ => Reading::Unknown,
        })
    }

    /// Of a change that Ironic has just accepted, once that has ended. At other times `last_error` may be months old.
    pub(super) fn outcome(&self, asked: PowerState) -> Option<Result<(), Fault>> {
        match (self.reading(), &self.last_error) {
            (Ok(Reading::Changing), _) => None,
            (Ok(reading), Some(error)) if reading != asked.into() => {
                Some(Err(Fault::failed(format!("Ironic says: {error}"))))
            }
            (reading, _) => Some(reading.map(drop)),
        }
    }

    /// Ironic would switch a node in the middle of its own deployment or inspection.
    pub(super) fn require_idle(&self) -> Result<(), Fault> {
        self.require_in_service()?;
        match self.provision_state.as_deref() {
            Some(state) if state.ends_with("ing") || state.contains("wait") || state.ends_with("hold") => {
                Err(Fault::busy(format!("Ironic is at work on the node, which is in the state `{state}`")))
            }
            _ => Ok(()),
        }
    }

    /// In maintenance Ironic stops following the power, and somebody may have a hand in the machine.
    fn require_in_service(&self) -> Result<(), Fault> {
        if !self.maintenance {
            return Ok(());
        }
        let reason = self.maintenance_reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        Err(Fault::failed(format!(
            "the node is in maintenance{reason}; `openstack baremetal node maintenance unset {}` ends that",
            self.uuid
        )))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(mut fields: Value) -> Node {
        (fields["uuid"], fields["maintenance"]) = (json!("u"), json!(false));
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn an_error_counts_only_against_what_was_asked() {
        let node = node(json!({"power_state": "power off", "last_error": "no BMC"}));
        assert_eq!(node.reading(), Ok(Reading::Off));
        assert_eq!(node.outcome(PowerState::Off), Some(Ok(())));
        assert_eq!(node.outcome(PowerState::On), Some(Err(Fault::failed("Ironic says: no BMC"))));
    }

    #[test]
    fn only_a_node_at_rest_is_switched() {
        let is_idle = |state| node(json!({"provision_state": state})).require_idle().is_ok();
        assert!(["enroll", "manageable", "available", "active", "rescue", "deploy failed"].into_iter().all(is_idle));
        assert!(!["deploying", "wait call-back", "clean wait", "clean hold", "inspecting"].into_iter().any(is_idle));
    }
}
