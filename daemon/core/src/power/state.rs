//! The words that every BMC understands.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PowerState {
    On,
    Off,
}

/// What a BMC says of the power.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    On,
    Off,
    /// On its way from one to the other.
    Changing,
    /// This kind of BMC cannot tell.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Button {
    On,
    /// At once, as when the plug is pulled.
    Off,
    /// Asks the system to shut down, which it may ignore.
    Shutdown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    pub device: BootDevice,
    /// A wish: a hypervisor may only have a lasting boot order.
    pub once: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BootDevice {
    Network,
    Disk,
}

impl Boot {
    pub const NETWORK_ONCE: Self = Self { device: BootDevice::Network, once: true };
}

impl PowerState {
    pub fn name(self) -> &'static str {
        Reading::from(self).name()
    }
}

impl Reading {
    pub fn state(self) -> Option<PowerState> {
        [PowerState::On, PowerState::Off].into_iter().find(|state| self == (*state).into())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Off => "off",
            Self::Changing => "changing",
            Self::Unknown => "unknown",
        }
    }
}

impl From<PowerState> for Reading {
    fn from(state: PowerState) -> Self {
        match state {
            PowerState::On => Self::On,
            PowerState::Off => Self::Off,
        }
    }
}

impl fmt::Display for PowerState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
