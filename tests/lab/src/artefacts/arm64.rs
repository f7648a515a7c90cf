//! A stand-in for the ramdisk of an arm64 host, which dracut cannot build on this one. It has
//! Debian's kernel, busybox and dropbear, and runs muster's real runtime script.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use anyhow::{Context, Result};

use super::debian::{Archive, DEBIAN_13_ARM64};
use crate::{CommandExt, cache::Cache, files, tethered};

const DRIVERS: [&str; 4] =
    ["net/core/failover", "drivers/net/net_failover", "drivers/net/virtio_net", "drivers/block/virtio_blk"];

const INIT: &str = r#"#!/usr/bin/busybox sh
export PATH=/usr/sbin:/usr/bin
/usr/bin/busybox --install -s /usr/bin
mkdir -p /proc /sys /dev /run /root /tmp
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
for driver in /drivers/*; do insmod "$driver"; done
ip link set eth0 up
udhcpc -q -i eth0 -s /dhcp-event
wget -O /run/runtime.sh "$(tr ' ' '\n' </proc/cmdline | sed -n 's/^muster.runtime=//p')"
exec sh /run/runtime.sh
"#;

/// The directory that holds its `vmlinuz` and `initrd.img`.
pub fn arm64_ramdisk() -> Result<PathBuf> {
    Cache::open()?.get("arm64-ramdisk", include_str!("arm64.rs"), |out| {
        let (archive, scratch) = (Archive::open(DEBIAN_13_ARM64)?, files::scratch_directory()?);
        let root = scratch.path().join("root");
        archive.extract(&["busybox", "dropbear-bin"], &root)?;

        let package = archive.dependency_of("linux-image-cloud-arm64")?;
        let version = package.strip_prefix("linux-image-").context("not a kernel package")?;
        let kernel = archive.unpack(&[&package])?;
        files::copy(&kernel.join(format!("boot/vmlinuz-{version}")), &out.join("vmlinuz"))?;
        for (order, driver) in DRIVERS.iter().enumerate() {
            let copy = root.join(format!("drivers/{order}.ko.xz"));
            files::copy(&kernel.join(format!("usr/lib/modules/{version}/kernel/{driver}.ko.xz")), &copy)?;
            tethered("unxz").arg(copy).checked()?;
        }

        let dhcp_event = include_str!("../../../../packaging/dracut/90muster/dhcp-event.sh");
        for (name, script) in [("init", INIT), ("dhcp-event", dhcp_event)] {
            files::write(&root.join(name), script)?;
            fs::set_permissions(root.join(name), Permissions::from_mode(0o755))?;
        }
        files::write(&root.join("etc/passwd"), "root:x:0:0::/root:/bin/sh\n")?;
        let pack =
            "rm -rf var usr/share dev; ln -sfT usr/bin bin; ln -sfT usr/lib lib; find . | cpio -o -H newc -O \"$0\"";
        tethered("sh").args(["-ec", pack]).arg(out.join("initrd.img")).current_dir(&root).checked().map(drop)
    })
}
