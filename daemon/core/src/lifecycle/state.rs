//! A machine's progress.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In the order in which a machine passes through them; `Failed` can follow any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Seen, and not declared. No record is ever in this state.
    Discovered,
    /// Declared or ordered, and not seen netbooting since.
    #[default]
    Pending,
    /// Netbooting into its runtime.
    Booting,
    /// The runtime is up, and has not begun to write.
    AwaitingInstall,
    Installing,
    /// Written; the installed system has not answered yet.
    Rebooting,
    /// The installed system has answered, and proved to be the one that was written.
    Installed,
    Joining,
    /// Its node has been seen Ready.
    Joined,
    Failed,
}

#[derive(Debug, thiserror::Error)]
#[error("the states are {}", State::ALL.map(State::name).join(", "))]
pub struct UnknownState;

impl State {
    pub const ALL: [Self; 10] = [
        Self::Discovered,
        Self::Pending,
        Self::Booting,
        Self::AwaitingInstall,
        Self::Installing,
        Self::Rebooting,
        Self::Installed,
        Self::Joining,
        Self::Joined,
        Self::Failed,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Discovered => "discovered",
            Self::Pending => "pending",
            Self::Booting => "booting",
            Self::AwaitingInstall => "awaiting-install",
            Self::Installing => "installing",
            Self::Rebooting => "rebooting",
            Self::Installed => "installed",
            Self::Joining => "joining",
            Self::Joined => "joined",
            Self::Failed => "failed",
        }
    }

    /// At or past `goal`. `Failed` is past nothing, and nothing is past it.
    pub fn has_reached(self, goal: Self) -> bool {
        self == goal || (self != Self::Failed && self as u8 > goal as u8)
    }
}

impl FromStr for State {
    type Err = UnknownState;

    fn from_str(text: &str) -> Result<Self, UnknownState> {
        Self::ALL.into_iter().find(|state| state.name() == text).ok_or(UnknownState)
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
