//! What a process costs.

use std::fs;

use anyhow::{Context, Result};
use nix::unistd::{SysconfVar, sysconf};

/// Of the process with this id.
#[derive(Clone, Copy)]
pub struct Usage(pub u32);

impl Usage {
    /// In the kernel and outside it, with its workers'.
    pub fn cpu_seconds(self) -> Result<f64> {
        let id = self.0;
        let workers = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        let mut ticks = 0.0;
        for process in workers.split_whitespace().chain([id.to_string().as_str()]) {
            let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
            let fields = stat.rsplit_once(") ").context("no state")?.1.split(' ');
            ticks += fields.skip(11).take(2).filter_map(|field| field.parse::<f64>().ok()).sum::<f64>();
        }
        Ok(ticks / sysconf(SysconfVar::CLK_TCK)?.context("no clock tick")? as f64)
    }

    /// Without the pages of files, the program's own among them.
    pub fn memory_mib(self) -> Result<f64> {
        self.status_mib("RssAnon:")
    }

    pub fn highest_memory_mib(self) -> Result<f64> {
        Ok(self.status_mib("VmHWM:")? - self.status_mib("RssFile:")?)
    }

    pub fn descriptors(self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.0))?.count())
    }

    fn status_mib(self, name: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let line = status.lines().find_map(|line| line.strip_prefix(name)).context("no such line")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}
