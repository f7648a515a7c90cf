//! The root file system that both images share.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Archive, Guest};
use crate::{CommandExt, files, tethered};

const PACKAGES: [&str; 7] = ["systemd-sysv", "udev", "kmod", "dbus", "openssh-server", "iproute2", "iptables"];

const CLOUD_PACKAGES: [&str; 4] = ["cloud-init", "e2fsprogs", "netplan.io", "sudo"];

/// Identity is the installer's to give.
const IDENTITY: &str = "/etc/hostname /etc/resolv.conf /etc/ssh/ssh_host_* /var/lib/dbus/machine-id";

/// An emulated CPU writes every megabyte.
const BALLAST: &str = "/usr/share/doc /usr/share/man /usr/share/info /usr/share/locale \
    /usr/share/bash-completion /usr/share/zsh /usr/lib/*/gconv /usr/lib/udev/hwdb.* \
    /var/cache/* /var/lib/apt /var/log/*";

/// Each costs an emulated CPU up to seconds at boot, and has nothing to do in this image.
const IDLE_UNITS: &str = "ldconfig.service systemd-hwdb-update.service systemd-sysusers.service \
    systemd-journal-catalog-update.service systemd-logind.service systemd-binfmt.service \
    systemd-pstore.service getty-static.service getty@tty1.service dpkg-db-backup.timer \
    fstrim.timer dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
    sys-kernel-config.mount sys-fs-fuse-connections.mount modprobe@.service \
    systemd-udev-load-credentials.service systemd-network-generator.service systemd-remount-fs.service \
    systemd-update-done.service dev-mqueue.mount";

pub(super) fn install(archive: &Archive, root: &Path, guest: Guest) -> Result<()> {
    // An emulated CPU runs every generator at each boot, but cloud-init and netplan need theirs.
    let (more, generators) = match guest {
        Guest::Cloud => (&CLOUD_PACKAGES[..], "systemd-*"),
        Guest::Base | Guest::Node => (&[][..], "*"),
    };
    archive.bootstrap(&[&PACKAGES, more].concat(), root)?;
    shell(root, &format!("rm -rf {IDENTITY} {BALLAST} /usr/lib/systemd/system-generators/{generators}"))?;
    shell(root, "systemctl enable systemd-networkd.service ssh.service serial-getty@ttyS0.service")?;
    shell(root, &format!("systemctl mask {IDLE_UNITS}"))?;
    // Empty, not absent: systemd then makes an id without asking its first-boot questions.
    files::write(&root.join("etc/machine-id"), "")?;
    files::write(&root.join("etc/hosts"), "127.0.0.1 localhost\n::1 localhost\n")
}

/// Runs a line of shell with the guest's own programs and files.
pub(super) fn shell(root: &Path, line: &str) -> Result<String> {
    chroot(root).args(["/bin/sh", "-ec", line]).checked()
}

fn chroot(root: &Path) -> Command {
    let mut command = tethered("chroot");
    command.arg(root).args(["/usr/bin/env", "-i", "PATH=/usr/sbin:/usr/bin"]);
    command
}
