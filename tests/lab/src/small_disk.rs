//! A file system that is quickly full.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use nix::sched::{CloneFlags, unshare};

use crate::{CommandExt, tethered};

pub struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Only this thread sees it, and what it starts from now on.
    pub fn mount(folder: &Path, mib: u32) -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWNS)?;
        tethered("mount").args(["--make-rprivate", "/"]).checked()?;
        fs::create_dir_all(folder)?;
        tethered("mount")
            .args(["-t", "tmpfs", "-o", &format!("size={mib}m,mode=750"), "none"])
            .arg(folder)
            .checked()?;
        Ok(Self(folder.to_owned()))
    }

    pub fn fill(&self) -> Result<()> {
        let filled = io::copy(&mut io::repeat(1), &mut File::create(self.0.join("ballast"))?);
        ensure!(filled.is_err_and(|error| error.kind() == io::ErrorKind::StorageFull), "the disk is not full");
        Ok(())
    }

    pub fn make_room(&self) -> Result<()> {
        Ok(fs::remove_file(self.0.join("ballast"))?)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = tethered("umount").arg("--lazy").arg(&self.0).checked();
    }
}
