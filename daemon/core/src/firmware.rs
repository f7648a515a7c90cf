//! Processor architectures, and the loaders that their firmware can run.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::MachineName;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Arch {
    #[default]
    X86_64,
    Aarch64,
}

impl Arch {
    /// Reads the names that Linux, Debian and iPXE use. iPXE for BIOS is an `i386` build on any PC.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "x86_64" | "amd64" | "i386" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        })
    }
}

/// A program that firmware is given over the network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Loader {
    /// iPXE for BIOS, over the network card's own driver.
    BiosUndi,
    /// iPXE for BIOS, with its own drivers: a ROM that is itself iPXE may fail to chain to an UNDI build.
    BiosNative,
    Efi(Arch, Efi),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Efi {
    /// iPXE over the firmware's driver for the card that booted.
    SnpOnly,
    /// iPXE over the firmware's drivers for all cards.
    Snp,
    /// iPXE with its own drivers.
    Ipxe,
    /// A distribution's shim, which loads [`Self::Grub`].
    Shim,
    Grub,
    /// The iPXE project's shim, which loads [`Self::SignedIpxe`].
    IpxeShim,
    SignedIpxe,
}

impl Efi {
    /// The unsigned builds of iPXE, the likeliest to work first.
    pub const IPXE_BUILDS: [Self; 3] = [Self::SnpOnly, Self::Snp, Self::Ipxe];

    /// What BIOS gets where this is asked for: the build with the same drivers, or else the usual one.
    pub fn for_bios(self) -> Loader {
        if self == Self::Ipxe { Loader::BiosNative } else { Loader::BiosUndi }
    }
}

const NAMES: [(Loader, &str); 16] = [
    (Loader::BiosUndi, "undionly.kpxe"),
    (Loader::BiosNative, "ipxe.pxe"),
    (Loader::Efi(Arch::X86_64, Efi::SnpOnly), "snponly.efi"),
    (Loader::Efi(Arch::X86_64, Efi::Snp), "snp.efi"),
    (Loader::Efi(Arch::X86_64, Efi::Ipxe), "ipxe.efi"),
    (Loader::Efi(Arch::X86_64, Efi::Shim), "shimx64.efi"),
    (Loader::Efi(Arch::X86_64, Efi::Grub), "grubx64.efi"),
    (Loader::Efi(Arch::X86_64, Efi::IpxeShim), "ipxe-shimx64.efi"),
    (Loader::Efi(Arch::X86_64, Efi::SignedIpxe), "ipxe-signed.efi"),
    (Loader::Efi(Arch::Aarch64, Efi::SnpOnly), "snponly-arm64.efi"),
    (Loader::Efi(Arch::Aarch64, Efi::Snp), "snp-arm64.efi"),
    (Loader::Efi(Arch::Aarch64, Efi::Ipxe), "ipxe-arm64.efi"),
    (Loader::Efi(Arch::Aarch64, Efi::Shim), "shimaa64.efi"),
    (Loader::Efi(Arch::Aarch64, Efi::Grub), "grubaa64.efi"),
    (Loader::Efi(Arch::Aarch64, Efi::IpxeShim), "ipxe-shimaa64.efi"),
    (Loader::Efi(Arch::Aarch64, Efi::SignedIpxe), "ipxe-signed-arm64.efi"),
];

impl Loader {
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.into_iter().map(|(loader, _)| loader)
    }

    /// The name under which it is cached and served.
    pub fn file_name(self) -> &'static str {
        NAMES.iter().find(|(loader, _)| *loader == self).map_or("", |(_, name)| name)
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, known)| *known == name).map(|(loader, _)| *loader)
    }

    pub fn arch(self) -> Arch {
        match self {
            Self::BiosUndi | Self::BiosNative => Arch::X86_64,
            Self::Efi(arch, _) => arch,
        }
    }

    /// What a shim goes on to fetch.
    pub fn second_stage(self) -> Option<Self> {
        match self {
            Self::Efi(arch, Efi::Shim) => Some(Self::Efi(arch, Efi::Grub)),
            Self::Efi(arch, Efi::IpxeShim) => Some(Self::Efi(arch, Efi::SignedIpxe)),
            _ => None,
        }
    }

    /// It or its second stage, if that is neither `present` nor a machine's own.
    pub fn missing_part(self, present: &BTreeSet<Self>, is_own: impl Fn(Efi) -> bool) -> Option<Self> {
        let mut parts = [self].into_iter().chain(self.second_stage());
        parts.find(|part| !present.contains(part) && !matches!(part, Self::Efi(_, program) if is_own(*program)))
    }

    /// A shim looks for its second stage in its own folder, and both may be this machine's alone.
    pub fn path_for(self, machine: &MachineName) -> String {
        if self.second_stage().is_some() { format!("{machine}/{self}") } else { self.to_string() }
    }

    pub fn is_second_stage(self) -> bool {
        matches!(self, Self::Efi(_, Efi::Grub | Efi::SignedIpxe))
    }
}

impl fmt::Display for Loader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.file_name())
    }
}

/// Which loader a profile asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LoaderChoice {
    /// The next one, whenever a machine fetches one and does not start it.
    #[default]
    Auto,
    Only(Efi),
}

/// How a machine that netboots is sent on to its disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiskBoot {
    /// The loader starts the disk, or exits if it cannot.
    #[default]
    Auto,
    /// The loader returns to the firmware, which goes on in its boot order.
    Exit,
    /// DHCP names no boot file.
    NoOffer,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_program_has_a_name_of_its_own_on_each_architecture() {
        use Efi::*;
        for arch in [Arch::X86_64, Arch::Aarch64] {
            for program in [SnpOnly, Snp, Ipxe, Shim, Grub, IpxeShim, SignedIpxe] {
                let loader = Loader::Efi(arch, program);
                assert_eq!(Loader::from_file_name(loader.file_name()), Some(loader));
            }
        }
    }
}
