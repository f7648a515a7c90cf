//! The ways in which a BMC fails.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FaultKind {
    /// The user name or password is wrong, and is not sent again.
    LoginRefused,
    /// Its certificate.
    Untrusted,
    Unreachable,
    /// It asks to be asked again in a while.
    Busy,
    /// It knows no such system, VM or node.
    NotFound,
    Unsupported,
    /// Only the operator can mend it: a missing program or right, or a name that fits several.
    Misconfigured,
    Failed,
}

impl FaultKind {
    /// Whether trying again may help.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Unreachable | Self::Busy | Self::Failed)
    }
}
