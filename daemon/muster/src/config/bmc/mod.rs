//! `bmc`: what switches a machine, be it a BMC, a hypervisor or a command. `[bmc.NAME]` holds keys that machines share.

pub(super) mod address;
mod settings;

use std::{net::SocketAddrV4, path::PathBuf};

use muster_core::{cluster::HostPort, digest::Sha256, secret::Secret};
pub use settings::{Settings, of_machine, shared};
use url::Url;

use super::Certificate;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bmc {
    /// As it is written. It holds no credentials.
    pub address: String,
    pub protocol: Protocol,
    pub login: Option<BmcLogin>,
    pub trust: Trust,
    /// Then it outranks a cloud's.
    pub is_trust_given: bool,
    /// What a hypervisor, Ironic or a command calls the machine.
    pub name: String,
    /// That is the machine's own, and so changes with it.
    pub follows_machine_name: bool,
    /// A peer fences the machine through it, so an off that muster did not make is meant.
    pub is_used_for_fencing: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BmcLogin {
    pub username: String,
    pub password: Secret,
}

/// Which certificate a server may show.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Trust {
    #[default]
    System,
    /// One of these, or one that they have signed.
    Authorities(Vec<Certificate>),
    Fingerprint(Sha256),
    Any,
}

/// Each `url` is HTTP or HTTPS.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Protocol {
    Redfish {
        /// Its path is `/`, or that of the system.
        url: Url,
        uses_session: bool,
    },
    Ipmi(Ipmi),
    Ironic(IronicApi),
    Proxmox {
        url: Url,
    },
    Libvirt {
        uri: String,
    },
    Vsphere {
        url: Url,
    },
    Wake {
        /// `None`: the broadcast address of the machine's network.
        target: Option<SocketAddrV4>,
    },
    Command {
        program: PathBuf,
        args: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ipmi {
    pub host: HostPort,
    /// As ipmitool's `-L` takes it.
    pub privilege: &'static str,
    pub cipher_suite: Option<u8>,
    pub boot_mode: Option<BootMode>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BootMode {
    Uefi,
    Bios,
}

impl BootMode {
    pub const WORDS: &[(&str, Self)] = &[("uefi", Self::Uefi), ("bios", Self::Bios), ("legacy", Self::Bios)];
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum IronicApi {
    /// With HTTP basic auth, or none.
    Direct(Url),
    /// Without `cloud`, the environment says which.
    Cloud { cloud: Option<String>, clouds_file: Option<PathBuf> },
}

impl Bmc {
    pub fn given_trust(&self) -> Option<&Trust> {
        self.is_trust_given.then_some(&self.trust)
    }
}

impl Protocol {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Redfish { .. } => "redfish",
            Self::Ipmi(_) => "ipmi",
            Self::Ironic(_) => "ironic",
            Self::Proxmox { .. } => "proxmox",
            Self::Libvirt { .. } => "libvirt",
            Self::Vsphere { .. } => "vsphere",
            Self::Wake { .. } => "wake-on-lan",
            Self::Command { .. } => "command",
        }
    }

    pub fn url(&self) -> Option<&Url> {
        match self {
            Self::Redfish { url, .. }
            | Self::Proxmox { url }
            | Self::Vsphere { url }
            | Self::Ironic(IronicApi::Direct(url)) => Some(url),
            _ => None,
        }
    }

    pub fn is_hypervisor(&self) -> bool {
        matches!(self, Self::Proxmox { .. } | Self::Libvirt { .. } | Self::Vsphere { .. })
    }
}
