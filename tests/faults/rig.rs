//! muster, and a room whose machines never give up.

use std::{ops::Range, path::Path, time::Duration};

use anyhow::{Context, Result};
use muster_lab::{Daemon, wait_until};
use muster_room::{Files, Machine, Room, Site, all_at_once};
use serde_json::Value;
use tokio::{task::JoinHandle, time::timeout};

pub const PATIENCE: Duration = Duration::from_secs(180);
pub const FILES: Files = Files { loader: 32 << 10, kernel: 64 << 10, initrd: 256 << 10, disk: 256 << 10 };

pub struct Rig {
    pub daemon: Daemon,
    pub room: Room,
    pub site: Site,
}

pub fn serve(site: &Site) -> Result<Daemon> {
    Daemon::serve(&site.controller, Path::new(env!("CARGO_BIN_EXE_muster")), &site.path("muster.toml"))
}

impl Rig {
    /// With so many machines declared.
    pub fn new(machines: u32) -> Result<Self> {
        Self::at(Site::new()?, machines)
    }

    pub fn at(site: Site, machines: u32) -> Result<Self> {
        site.stock(FILES)?;
        site.declare(machines)?;
        Ok(Self { daemon: serve(&site)?, room: Room::persistent(&site, FILES)?, site })
    }

    pub fn declare(&self, tables: &str) -> Result<()> {
        self.site.write("muster.toml", std::fs::read_to_string(self.site.path("muster.toml"))? + tables)?;
        self.daemon.cli(&["reload"]).map(drop)
    }

    pub fn power_on(&self, machines: Range<u32>) -> JoinHandle<Result<Vec<()>>> {
        let room = self.room.clone();
        self.site.start(all_at_once(machines.map(move |number| room.clone().power_on(Machine(number)))))
    }

    pub fn finish<T: Send>(&self, work: JoinHandle<Result<T>>) -> Result<T> {
        self.site.load(async { timeout(PATIENCE, work).await?? }).with_context(|| self.story())
    }

    pub fn install(&self, machines: Range<u32>) -> Result<()> {
        self.finish(self.power_on(machines.clone()))?;
        self.assert_installed_once(machines)
    }

    /// Waits for that state.
    pub fn assert_installed_once(&self, machines: Range<u32>) -> Result<()> {
        for machine in machines.map(Machine) {
            wait_until("an install", PATIENCE, || Ok(self.daemon.state(&machine.name())? == "installed"))
                .with_context(|| self.story())?;
            assert_eq!(self.room.writes(machine), 1, "{}", machine.name());
        }
        Ok(())
    }

    /// Boots it into its installer. Gives the URL for its events.
    pub fn netboot(&self, machine: Machine) -> Result<String> {
        let netboot =
            self.site.load(async { timeout(PATIENCE, self.room.insist(|| self.room.netboot(machine))).await? })?;
        Ok(netboot.context("it was sent to its disk")?.status_url()?.to_owned())
    }

    pub fn events(&self, machine: Machine) -> Result<Vec<Value>> {
        let printed = self.daemon.cli(&["events", &machine.name(), "--json"])?;
        Ok(printed.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    fn story(&self) -> String {
        let log = self.daemon.log().unwrap_or_default();
        let lines = Vec::from_iter(log.lines());
        let machines = self.daemon.cli(&["machine", "list"]).unwrap_or_default();
        format!("{}\n{machines}", lines[lines.len().saturating_sub(40)..].join("\n"))
    }
}
