//! What preseed and autoinstall have in common.

use serde_json::{Value, json};

use super::{Setup, language::shell_word, setup::partition_values};
use crate::config::{FileSystem, Partition, System};

const HOOKS: &str = include_str!("../../../../templates/debian-family.sh");
const BOOT: &str = "/boot";
const BOOT_MIB: u64 = 1024;
/// The least for the partition that takes the rest.
const REST_MIB: u64 = 1024;
/// The partitions for BIOS and for UEFI, both tables, and what alignment and LVM take.
const OVERHEAD_MIB: u64 = 1 + 512 + 64;

/// In their order on the disk: `/boot` first, and last the one that takes the rest.
fn layout(system: &System) -> Vec<Partition> {
    let mut layout = if system.partitions.is_empty() { Partition::whole_disk() } else { system.partitions.clone() };
    let has_xfs_root = layout.iter().any(|it| it.mount == "/" && it.filesystem == Some(FileSystem::Xfs));
    if (system.lvm || has_xfs_root) && !layout.iter().any(|it| it.mount == BOOT) {
        layout.push(Partition { mount: BOOT.to_owned(), size_mib: Some(BOOT_MIB), filesystem: None });
    }
    layout.sort_by_key(|it| (it.size_mib.is_none(), it.mount != BOOT));
    layout
}

fn least_mib(partition: &Partition) -> u64 {
    partition.size_mib.unwrap_or(REST_MIB)
}

pub(super) fn values(setup: &Setup) -> Value {
    let partition = |partition: &Partition| {
        let mut values = partition_values(partition, FileSystem::Ext4);
        values["least_mb"] = json!((least_mib(partition) << 20).div_ceil(1_000_000));
        values
    };
    let mut values = setup.values();
    values["partitions"] = layout(&setup.profile.system).iter().map(partition).collect();
    values
}

/// The installer's part of the runtime, after the shell variables that it reads.
pub(super) fn hooks(system: &System, settings: &[(&str, &str)], own: &str) -> String {
    let layout_mib = OVERHEAD_MIB + layout(system).iter().map(least_mib).sum::<u64>();
    let settings = String::from_iter(settings.iter().map(|(name, value)| format!("{name}={}\n", shell_word(value))));
    format!("LAYOUT_MIB={layout_mib}\n{settings}\n{HOOKS}\n{own}")
}
