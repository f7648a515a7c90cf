//! Virtual machines with real firmware.

mod monitor;
mod qemu;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Disk, Namespace, Process, files, wait_for, wait_until};
use monitor::Monitor;
pub use qemu::has_kvm;

const QEMU_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Firmware {
    /// SeaBIOS, where the network card's ROM is itself an iPXE.
    Bios,
    /// EDK II, with its own PXE stack.
    Uefi,
    /// The same, with HTTP boot only.
    UefiHttp,
    /// PXE, and only what Microsoft has signed.
    SecureBoot,
    /// PXE, and only what a test key has signed.
    SecureBootWithOtherKey,
    Arm64,
}

/// A machine that tries the network first, then its disks in this order.
#[derive(Clone, Debug)]
pub struct Hardware {
    pub firmware: Firmware,
    pub mac: String,
    /// A card without a cable, which comes before the one that boots.
    pub dead_mac: Option<String>,
    /// A kernel and its initrd, which start in place of the network card.
    pub direct_boot: Option<[PathBuf; 2]>,
    pub disks: Vec<Disk>,
    pub memory_mib: u32,
}

impl Hardware {
    pub fn new(firmware: Firmware, mac: &str, disks: &[&Disk]) -> Self {
        let disks = disks.iter().copied().cloned().collect();
        Self { firmware, mac: mac.to_owned(), dead_mac: None, direct_boot: None, disks, memory_mib: 2048 }
    }
}

/// A running QEMU. Dropping it pulls the plug.
pub struct Vm {
    process: Process,
    monitor: Monitor,
    serial_log: PathBuf,
}

impl Vm {
    pub(crate) fn start(namespace: &Namespace, bridge: &str, directory: &Path, hardware: &Hardware) -> Result<Self> {
        let tap = namespace.add_tap(bridge)?;
        let paths = qemu::Paths::new(directory, &hardware.mac);
        // Whoever waits for a line must not find one from before this power-on.
        files::write(&paths.serial_log, "")?;
        let mut command = qemu::command(namespace, &tap, hardware, &paths)?;
        let mut process = Process::spawn_logged(&mut command, &paths.qemu_log)?;
        let monitor = wait_for("QEMU's monitor", QEMU_TIMEOUT, || {
            process.ensure_running()?;
            Ok(Monitor::connect(&paths.monitor).ok())
        })?;
        Ok(Self { process, monitor, serial_log: paths.serial_log })
    }

    /// Presses the reset button.
    pub fn reset(&mut self) -> Result<()> {
        self.ensure_running()?;
        self.monitor.execute("system_reset")
    }

    /// Until then, the card of [`Hardware::dead_mac`] claims to have a link.
    pub fn take_dead_cards_link_down(&mut self) -> Result<()> {
        self.monitor.execute_with("set_link", serde_json::json!({"name": "dead", "up": false}))
    }

    /// Cuts the power, and returns once QEMU has exited and let go of the disks.
    pub fn stop(mut self) -> Result<()> {
        self.process.terminate(QEMU_TIMEOUT).context("QEMU did not exit")?;
        Ok(())
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.process.ensure_running().context("QEMU is gone")
    }

    /// All that the serial console has shown since power-on.
    pub fn serial(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&files::read(&self.serial_log)?).into_owned())
    }

    pub fn wait_for_serial(&mut self, text: &str, timeout: Duration) -> Result<()> {
        wait_until(&format!("{text:?} on the serial console"), timeout, || {
            self.ensure_running()?;
            Ok(self.serial()?.contains(text))
        })
    }
}
