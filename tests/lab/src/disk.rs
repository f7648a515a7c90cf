//! The disks of virtual machines.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{CommandExt, Guest, files, tethered};

/// A sparse raw file, which outlives the machines that use it.
#[derive(Clone, Debug)]
pub struct Disk {
    pub path: PathBuf,
    pub serial: String,
    pub bus: Bus,
}

#[derive(Clone, Copy, Debug)]
pub enum Bus {
    Virtio,
    /// `model` has at most 16 characters. A `rotation_rate` of 1 means solid state, and others are rpm.
    Scsi {
        wwn: u64,
        model: &'static str,
        rotation_rate: u16,
    },
    /// The firmware does not boot from it.
    Usb,
}

impl Disk {
    pub(crate) fn blank(directory: &Path, serial: &str, mib: u64) -> Result<Self> {
        let path = directory.join(format!("{serial}.disk"));
        let file = File::create_new(&path).with_context(|| format!("cannot make disk {serial}"))?;
        file.set_len(mib << 20)?;
        Ok(Self { path, serial: serial.to_owned(), bus: Bus::Virtio })
    }

    pub fn on(self, bus: Bus) -> Self {
        Self { bus, ..self }
    }

    /// Puts a system on the disk behind muster's back, as a machine's former owner would have.
    pub fn fill_with(&self, guest: Guest) -> Result<()> {
        let disk = File::options().write(true).open(&self.path)?;
        tethered("zstdcat").arg(guest.image()?.path).stdout(disk).checked()?;
        Ok(())
    }

    /// Reads the whole disk, so keep a disk small if a story compares it.
    pub fn sha256(&self) -> Result<String> {
        files::sha256(&self.path)
    }
}
