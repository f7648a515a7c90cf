//! What the lab downloads or builds. Each function returns a cached result, making it if need be.

mod debian;
mod guest;
mod kubernetes;
mod ramdisk;

use std::path::PathBuf;

use anyhow::Result;

pub use guest::{Guest, GuestImage};
pub use kubernetes::kubernetes;
pub use ramdisk::ramdisk;

/// etcd 3.5. Debian 12's 3.4 breaks the API server's watches.
pub fn etcd() -> Result<PathBuf> {
    Ok(debian::files_of("etcd-server", &["usr/bin/etcd"])?.join("etcd"))
}

/// A directory with iPXE from 2025. Debian 12's is from 2019, and cannot boot a disk under UEFI.
pub fn ipxe() -> Result<PathBuf> {
    debian::files_of("ipxe", &["usr/lib/ipxe/snponly.efi", "usr/lib/ipxe/undionly.kpxe"])
}

/// Makes everything that does not need muster itself, so that this can overlap its compilation.
pub fn prepare() -> Result<()> {
    Guest::Node.image()?;
    etcd()?;
    ipxe()?;
    Ok(())
}
