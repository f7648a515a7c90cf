//! Real ISO images, made by xorriso.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{CommandExt, files};

/// Writes an ISO that holds `contents`, with Rock Ridge and Joliet names as a distribution's has.
pub fn make_iso(iso: &Path, volume_id: &str, contents: &[(&str, &[u8])]) -> Result<()> {
    let folder = files::scratch_directory()?;
    for (path, bytes) in contents {
        files::write(&folder.path().join(path), bytes)?;
    }
    make_iso_of_folder(iso, folder.path(), &["-R", "-J", "-joliet-long", "-V", volume_id])
}

/// `options` are those of mkisofs.
pub fn make_iso_of_folder(iso: &Path, folder: &Path, options: &[&str]) -> Result<()> {
    Command::new("xorriso")
        .args(["-as", "mkisofs", "-quiet"])
        .args(options)
        .arg("-o")
        .arg(iso)
        .arg(folder)
        .checked()?;
    Ok(())
}
