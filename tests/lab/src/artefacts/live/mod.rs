//! A live system with the tools that distributions' installers have, in which tests run the
//! scripts that muster gives to those installers.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::debian::{Archive, DEBIAN_13};
use crate::{CommandExt, cache::Cache, files, tethered};

const PACKAGES: &str = "bash coreutils sed grep mawk findutils diffutils tar gzip zstd curl openssh-server \
    util-linux mount fdisk udev kmod lvm2 mdadm e2fsprogs dosfstools iproute2 efibootmgr busybox";

/// What QEMU's devices, RAID, LVM and the usual file systems need.
const MODULES: &str = "virtio_pci virtio_rng virtio_net sd_mod xhci_pci usb_storage virtio_blk virtio_scsi \
    dm_mod raid1 crc32c_generic ext4 vfat nls_cp437 nls_ascii nls_utf8 efivarfs";

/// An emulated CPU unpacks every megabyte.
const TIDY: &str = "rm -rf dev/* var/* etc/apt usr/share/doc usr/share/man usr/share/info usr/share/locale \
        usr/share/bash-completion usr/share/zsh usr/share/perl* usr/lib/*/perl* usr/bin/perl* usr/lib/*/gconv \
        usr/lib/udev/hwdb.d usr/lib/systemd/system
    mkdir -p dev proc sys run root mnt tmp var/tmp var/log
    chmod 1777 tmp var/tmp
    for name in bin sbin lib lib64; do [ -L $name ] || { rm -rf $name; ln -s usr/$name $name; }; done
    ln -sf bash usr/bin/sh; ln -sf mawk usr/bin/awk; ln -sf ../run var/run; ln -sf ../proc/self/mounts etc/mtab";

/// What the packages' own scripts would have made, and what makes disks appear at once.
const FILES: [(&str, u32, &str); 9] = [
    ("init", 0o755, include_str!("init.sh")),
    ("usr/bin/dhcp-event", 0o755, include_str!("../../../../../packaging/dracut/90muster/dhcp-event.sh")),
    ("usr/sbin/reboot", 0o755, "#!/bin/sh\nsync\necho b >/proc/sysrq-trigger\n"),
    ("etc/passwd", 0o644, "root:x:0:0::/root:/bin/bash\nsshd:x:74:74::/run/sshd:/usr/bin/false\n"),
    ("etc/shadow", 0o600, "root:*:::::::\nsshd:!:::::::\n"),
    ("etc/group", 0o644, "root:x:0:\ntty:x:5:\ndisk:x:6:\nsshd:x:74:\n"),
    ("etc/hosts", 0o644, "127.0.0.1 localhost\n"),
    ("etc/ssh/sshd_config", 0o644, "Include /etc/ssh/sshd_config.d/*.conf\n"),
    ("etc/modprobe.d/live.conf", 0o644, "options scsi_mod scan=sync\noptions usb_storage delay_use=0\n"),
];

/// Debian 13 with bash as `/bin/sh`. It gets an address, activates any RAID and LVM, and runs
/// `/stand-in` on the console. sshd is there, but neither runs nor has host keys.
pub struct LiveSystem {
    pub kernel: PathBuf,
    pub initrd: PathBuf,
}

impl LiveSystem {
    /// The lines of an `[image]` table that boots it with this [`overlay`].
    pub fn image_with(&self, overlay: &Path) -> String {
        format!("kernel = {:?}\ninitrd = {:?}", self.kernel, [&self.initrd, overlay])
    }
}

pub fn live_system() -> Result<LiveSystem> {
    let directory = Cache::open()?.get("live-system", (include_str!("mod.rs"), FILES), |out| {
        let (archive, scratch) = (Archive::open(DEBIAN_13)?, files::scratch_directory()?);
        let root = scratch.path().join("root");
        archive.extract(&PACKAGES.split_whitespace().collect::<Vec<_>>(), &root)?;
        tethered("sh").args(["-ec", TIDY]).current_dir(&root).checked()?;
        add_kernel(&archive, &root, &out.join("vmlinuz"))?;
        add_files(&root, &FILES)?;
        let cpio = scratch.path().join("initrd");
        pack(&root, &cpio)?;
        tethered("zstd").arg("-5").arg(cpio).arg("-o").arg(out.join("initrd.img")).checked().map(drop)
    })?;
    Ok(LiveSystem { kernel: directory.join("vmlinuz"), initrd: directory.join("initrd.img") })
}

/// Writes a second initrd that holds these files, each as (path, mode, contents), and returns its path.
pub fn overlay(directory: &Path, contents: &[(&str, u32, impl AsRef<[u8]>)]) -> Result<PathBuf> {
    let tree = files::scratch_directory()?;
    add_files(tree.path(), contents)?;
    let (_, archive) = tempfile::Builder::new().prefix("overlay-").suffix(".cpio").tempfile_in(directory)?.keep()?;
    pack(tree.path(), &archive)?;
    Ok(archive)
}

fn add_files(root: &Path, contents: &[(&str, u32, impl AsRef<[u8]>)]) -> Result<()> {
    for (path, mode, bytes) in contents {
        let path = Path::new(path.trim_start_matches('/'));
        // A directory in a later initrd would take the place of the link.
        let is_link = ["bin", "sbin", "lib", "lib64"].iter().any(|link| path.starts_with(link));
        let file = root.join(if is_link { "usr" } else { "" }).join(path);
        files::write(&file, bytes)?;
        fs::set_permissions(file, Permissions::from_mode(*mode))?;
    }
    Ok(())
}

fn pack(root: &Path, archive: &Path) -> Result<()> {
    let script = "find . -mindepth 1 | cpio -o -H newc -R 0:0 -O \"$0\"";
    tethered("sh").args(["-ec", script]).arg(archive).current_dir(root).checked().map(drop)
}

/// The cloud kernel of the other guests has no USB.
fn add_kernel(archive: &Archive, root: &Path, kernel: &Path) -> Result<()> {
    let package = archive.dependency_of("linux-image-amd64")?;
    let version = package.strip_prefix("linux-image-").context("not a kernel package")?;
    let unpacked = archive.unpack(&[&package])?;
    files::copy(&unpacked.join(format!("boot/vmlinuz-{version}")), kernel)?;

    let (from, to) = (unpacked.join("usr/lib/modules").join(version), root.join("usr/lib/modules").join(version));
    for name in ["modules.builtin", "modules.builtin.modinfo", "modules.order"] {
        files::copy(&from.join(name), &to.join(name))?;
    }
    std::os::unix::fs::symlink("usr/lib", unpacked.join("lib"))?;
    tethered("depmod").arg("-b").arg(&unpacked).arg(version).checked()?;
    let needed = tethered("modprobe")
        .args(["--config=/dev/null", "--show-depends", "--all", "--set-version", version, "--dirname"])
        .arg(&unpacked)
        .args(MODULES.split_whitespace())
        .checked()?;
    let paths = needed.lines().filter_map(|line| Some(line.split_once("/kernel/")?.1.trim()));
    for path in paths.collect::<BTreeSet<_>>() {
        let module = to.join("kernel").join(path);
        files::copy(&from.join("kernel").join(path), &module)?;
        tethered("unxz").arg(module).checked()?;
    }
    tethered("depmod").arg("-b").arg(root).arg(version).checked()?;
    files::write(&root.join("etc/modules"), MODULES)
}
