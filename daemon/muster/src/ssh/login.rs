//! As whom, and with which keys, muster logs in.

use std::path::Path;

use muster_core::lifecycle::Record;

use crate::config::Machine;

#[derive(Debug, Clone, Copy)]
pub struct Login<'a> {
    pub user: &'a str,
    /// A private key to offer before muster's own.
    pub identity_file: Option<&'a Path>,
}

impl<'a> Login<'a> {
    pub const OURS: Self = Self { user: "root", identity_file: None };

    /// What a custom runtime installs may know only the profile's key.
    pub fn to_system(machine: &'a Machine, record: &Record) -> Self {
        let user = if record.is_handed_over() { "core" } else { Self::OURS.user };
        Self { user, ..Self::to_runtime(machine) }
    }

    pub fn to_runtime(machine: &'a Machine) -> Self {
        let foreign = machine.foreign();
        Self {
            user: foreign.and_then(|foreign| foreign.ssh_user.as_deref()).unwrap_or(Self::OURS.user),
            identity_file: foreign.and_then(|foreign| foreign.ssh_identity_file.as_deref()),
        }
    }
}
