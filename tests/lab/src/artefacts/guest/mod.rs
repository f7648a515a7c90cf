//! The disk images that muster installs in the lab: Debian 13, small and quick to boot.
//!
//! They have no host name, keys or network configuration, so a guest can be reached only if the
//! installer did its work.

mod boot;
mod disk;
mod node;
mod system;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use super::debian::{Archive, DEBIAN_13};
use crate::cache::Cache;
use crate::process::run_long;
use crate::{files, tethered};

const RECIPE: [&str; 5] = [
    include_str!("mod.rs"),
    include_str!("boot.rs"),
    include_str!("disk.rs"),
    include_str!("node.rs"),
    include_str!("system.rs"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guest {
    /// systemd and sshd.
    Base,
    /// Also ready for `kubeadm join`, and three times the size.
    Node,
    /// With cloud-init and netplan, as in Debian's cloud images. Made only when a story asks for it.
    Cloud,
}

/// A zstd-compressed GPT disk that boots on BIOS and UEFI. Its last partition is the ext4 root.
pub struct GuestImage {
    pub path: PathBuf,
    /// Of the compressed file.
    pub sha256: String,
}

impl Guest {
    pub fn name(self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::Node => "node",
            Self::Cloud => "cloud",
        }
    }

    pub fn image(self) -> Result<GuestImage> {
        let kubernetes = super::kubernetes()?;
        let recipe = (RECIPE, kubernetes.file_name());
        let directory = match self {
            Self::Base | Self::Node => Cache::open()?.get("guest-images", recipe, |out| build(&kubernetes, out))?,
            Self::Cloud => Cache::open()?.get("cloud-image", RECIPE, build_cloud)?,
        };
        Ok(GuestImage { path: self.image_in(&directory), sha256: fs::read_to_string(self.checksum_in(&directory))? })
    }

    fn image_in(self, directory: &Path) -> PathBuf {
        directory.join(format!("{}.img.zst", self.name()))
    }

    fn checksum_in(self, directory: &Path) -> PathBuf {
        directory.join(format!("{}.sha256", self.name()))
    }
}

/// A root directory with a kernel and loaders.
struct Tree {
    _scratch: TempDir,
    archive: Archive,
    root: PathBuf,
    busybox: PathBuf,
    loaders: boot::Loaders,
}

impl Tree {
    fn new(guest: Guest) -> Result<Self> {
        let scratch = files::scratch_directory()?;
        let root = scratch.path().join("root");
        let archive = Archive::open(DEBIAN_13)?;
        let busybox = archive.unpack(&["busybox-static"])?.join("usr/bin/busybox");
        system::install(&archive, &root, guest)?;
        boot::install_kernel(&archive, &busybox, &root)?;
        let loaders = boot::make_loaders(&archive, &root)?;
        Ok(Self { _scratch: scratch, archive, root, busybox, loaders })
    }
}

fn build(kubernetes: &Path, out: &Path) -> Result<()> {
    let tree = Tree::new(Guest::Base)?;
    publish(Guest::Base, &tree, out)?;
    node::install(&tree.archive, kubernetes, &tree.busybox, &tree.root)?;
    publish(Guest::Node, &tree, out)
}

fn build_cloud(out: &Path) -> Result<()> {
    publish(Guest::Cloud, &Tree::new(Guest::Cloud)?, out)
}

fn publish(guest: Guest, tree: &Tree, out: &Path) -> Result<()> {
    let scratch = files::scratch_directory()?;
    let (raw, image) = (scratch.path().join("disk"), guest.image_in(out));
    disk::assemble(&tree.root, &tree.loaders, &raw)?;
    run_long(tethered("zstd").args(["-7", "-T0"]).arg(raw).arg("-o").arg(&image))?;
    files::write(&guest.checksum_in(out), files::sha256(&image)?)
}
