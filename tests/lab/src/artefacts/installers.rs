//! Debian's installer, and what tests of the answer files need beside it.

use std::path::PathBuf;

use anyhow::Result;

use super::{
    debian::{Archive, DEBIAN_12, DEBIAN_13},
    toolbox::{Toolbox, pack},
};
use crate::{CommandExt, cache::Cache, files, tethered};

const NETBOOT: &str = "usr/lib/debian-installer/images/12/amd64/text/debian-installer/amd64";
/// A toolbox runs its scripts with /usr/bin/sh.
const UNPACK_INITRD: &str = "zcat \"$0\" | cpio -id --nonmatching 'dev/*'; mkdir -p dev; touch dev/null; rm -r lib/modules; ln -s /bin/sh usr/bin/sh";
const CHECKERS: [&str; 2] = ["debconf", "cloud-init"];
const TARGET_PACKAGES: [&str; 3] = ["openssh-server", "sudo", "tzdata"];
/// An emulated CPU unpacks every megabyte.
const PACK_TARGET: &str = "rm -rf target/dev/* target/var/cache/* target/var/lib/apt target/usr/share/doc \
        target/usr/share/man target/usr/share/locale target/usr/lib/*/gconv target/usr/lib/systemd
    find target | cpio -o -H newc | zstd -o \"$0\"";

/// The directory with `linux` and `initrd.gz` of Debian 12's netboot installer.
pub fn debian_installer() -> Result<PathBuf> {
    let [kernel, initrd] = ["linux", "initrd.gz"].map(|name| format!("{NETBOOT}/{name}"));
    let paths = [(&kernel[..], "linux"), (&initrd[..], "initrd.gz")];
    DEBIAN_12.files_of("debian-installer", &["debian-installer-12-netboot-amd64"], &paths)
}

/// A further initrd with a small Debian in `/target`, where an installer would have put one.
pub fn filled_target() -> Result<PathBuf> {
    let directory = Cache::open()?.get("filled-target", (TARGET_PACKAGES, PACK_TARGET), |out| {
        let scratch = files::scratch_directory()?;
        Archive::open(DEBIAN_13)?.bootstrap(&TARGET_PACKAGES, &scratch.path().join("target"))?;
        let mut shell = tethered("sh");
        shell.args(["-ec", PACK_TARGET]).arg(out.join("target.img")).current_dir(scratch.path()).checked().map(drop)
    })?;
    Ok(directory.join("target.img"))
}

impl Toolbox {
    /// The files of debian-installer, which has a shell and a debconf of its own.
    pub fn debian_installer() -> Result<Self> {
        Self::from(&installer_root()?)
    }

    /// With debconf, cloud-init, and Python's `yaml` and `jsonschema`.
    pub fn answer_checkers() -> Result<Self> {
        Self::from(&answer_checkers()?)
    }
}

pub(super) fn installer_root() -> Result<PathBuf> {
    let initrd = debian_installer()?.join("initrd.gz");
    Cache::open()?.get("installer-root", UNPACK_INITRD, |out| {
        let root = files::scratch_directory()?;
        tethered("sh").args(["-ec", UNPACK_INITRD]).arg(initrd).current_dir(root.path()).checked()?;
        pack(root.path(), out)
    })
}

pub(super) fn answer_checkers() -> Result<PathBuf> {
    Cache::open()?.get("answer-checkers", CHECKERS, |out| {
        let scratch = files::scratch_directory()?;
        let root = scratch.path().join("root");
        Archive::open(DEBIAN_13)?.bootstrap(&CHECKERS, &root)?;
        pack(&root, out)
    })
}
