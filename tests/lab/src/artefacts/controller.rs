//! The root file system of a lab's controller: systemd, dnf, and what muster's optional jobs need.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    debian::{Archive, DEBIAN_13},
    toolbox::{ARCHIVE, installed_system, pack},
};
use crate::{CommandExt, cache::Cache, files, tethered};

/// Only unpacked, which takes a fraction of the time: none of them needs setting up.
const TOOLS: &str = "acl rpm createrepo-c git make gcc libc6-dev dracut-core cpio kmod udev curl zstd xz-utils fdisk e2fsprogs xfsprogs";

fn tools() -> Result<PathBuf> {
    Cache::open()?.get("controller-tools", TOOLS, |out| {
        let scratch = files::scratch_directory()?;
        let root = scratch.path().join("root");
        Archive::open(DEBIAN_13)?.extract(&TOOLS.split_whitespace().collect::<Vec<_>>(), &root)?;
        pack(&root, out)
    })
}

pub(crate) fn unpack_controller(root: &Path) -> Result<()> {
    for layer in [installed_system()?, tools()?] {
        let mut tar = tethered("tar");
        tar.args(["--skip-old-files", "--keep-directory-symlink", "-xf"]).arg(layer.join(ARCHIVE));
        tar.arg("-C").arg(root).checked()?;
    }
    Ok(())
}
