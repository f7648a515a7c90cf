//! The guests' kernel, initrd and GRUB.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::Archive;
use super::disk::ROOT_LABEL;
use super::system::shell;
use crate::{CommandExt, files, tethered};

/// Crypto self-tests and CPU mitigations are slow under emulation, and the timer check is flaky.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 loglevel=4 mitigations=off cryptomgr.notests no_timer_check";

pub(super) struct Loaders {
    pub(super) bios_boot_sector: Vec<u8>,
    pub(super) bios_core: Vec<u8>,
    pub(super) uefi: Vec<u8>,
}

/// Unpacks the kernel instead of installing it, which would pull in an initramfs generator.
pub(super) fn install_kernel(archive: &Archive, busybox: &Path, root: &Path) -> Result<()> {
    let package = archive.dependency_of("linux-image-cloud-amd64")?;
    let version = package.strip_prefix("linux-image-").context("not a kernel package")?;
    let unpacked = archive.unpack(&[&package])?;
    tethered("mv").arg(unpacked.join("usr/lib/modules")).arg(root.join("usr/lib")).checked()?;
    shell(root, &format!("depmod {version}"))?;

    let (from, to) = (unpacked.join("boot"), root.join("boot"));
    files::copy(&from.join(format!("vmlinuz-{version}")), &to.join("vmlinuz"))?;
    // kubeadm's preflight check reads it.
    let config = format!("config-{version}");
    files::copy(&from.join(&config), &to.join(&config))?;

    let driver = format!("usr/lib/modules/{version}/kernel/drivers/block/virtio_blk.ko.xz");
    make_initrd(busybox, &root.join(driver), &to.join("initrd.img"))
}

/// The kernel lacks only the disk's driver to reach its root file system.
fn make_initrd(busybox: &Path, driver: &Path, initrd: &Path) -> Result<()> {
    let init = format!(
        "#!/busybox sh
        /busybox mount -t devtmpfs dev /dev
        /busybox mount -t proc proc /proc
        /busybox insmod /virtio_blk.ko
        until disk=$(/busybox findfs LABEL={ROOT_LABEL}); do /busybox sleep 1; done
        /busybox mount -t ext4 $disk /root
        /busybox umount /proc
        /busybox mount --move /dev /root/dev
        exec /busybox switch_root /root /sbin/init\n"
    );
    let scratch = files::scratch_directory()?;
    let tree = scratch.path();
    files::write(&tree.join("init"), init)?;
    fs::set_permissions(tree.join("init"), Permissions::from_mode(0o755))?;
    files::copy(busybox, &tree.join("busybox"))?;
    files::copy(driver, &tree.join("virtio_blk.ko.xz"))?;
    tethered("unxz").arg(tree.join("virtio_blk.ko.xz")).checked()?;
    for directory in ["dev", "proc", "root"] {
        fs::create_dir(tree.join(directory))?;
    }
    files::write(&tree.join("list"), "init\nbusybox\nvirtio_blk.ko\ndev\nproc\nroot\n")?;
    tethered("cpio")
        .args(["--create", "--format=newc", "-O"])
        .arg(initrd)
        .current_dir(tree)
        .stdin(File::open(tree.join("list"))?)
        .checked()?;
    Ok(())
}

/// Runs Debian's `grub-mkimage` in the guest's root, so that the host needs no GRUB.
pub(super) fn make_loaders(archive: &Archive, root: &Path) -> Result<Loaders> {
    let packages = ["grub-common", "grub-pc-bin", "grub-efi-amd64-bin", "libdevmapper1.02.1"];
    let tools = root.join("grub");
    tethered("mv").arg(archive.unpack(&packages)?).arg(&tools).checked()?;
    let script = format!(
        "search.fs_label {ROOT_LABEL} root\n\
         linux /boot/vmlinuz {KERNEL_ARGUMENTS}\n\
         initrd /boot/initrd.img\n\
         boot\n"
    );
    files::write(&tools.join("script"), script)?;

    let make = |platform: &str, disk_driver: &str| {
        shell(
            root,
            &format!(
                "LD_LIBRARY_PATH=/grub/usr/lib/x86_64-linux-gnu /grub/usr/bin/grub-mkimage \
                 --format={platform} --directory=/grub/usr/lib/grub/{platform} \
                 --config=/grub/script --prefix=/boot --output=/grub/image \
                 {disk_driver} part_gpt ext2 search_label linux boot"
            ),
        )?;
        files::read(&tools.join("image"))
    };
    let loaders = Loaders {
        bios_boot_sector: files::read(&tools.join("usr/lib/grub/i386-pc/boot.img"))?,
        bios_core: make("i386-pc", "biosdisk")?,
        uefi: make("x86_64-efi", "")?,
    };
    fs::remove_dir_all(tools)?;
    Ok(loaders)
}
