//! The names under which TFTP and HTTP serve what a netboot needs.

use muster_core::{
    firmware::{Arch, Loader},
    name::MachineName,
    text::printable,
};

use crate::render::{BootFile, Dialect};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Name {
    /// `folder` is the machine whose own shim and GRUB are meant.
    Loader {
        loader: Loader,
        folder: Option<MachineName>,
    },
    Entry(Dialect),
    /// `whose` is a machine's name or MAC.
    Script {
        dialect: Dialect,
        arch: Arch,
        whose: String,
    },
    BootFile {
        machine: MachineName,
        arch: Arch,
        file: BootFile,
    },
    /// Of our ramdisk, for a boot that installs nothing.
    Ramdisk {
        arch: Arch,
        file: BootFile,
    },
    /// The shim through which a signed iPXE starts the kernel.
    KernelShim {
        machine: MachineName,
        arch: Arch,
    },
    /// A file that a loader looks for and does without. Printable, as is the next.
    Optional(String),
    Unknown(String),
}

impl Name {
    /// Firmware joins paths carelessly, and with slashes of either kind.
    pub fn parse(path: &str) -> Self {
        let parts: Vec<&str> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        Self::known(&parts).filter(|_| !parts.contains(&"..")).unwrap_or_else(|| match parts.last() {
            Some(last) if is_optional(last) => Self::Optional(printable(last, 100)),
            _ => Self::Unknown(printable(path, 100)),
        })
    }

    fn known(parts: &[&str]) -> Option<Self> {
        let arch_in = |folders: &[&str]| match folders {
            [] => Some(Arch::default()),
            [arch] => Arch::from_name(arch),
            _ => None,
        };
        Some(match parts {
            // Each distribution's GRUB looks in a folder of its own.
            [.., "grub.cfg"] => Self::Entry(Dialect::Grub),
            ["_", "boot.ipxe"] => Self::Entry(Dialect::Ipxe),
            ["_", "boot", folders @ .., script] => {
                let (whose, dialect) = match script.rsplit_once('.')? {
                    (whose, "ipxe") => (whose, Dialect::Ipxe),
                    (whose, "grub") => (whose, Dialect::Grub),
                    _ => return None,
                };
                Self::Script { dialect, arch: arch_in(folders)?, whose: whose.to_owned() }
            }
            ["_", "ramdisk", folders @ .., file] => Self::Ramdisk { arch: arch_in(folders)?, file: file.parse().ok()? },
            ["_", "machines", machine, "boot", folders @ .., "shim"] => {
                Self::KernelShim { machine: machine.parse().ok()?, arch: arch_in(folders)? }
            }
            ["_", "machines", machine, "boot", folders @ .., file] => {
                Self::BootFile { machine: machine.parse().ok()?, arch: arch_in(folders)?, file: file.parse().ok()? }
            }
            _ => match parts.strip_prefix(&["_", "ipxe"]).unwrap_or(parts) {
                [loader] => Self::Loader { loader: Loader::from_file_name(loader)?, folder: None },
                [folder, loader] => {
                    Self::Loader { loader: Loader::from_file_name(loader)?, folder: Some(folder.parse().ok()?) }
                }
                _ => return None,
            },
        })
    }
}

fn is_optional(name: &str) -> bool {
    const STARTS: [&str; 6] = ["revocations", "shim_certificate", "grub.cfg-", "grubenv", "autoexec.ipxe", "user.cfg"];
    const ENDS: [&str; 4] = [".lst", ".mod", ".mo", ".pf2"];
    STARTS.iter().any(|start| name.starts_with(start)) || ENDS.iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use muster_core::firmware::Efi;

    use super::*;

    #[test]
    fn slashes_of_either_kind_and_any_number_name_one_file_and_never_a_parent() {
        let grub = Name::Loader { loader: Loader::Efi(Arch::X86_64, Efi::Grub), folder: "a".parse().ok() };
        for path in ["a/grubx64.efi", "/a/grubx64.efi", "//a//grubx64.efi", r"\a\grubx64.efi", "/_/ipxe/a/grubx64.efi"]
        {
            assert_eq!(Name::parse(path), grub, "{path}");
        }
        for path in ["../grubx64.efi", r"a\..\grub.cfg", "/_/boot/../a.ipxe", "a/b/grubx64.efi", ""] {
            assert!(matches!(Name::parse(path), Name::Unknown(_)), "{path}");
        }
    }

    #[test]
    fn what_shim_grub_and_ipxe_probe_for_is_optional() {
        for name in ["revocations.efi", "revocations_sbat.efi", "shim_certificate_0.efi", "autoexec.ipxe", "fs.lst"] {
            assert_eq!(Name::parse(&format!("node/{name}")), Name::Optional(name.to_owned()));
        }
    }
}
