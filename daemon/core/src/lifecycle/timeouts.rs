//! How long each kind of work may take.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeouts {
    /// From an operator's order until writing begins.
    pub order: Duration,
    /// From a netboot until `ssh-ready`, and from an issued order until `install-start`.
    pub boot: Duration,
    /// Without any event from a runtime that sends heartbeats.
    pub silence: Duration,
    /// From `install-start` until `completed`.
    pub install: Duration,
    /// From `completed` until the installed system answers.
    pub reboot: Duration,
    /// From the start of the join until the node is Ready.
    pub join: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            order: Duration::from_hours(4),
            boot: Duration::from_mins(15),
            silence: Duration::from_mins(15),
            install: Duration::from_hours(2),
            reboot: Duration::from_mins(20),
            join: Duration::from_mins(20),
        }
    }
}
