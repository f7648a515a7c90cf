//! The programs that read what muster renders for an installed system. They are unpacked into a root
//! of their own, since installing them would take over the host's network or its initramfs.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tempfile::TempDir;

use super::debian::{Archive, DEBIAN_13};
use crate::{CommandExt, Namespace, cache::Cache, files, tethered};

const PACKAGES: &str = "dash coreutils grep sed debianutils libc-bin mount passwd iproute2 systemd \
    network-manager netplan-generator ifupdown ignition";
const INSTALLED_PACKAGES: &str = "apt dnf openssh-server dropbear-bin sudo ca-certificates tzdata locales chrony \
    containerd grub-common gpg gpg-agent busybox mount iproute2";
pub(super) const ARCHIVE: &str = "root.tar.zst";

/// A throwaway Debian 13 root, with a network namespace of its own.
pub struct Toolbox {
    root: TempDir,
    namespace: Namespace,
}

impl Toolbox {
    /// Version 2.14, whose latest spec is 3.3.
    pub const IGNITION: &str = "/usr/lib/dracut/modules.d/30ignition/ignition";

    pub fn new() -> Result<Self> {
        Self::from(&folder()?)
    }

    /// With what Ignition needs of an initramfs.
    pub fn with_ignition() -> Result<Self> {
        let toolbox = Self::new()?;
        toolbox.write("/proc/cmdline", 0o644, "")?;
        toolbox.write("/proc/sys/kernel/random/boot_id", 0o644, "0\n")?;
        toolbox.write("/etc/selinux/config", 0o644, "SELINUXTYPE=targeted\n")?;
        toolbox.write("/etc/selinux/targeted/contexts/files/file_contexts", 0o644, "")?;
        toolbox.write("/usr/bin/setfiles", 0o755, "#!/bin/sh\ncat >/dev/null\n")?;
        toolbox.shell("systemd-sysusers")?;
        Ok(toolbox)
    }

    /// One whose packages are set up, as an installer leaves them.
    pub fn installed_system() -> Result<Self> {
        Self::from(&installed_system()?)
    }

    /// The same, with rpm and the tools that make a repository.
    pub fn with_rpm() -> Result<Self> {
        let root = files::scratch_directory()?;
        super::unpack_controller(root.path())?;
        Ok(Self { root, namespace: Namespace::new()? })
    }

    pub(super) fn from(folder: &Path) -> Result<Self> {
        let root = files::scratch_directory()?;
        tethered("tar").arg("-xf").arg(folder.join(ARCHIVE)).arg("-C").arg(root.path()).checked()?;
        Ok(Self { root, namespace: Namespace::new()? })
    }

    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// Where the host sees the absolute path `inside`.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside.trim_start_matches('/'))
    }

    pub fn write(&self, inside: &str, mode: u32, contents: impl AsRef<[u8]>) -> Result<()> {
        files::write(&self.path(inside), contents)?;
        Ok(fs::set_permissions(self.path(inside), Permissions::from_mode(mode))?)
    }

    /// Returns what the script wrote to either stream. Its mounts and processes end with it.
    pub fn shell(&self, script: &str) -> Result<String> {
        let mut command = self.namespace.command("unshare");
        command.args(["--mount", "--pid", "--kill-child", "chroot"]).arg(self.root.path());
        command.args(["/usr/bin/env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-ec"]);
        command.arg(format!("exec 2>&1\n{script}")).checked()
    }
}

pub(super) fn folder() -> Result<PathBuf> {
    Cache::open()?.get("toolbox", PACKAGES, |out| {
        let scratch = files::scratch_directory()?;
        let root = scratch.path().join("root");
        Archive::open(DEBIAN_13)?.extract(&PACKAGES.split_whitespace().collect::<Vec<_>>(), &root)?;
        pack(&root, out)
    })
}

pub(super) fn installed_system() -> Result<PathBuf> {
    Cache::open()?.get("installed-system", INSTALLED_PACKAGES, |out| {
        let scratch = files::scratch_directory()?;
        let root = scratch.path().join("root");
        Archive::open(DEBIAN_13)?.bootstrap(&INSTALLED_PACKAGES.split_whitespace().collect::<Vec<_>>(), &root)?;
        pack(&root, out)
    })
}

pub(super) fn pack(root: &Path, out: &Path) -> Result<()> {
    tethered("tar").arg("--zstd").arg("-cf").arg(out.join(ARCHIVE)).arg("-C").arg(root).arg(".").checked().map(drop)
}
