//! The stage for one story: a private network with muster, machines and a control plane on it.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use anyhow::Result;
use tempfile::TempDir;

use crate::cache::Cache;
use crate::process::tail;
use crate::{ControlPlane, Daemon, Disk, Hardware, Namespace, Registry, Site, Vm, artefacts, files, interrupted, note};

pub const BRIDGE: &str = "lab0";
pub const SERVER_IP: Ipv4Addr = Ipv4Addr::new(192, 168, 25, 1);

/// Emulated machines that compete for a CPU miss their deadlines, so a story waits for a seat, and a seat needs a CPU.
fn seats() -> &'static [&'static str] {
    let seats = &["story", "second-story"];
    &seats[..seats.len().min(available_parallelism().map_or(1, usize::from))]
}

pub struct Lab {
    namespace: Namespace,
    directory: TempDir,
    _seats: Vec<File>,
}

impl Lab {
    /// Waits for its turn, runs this story, and removes all that it made. One other story may run beside it.
    ///
    /// If the story fails or panics, the ends of muster's log and of the serial consoles are shown.
    pub fn run<T>(story: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        Self::run_on(vec![Cache::open()?.lock_one_of(seats())?], story)
    }

    /// The same with no other story beside it, for one that keeps two machines busy.
    pub fn run_alone<T>(story: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let cache = Cache::open()?;
        Self::run_on(seats().iter().map(|seat| cache.lock(seat)).collect::<Result<_>>()?, story)
    }

    fn run_on<T>(seats: Vec<File>, story: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let lab = Self { _seats: seats, namespace: Namespace::new()?, directory: files::scratch_directory()? };
        lab.namespace.add_bridge(BRIDGE, &format!("{SERVER_IP}/24"))?;
        story(&lab).inspect_err(|_| lab.show_logs())
    }

    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// A directory that goes with the lab. The ends of its `*.log` files are shown on failure.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn state_dir(&self) -> PathBuf {
        self.directory().join("state")
    }

    /// Starts the muster `binary`, configured for `site` and supplied with its ramdisk.
    pub fn muster(&self, binary: &Path, site: &Site) -> Result<Daemon> {
        self.supply_ramdisk("x86_64", &artefacts::ramdisk(binary)?)?;
        let (config, socket) = (self.directory().join("muster.toml"), self.directory().join("api.sock"));
        files::write(&config, site.to_toml(&self.state_dir(), &socket)?)?;
        Daemon::serve(&self.namespace, binary, &config)
    }

    pub fn supply_ramdisk(&self, arch: &str, built: &Path) -> Result<()> {
        let served = self.state_dir().join("ramdisk").join(arch);
        ["vmlinuz", "initrd.img"].iter().try_for_each(|name| files::copy(&built.join(name), &served.join(name)))
    }

    /// Another computer on the lab's network, with `address` on its `eth0`.
    pub fn neighbour(&self, address: &str) -> Result<Namespace> {
        let namespace = Namespace::new()?;
        self.namespace.add_veth(BRIDGE, &namespace, "eth0", "02:00:00:00:00:02")?;
        namespace.ip(&format!("address add {address}/24 dev eth0"))?;
        Ok(namespace)
    }

    pub fn control_plane(&self) -> Result<ControlPlane> {
        ControlPlane::start(&self.namespace, SERVER_IP, &SERVER_IP.to_string(), self.directory())
    }

    pub fn registry(&self) -> Result<Registry> {
        Registry::start(&self.namespace, SERVER_IP, self.directory())
    }

    /// `Guest::Base` fits in 512 MiB, and `Guest::Node` runs in 2048.
    pub fn blank_disk(&self, serial: &str, mib: u64) -> Result<Disk> {
        Disk::blank(self.directory(), serial, mib)
    }

    pub fn power_on(&self, hardware: &Hardware) -> Result<Vm> {
        self.power_on_at(&self.namespace, BRIDGE, hardware)
    }

    pub fn power_on_at(&self, namespace: &Namespace, bridge: &str, hardware: &Hardware) -> Result<Vm> {
        Vm::start(namespace, bridge, self.directory(), hardware)
    }

    fn show_logs(&self) {
        if interrupted() {
            return;
        }
        let entries = fs::read_dir(self.directory()).into_iter().flatten().flatten();
        let mut logs: Vec<_> = entries.map(|entry| entry.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.sort();
        for log in logs {
            let end = tail(&log, 60);
            if !end.is_empty() {
                note(&format!("\n──── the end of {} ────\n{end}", log.display()));
            }
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show_logs();
        }
    }
}
