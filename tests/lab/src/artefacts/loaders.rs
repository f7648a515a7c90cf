//! Directories of loaders for `ipxe_dirs`. They are unpacked, since installing shim or GRUB could
//! change how the host boots.

use std::path::PathBuf;

use anyhow::Result;

use super::debian::{DEBIAN_12, DEBIAN_13};

const SIGNED_PACKAGES: [&str; 2] = ["shim-signed", "grub-efi-amd64-signed"];
const SIGNED: [(&str, &str); 2] = [
    ("usr/lib/shim/shimx64.efi.signed", "shimx64.efi"),
    ("usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed", "grubx64.efi"),
];

/// From 2025.
pub fn ipxe() -> Result<PathBuf> {
    let paths = [
        ("usr/lib/ipxe/snponly.efi", "snponly.efi"),
        ("usr/lib/ipxe/undionly.kpxe", "undionly.kpxe"),
        ("usr/lib/ipxe/ipxe.lkrn", "ipxe.lkrn"),
        ("usr/lib/ipxe/ipxe-arm64.efi", "ipxe-arm64.efi"),
    ];
    DEBIAN_13.files_of("ipxe", &["ipxe"], &paths)
}

/// From 2019: it cannot boot a disk under UEFI.
pub fn old_ipxe() -> Result<PathBuf> {
    DEBIAN_12.files_of("old-ipxe", &["ipxe"], &[("usr/lib/ipxe/snponly.efi", "snponly.efi")])
}

pub fn signed_loaders() -> Result<PathBuf> {
    DEBIAN_13.files_of("signed-loaders", &SIGNED_PACKAGES, &SIGNED)
}

/// This GRUB has no HTTP.
pub fn old_signed_loaders() -> Result<PathBuf> {
    DEBIAN_12.files_of("old-signed-loaders", &SIGNED_PACKAGES, &SIGNED)
}
