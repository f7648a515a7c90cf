//! What an ISO, tree or stream holds, and where.

use muster_core::{
    digest::Sha256,
    firmware::{Arch, Efi},
};
use serde::{Deserialize, Serialize};

use super::Repository;
use crate::config::Distribution;

/// Empty for what muster does not recognise.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Layout {
    pub distribution: Option<Distribution>,
    pub version: Option<String>,
    pub codename: Option<String>,
    pub repositories: Vec<Repository>,
    pub has_packages: bool,
    pub builds: Vec<Build>,
}

/// The files that boot one architecture.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Build {
    /// As the image names it. `None` where it does not tell.
    pub arch: Option<String>,
    pub kernel: Option<Member>,
    pub initrd: Option<Member>,
    pub rootfs: Option<Member>,
    pub shim: Option<Member>,
    pub grub: Option<Member>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Member {
    /// From the root of the ISO or tree. In a stream, a URL.
    pub path: String,
    pub sha256: Option<Sha256>,
}

impl Build {
    pub fn loader(&self, program: Efi) -> Option<&Member> {
        match program {
            Efi::Shim => self.shim.as_ref(),
            Efi::Grub => self.grub.as_ref(),
            _ => None,
        }
    }
}

impl Layout {
    pub fn build_for(&self, arch: Arch) -> Option<&Build> {
        self.builds.iter().find(|build| build.arch.as_deref().is_none_or(|name| Arch::from_name(name) == Some(arch)))
    }

    /// `None` unless there is exactly one.
    pub fn arch(&self) -> Option<Arch> {
        match self.builds.as_slice() {
            [only] => Arch::from_name(only.arch.as_deref()?),
            _ => None,
        }
    }
}
