//! Lays a root directory and its loaders out as a GPT disk, without loop devices or mounts.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::boot::Loaders;
use crate::process::run_long;
use crate::{CommandExt, files, tethered};

pub(super) const ROOT_LABEL: &str = "lab-root";

const SECTOR: u64 = 512;
const MIB: u64 = 1 << 20;
const BIOS_START_MIB: u64 = 1;
const ESP_START_MIB: u64 = 2;
const ROOT_START_MIB: u64 = 4;
/// For the journal, the inodes and a first boot. The installer grows the file system.
const ROOT_SPARE_MIB: u64 = 32;

/// What `grub-bios-setup`, which wants a real device, would patch.
const BOOT_CODE_LENGTH: usize = 440;
const BOOT_SECTOR_POINTER: u64 = 0x5c;
const CORE_POINTER: u64 = 0x1f4;

pub(super) fn assemble(root: &Path, loaders: &Loaders, disk: &Path) -> Result<()> {
    let root_mib = size_in_mib(root)? + ROOT_SPARE_MIB;
    let file = File::create(disk)?;
    // The last MiB holds the backup partition table.
    file.set_len((ROOT_START_MIB + root_mib + 1) * MIB)?;
    partition(disk, root_mib)?;
    write_bios_loader(&file, loaders)?;
    file.write_all_at(&system_partition(&loaders.uefi)?, ESP_START_MIB * MIB)?;
    run_long(
        tethered("mke2fs")
            .args(["-F", "-t", "ext4", "-b", "4096", "-i", "16384", "-J", "size=8"])
            .args(["-L", ROOT_LABEL, "-E"])
            .arg(format!("offset={},nodiscard", ROOT_START_MIB * MIB))
            .arg("-d")
            .args([root, disk])
            .arg(format!("{root_mib}M")),
    )
}

fn size_in_mib(directory: &Path) -> Result<u64> {
    // Counted as ext4 will store it, whatever the host's file system does.
    let sizes = tethered("find").arg(directory).args(["-printf", "%s\n"]).checked()?;
    let blocks = sizes.lines().map(|size| size.parse().map(|size: u64| size.div_ceil(4096)));
    let blocks: u64 = blocks.sum::<Result<_, _>>().context("find printed no size")?;
    Ok((blocks * 4096).div_ceil(MIB))
}

fn partition(disk: &Path, root_mib: u64) -> Result<()> {
    let script = disk.with_extension("sfdisk");
    let table = format!(
        "label: gpt\n\
         start={BIOS_START_MIB}MiB, size={}MiB, type=21686148-6449-6E6F-744E-656564454649\n\
         start={ESP_START_MIB}MiB, size={}MiB, type=uefi\n\
         start={ROOT_START_MIB}MiB, size={root_mib}MiB, type=linux\n",
        ESP_START_MIB - BIOS_START_MIB,
        ROOT_START_MIB - ESP_START_MIB,
    );
    files::write(&script, table)?;
    tethered("sfdisk").arg("--no-tell-kernel").arg(disk).stdin(File::open(script)?).checked()?;
    Ok(())
}

/// The boot sector points at the core's first sector, and that one at the rest.
fn write_bios_loader(disk: &File, loaders: &Loaders) -> Result<()> {
    let core = BIOS_START_MIB * MIB;
    disk.write_all_at(&loaders.bios_boot_sector[..BOOT_CODE_LENGTH], 0)?;
    disk.write_all_at(&(core / SECTOR).to_le_bytes(), BOOT_SECTOR_POINTER)?;
    disk.write_all_at(&loaders.bios_core, core)?;
    disk.write_all_at(&(core / SECTOR + 1).to_le_bytes(), core + CORE_POINTER)?;
    Ok(())
}

/// The loader goes to the removable-media path, which needs no entry in the firmware's variables.
fn system_partition(loader: &[u8]) -> Result<Vec<u8>> {
    let scratch = files::scratch_directory()?;
    let (image, tree) = (scratch.path().join("esp"), scratch.path().join("EFI"));
    files::write(&tree.join("BOOT/BOOTX64.EFI"), loader)?;
    File::create(&image)?.set_len((ROOT_START_MIB - ESP_START_MIB) * MIB)?;
    tethered("mkfs.fat").arg(&image).checked()?;
    tethered("mcopy").args(["-s", "-i"]).args([&image, &tree]).arg("::").checked()?;
    files::read(&image)
}
