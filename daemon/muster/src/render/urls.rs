//! The boot port's URLs, as one machine is to use them.

use std::{fmt, net::SocketAddrV4, str::FromStr};

use muster_core::{digest::Sha256, name::MachineName, secret::Secret};

pub struct Urls {
    origin: String,
    machine: MachineName,
    token: Secret,
}

impl Urls {
    /// `server` is the address at which the machine reaches muster.
    pub fn new(server: SocketAddrV4, machine: &MachineName, token: &Secret) -> Self {
        Self { origin: format!("http://{server}"), machine: machine.clone(), token: token.clone() }
    }

    /// With placeholders for what only the daemon knows.
    pub fn placeholders(port: u16, machine: &MachineName) -> Self {
        Self { origin: format!("http://SERVER:{port}"), machine: machine.clone(), token: Secret::new("TOKEN".into()) }
    }

    pub fn script(&self) -> String {
        format!("{}/_/boot/{}.ipxe", self.origin, self.machine)
    }

    pub fn boot_file(&self, file: BootFile) -> String {
        format!("{}/_/machines/{}/boot/{file}", self.origin, self.machine)
    }

    pub fn status(&self) -> String {
        format!("{}/{}/status?token={}", self.origin, self.machine, self.token.expose())
    }

    pub fn runtime(&self) -> String {
        format!("{}/_/machines/{}/runtime.sh?token={}", self.origin, self.machine, self.token.expose())
    }

    pub fn order(&self) -> String {
        format!("{}/_/machines/{}/order?token={}", self.origin, self.machine, self.token.expose())
    }

    pub fn stored(server: SocketAddrV4, sha256: Sha256) -> String {
        format!("http://{server}/_/images/{sha256}")
    }
}

/// A file that a machine's script names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BootFile {
    Kernel,
    Initrd(usize),
}

impl fmt::Display for BootFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel => write!(out, "kernel"),
            Self::Initrd(index) => write!(out, "initrd{index}"),
        }
    }
}

impl FromStr for BootFile {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        match name.strip_prefix("initrd") {
            Some(index) => index.parse().map(Self::Initrd).map_err(|_| ()),
            None => (name == "kernel").then_some(Self::Kernel).ok_or(()),
        }
    }
}
