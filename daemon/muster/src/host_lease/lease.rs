//! What a lease asks for, in each of its three forms.

use kube::{ResourceExt, api::DynamicObject};
use muster_core::{power::PowerState, text::printable};

pub const GROUP: &str = "osac.openshift.io";
pub const VERSION: &str = "v1alpha1";
pub const KINDS: [Kind; 2] = [
    Kind { name: "HostLease", plural: "hostleases" },
    Kind { name: "BareMetalInstance", plural: "baremetalinstances" },
];

#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub plural: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wish {
    pub class: String,
    pub host: String,
    pub power: PowerState,
}

impl Kind {
    /// As messages name it.
    pub fn title(self, lease: &DynamicObject) -> String {
        printable(&format!("{} {}/{}", self.name, lease.namespace().unwrap_or_default(), lease.name_any()), 400)
    }
}

impl Wish {
    /// `None` for a lease that is not muster's business. One that is being deleted is its finalizers'.
    pub fn of(lease: &DynamicObject, classes: &[String]) -> Option<Self> {
        let spec = &lease.data["spec"];
        let text = |key: &str| spec[key].as_str().filter(|text| !text.is_empty());
        let power = match (spec["poweredOn"].as_bool(), text("runStrategy")) {
            _ if lease.metadata.deletion_timestamp.is_some() => return None,
            (Some(true), _) | (_, Some("Always")) => PowerState::On,
            (Some(false), _) | (_, Some("Halted")) => PowerState::Off,
            _ => return None,
        };
        let class = classes.iter().find(|class| Some(class.as_str()) == text("hostClass"))?.clone();
        Some(Self { class, host: text("externalHostID").or(text("externalID"))?.to_owned(), power })
    }

    pub fn is_for_host_of(&self, other: &Self) -> bool {
        self.class == other.class && self.host == other.host
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn wish(metadata: Value, spec: Value) -> Option<(String, PowerState)> {
        let lease = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        Wish::of(&lease, &["ours".to_owned()]).map(|wish| (wish.host, wish.power))
    }

    #[test]
    fn each_form_names_a_host_and_its_power() {
        for (spec, power) in [
            (json!({"hostClass": "ours", "externalID": "h", "poweredOn": true}), PowerState::On),
            (json!({"hostClass": "ours", "externalHostID": "h", "poweredOn": false}), PowerState::Off),
            (json!({"hostClass": "ours", "externalHostID": "h", "runStrategy": "Always"}), PowerState::On),
            (json!({"hostClass": "ours", "externalHostID": "h", "runStrategy": "Halted"}), PowerState::Off),
        ] {
            assert_eq!(wish(json!({}), spec.clone()), Some(("h".to_owned(), power)));
            assert_eq!(wish(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), spec), None);
        }
    }

    #[test]
    fn a_lease_without_class_host_or_power_asks_for_nothing() {
        for spec in [
            json!({"hostClass": "theirs", "externalID": "h", "poweredOn": true}),
            json!({"externalID": "h", "poweredOn": true}),
            json!({"hostClass": "ours", "externalHostID": "", "poweredOn": true}),
            json!({"hostClass": "ours", "externalHostID": "h"}),
            json!({"hostClass": "ours", "externalHostID": "h", "runStrategy": ""}),
            json!("no table"),
        ] {
            assert_eq!(wish(json!({}), spec.clone()), None, "{spec}");
        }
    }
}
