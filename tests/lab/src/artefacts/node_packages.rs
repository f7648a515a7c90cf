//! Debian's packages for a mirror from which a bare guest can become a node.

use std::path::PathBuf;

use anyhow::Result;

use super::debian::{Archive, DEBIAN_13};
use crate::{CommandExt, cache::Cache, tethered};

const SETS: [(&str, &[&str]); 2] = [
    ("apt.tar", &["apt"]),
    ("debian.tar", &["containerd", "containernetworking-plugins", "systemd-timesyncd", "iptables"]),
];

/// The folder of `apt.tar` and `debian.tar`. Each has `NAME.deb` for its packages and all that they depend on.
pub fn node_packages() -> Result<PathBuf> {
    Cache::open()?.get("node-packages", SETS, |out| {
        let archive = Archive::open(DEBIAN_13)?;
        SETS.iter().try_for_each(|(name, packages)| {
            let mut tar = tethered("tar");
            tar.current_dir(archive.download_with_dependencies(packages)?).arg("-cf").arg(out.join(name));
            tar.args(["--exclude=lock", "--exclude=partial", r"--transform=s/_.*/.deb/", "."]).checked().map(drop)
        })
    })
}
