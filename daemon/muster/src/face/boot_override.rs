//! A system's boot override, as its clients set it and read it.

use muster_core::power::{Boot, BootDevice};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Override {
    pub target: Target,
    pub enabled: Enabled,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    #[default]
    None,
    Pxe,
    Hdd,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enabled {
    #[default]
    Disabled,
    Once,
    Continuous,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[serde(rename = "UEFI")]
    Uefi,
    Legacy,
}

/// Clients send only what is to change.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    #[serde(rename = "BootSourceOverrideTarget")]
    pub target: Option<Target>,
    #[serde(rename = "BootSourceOverrideEnabled")]
    pub enabled: Option<Enabled>,
    #[serde(rename = "BootSourceOverrideMode")]
    pub mode: Option<Mode>,
}

impl Override {
    pub fn with(self, change: &Change) -> Self {
        // Who names a target means it to count.
        let is_implied = self.enabled == Enabled::Disabled && change.target.is_some_and(|it| it != Target::None);
        let enabled = change.enabled.unwrap_or(if is_implied { Enabled::Once } else { self.enabled });
        Self { target: change.target.unwrap_or(self.target), enabled }
    }

    pub fn boot(self) -> Option<Boot> {
        let device = match self.target {
            Target::None => return None,
            Target::Pxe => BootDevice::Network,
            Target::Hdd => BootDevice::Disk,
        };
        (self.enabled != Enabled::Disabled).then_some(Boot { device, once: self.enabled == Enabled::Once })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn target_and_frequency_may_come_apart_and_in_either_order() {
        let target = Change { target: Some(Target::Pxe), ..Change::default() };
        let enabled = |enabled| Change { enabled: Some(enabled), ..Change::default() };
        let (none, lasting) = (Override::default(), Some(Boot { once: false, ..Boot::NETWORK_ONCE }));
        assert_eq!(none.with(&target).boot(), Some(Boot::NETWORK_ONCE));
        assert_eq!(none.with(&enabled(Enabled::Continuous)).boot(), None);
        assert_eq!(none.with(&enabled(Enabled::Continuous)).with(&target).boot(), lasting);
        assert_eq!(none.with(&target).with(&enabled(Enabled::Continuous)).boot(), lasting);
        assert_eq!(none.with(&target).with(&enabled(Enabled::Disabled)).boot(), None);
    }
}
