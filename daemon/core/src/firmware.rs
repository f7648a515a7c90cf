//! Processor architectures, and the loaders that their firmware can run.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// A build of iPXE.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Loader {
    /// BIOS, over the network card's own driver.
    BiosUndi,
    /// BIOS, with iPXE's drivers: a ROM that is itself iPXE may fail to chain to an UNDI build.
    BiosNative,
    /// UEFI, over the firmware's driver for the card that booted.
    Efi(Arch),
}

impl Loader {
    pub const ALL: [Self; 4] = [Self::BiosUndi, Self::BiosNative, Self::Efi(Arch::X86_64), Self::Efi(Arch::Aarch64)];

    /// The name under which TFTP and HTTP serve it.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::BiosUndi => "undionly.kpxe",
            Self::BiosNative => "ipxe.pxe",
            Self::Efi(Arch::X86_64) => "snponly.efi",
            Self::Efi(Arch::Aarch64) => "snponly-arm64.efi",
        }
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|loader| loader.file_name() == name)
    }
}
