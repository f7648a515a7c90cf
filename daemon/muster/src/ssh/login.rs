//! As whom, and with which keys, muster logs in.

use std::path::Path;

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
    pub fn to_system(machine: &'a Machine) -> Self {
        Self { identity_file: machine.foreign().and_then(|foreign| foreign.ssh_identity_file.as_deref()), ..Self::OURS }
    }

    pub fn to_runtime(machine: &'a Machine) -> Self {
        let user = machine.foreign().and_then(|foreign| foreign.ssh_user.as_deref());
        Self { user: user.unwrap_or(Self::OURS.user), ..Self::to_system(machine) }
    }
}
