//! muster's own ramdisk, built by the binary under test.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cache::{Cache, repository};
use crate::process::run_long;
use crate::{files, tethered};

/// The directory that holds the ramdisk's `vmlinuz` and `initrd.img`.
pub fn ramdisk(muster: &Path) -> Result<PathBuf> {
    let module = contents(&repository().join("packaging/dracut"))?;
    // It names the programs that go in.
    let builder = files::read(&repository().join("daemon/muster/src/images/ramdisk.rs"))?;
    let kernels = entries(Path::new("/lib/modules"))?;
    Cache::open()?.get("ramdisk", (module, builder, kernels), |out| {
        run_long(tethered(muster).args(["image", "ramdisk", "--output"]).arg(out))
    })
}

/// The name and bytes of every file below `directory`.
fn contents(directory: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut found = Vec::new();
    for path in entries(directory)? {
        if path.is_dir() {
            found.extend(contents(&path)?);
        } else {
            found.push((path.strip_prefix(repository())?.to_owned(), files::read(&path)?));
        }
    }
    Ok(found)
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
