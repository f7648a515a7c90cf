//! `partitions`. CoreOS's image ends with its root, and Ignition adds the others behind it at the first boot.

use muster_core::facts::InstallId;
use serde_json::{Value, json};

use super::unit;
use crate::config::{
    FileSystem, Partition,
    ignition::{SMALLEST_ROOT_MIB, in_var},
};

const BOOT_DISK: &str = "/dev/disk/by-id/coreos-boot-disk";
const ROOT_NUMBER: u32 = 4;
/// An upper bound on the firmware's partitions and /boot.
const BEFORE_ROOT_MIB: u64 = 1024;
/// For the backup GPT.
const AT_END_MIB: u64 = 1;
const SWAP_TYPE: &str = "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f";

#[derive(Default)]
pub(super) struct Layout {
    pub disks: Vec<Value>,
    pub filesystems: Vec<Value>,
    pub units: Vec<Value>,
}

/// The size of the smallest disk that takes them.
pub(super) fn needed_mib(partitions: &[Partition]) -> u64 {
    let least = |partition: &Partition| if partition.mount == "/" { SMALLEST_ROOT_MIB } else { 64 };
    let sizes = partitions.iter().map(|partition| partition.size_mib.unwrap_or(least(partition)));
    sizes.fold(BEFORE_ROOT_MIB + AT_END_MIB, u64::saturating_add)
}

/// `Err` says why they do not fit.
pub(super) fn layout(partitions: &[Partition], disk_mib: u64, install: InstallId) -> Result<Layout, String> {
    let mut others: Vec<_> = partitions.iter().filter(|partition| partition.mount != "/").collect();
    if others.is_empty() {
        return Ok(Layout::default());
    }
    if needed_mib(partitions) > disk_mib {
        return Err(format!("`partitions` need {} MiB, and the disk has {disk_mib}", needed_mib(partitions)));
    }
    others.sort_by_key(|partition| partition.size_mib.is_none());
    let root_mib = partitions.iter().find(|partition| partition.mount == "/").and_then(|root| root.size_mib);
    let root = root_mib.map(|size| json!({"number": ROOT_NUMBER, "label": "root", "sizeMiB": size, "resize": true}));
    let (mut layout, mut entries) = (Layout::default(), Vec::from_iter(root));
    // A root without a size grows up to the next partition, so those are counted back from the disk's end.
    let mut start =
        root_mib.is_none().then(|| disk_mib - AT_END_MIB - others.iter().flat_map(|it| it.size_mib).sum::<u64>());
    for (partition, number) in others.into_iter().zip(ROOT_NUMBER + 1..) {
        let (guid, mount) = (guid(install, number), in_var(&partition.mount));
        let size = partition.size_mib.unwrap_or(0);
        let kind = mount.is_none().then_some(SWAP_TYPE);
        entries.push(json!({"number": number, "guid": guid, "typeGuid": kind, "startMiB": start, "sizeMiB": size}));
        start = start.map(|start| start + size);
        layout.add(&format!("/dev/disk/by-partuuid/{guid}"), mount, partition.filesystem);
    }
    layout.disks.push(json!({"device": BOOT_DISK, "wipeTable": false, "partitions": entries}));
    Ok(layout)
}

impl Layout {
    /// Without `mount`, it is swap.
    fn add(&mut self, device: &str, mount: Option<String>, filesystem: Option<FileSystem>) {
        let format = if mount.is_some() { json!(filesystem.unwrap_or(FileSystem::Xfs)) } else { json!("swap") };
        let name = unit_name(device);
        self.units.push(match &mount {
            None => {
                unit(&format!("{name}.swap"), &format!("[Swap]\nWhat={device}\n\n[Install]\nRequiredBy=swap.target\n"))
            }
            Some(path) => unit(
                &format!("{}.mount", unit_name(path)),
                &format!(
                    "[Unit]\nRequires=systemd-fsck@{name}.service\nAfter=systemd-fsck@{name}.service\n\n\
                     [Mount]\nWhat={device}\nWhere={path}\nType={}\n\n[Install]\nRequiredBy=local-fs.target\n",
                    format.as_str().unwrap_or_default()
                ),
            ),
        });
        // An earlier install's file system may still lie at the same place.
        self.filesystems.push(json!({"device": device, "path": mount, "format": format, "wipeFilesystem": true}));
    }
}

/// Of this install alone. A label might be on another disk too, and that partition would be formatted.
fn guid(install: InstallId, number: u32) -> String {
    let id = install.to_string();
    format!("{}-{}-{}-{}-{}{number:04x}", &id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..28])
}

/// `systemd-escape --path`, for the characters that a mount point may have.
fn unit_name(path: &str) -> String {
    path.trim_start_matches('/').replace('-', r"\x2d").replace('/', "-")
}
