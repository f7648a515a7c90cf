//! libvirt with its QEMU and its Python binding, in a root of their own, since installing them may start them on the host.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::Result;

use super::{
    debian::{Archive, DEBIAN_13},
    toolbox::{ARCHIVE, pack},
};
use crate::{cache::Cache, files};

const PACKAGES: &str = "dash coreutils iptables qemu-system-x86 qemu-utils ovmf libvirt-clients libvirt-daemon \
    libvirt-daemon-driver-qemu libvirt-daemon-driver-network libvirt-daemon-driver-storage python3-libvirt \
    python3-legacy-cgi";
/// Every test unpacks the rest.
const UNUSED: [&str; 3] = ["usr/share/doc", "usr/share/locale", "usr/share/man"];
/// What the packages' scripts would make.
const LINKS: [(&str, &str); 4] = [
    ("var/run", "../run"),
    ("usr/sbin/iptables", "xtables-nft-multi"),
    ("usr/sbin/ip6tables", "xtables-nft-multi"),
    ("usr/sbin/ebtables", "xtables-nft-multi"),
];

pub(crate) fn archive() -> Result<PathBuf> {
    let folder = Cache::open()?.get("libvirt", (PACKAGES, UNUSED, LINKS), |out| {
        let scratch = files::scratch_directory()?;
        let root = scratch.path().join("root");
        Archive::open(DEBIAN_13)?.extract(&PACKAGES.split_whitespace().collect::<Vec<_>>(), &root)?;
        UNUSED.iter().chain(&["var/run"]).try_for_each(|folder| fs::remove_dir_all(root.join(folder)))?;
        LINKS.iter().try_for_each(|(link, target)| symlink(target, root.join(link)))?;
        pack(&root, out)
    })?;
    Ok(folder.join(ARCHIVE))
}
