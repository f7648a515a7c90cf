//! The parser that Anaconda reads kickstart files with, from PyPI.

use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{CommandExt, cache::Cache, files, process::run_long, tethered};

const REQUIREMENT: &str = "pykickstart==3.78";
const ARCHIVE: &str = "packages.tar";

pub struct Pykickstart(TempDir);

impl Pykickstart {
    pub fn new() -> Result<Self> {
        let folder = Cache::open()?.get("pykickstart", REQUIREMENT, |out| {
            let scratch = files::scratch_directory()?;
            run_long(tethered("python3").args(["-m", "pip", "install", REQUIREMENT, "--target"]).arg(scratch.path()))?;
            tethered("tar").arg("-cf").arg(out.join(ARCHIVE)).arg("-C").arg(scratch.path()).arg(".").checked().map(drop)
        })?;
        let packages = files::scratch_directory()?;
        tethered("tar").arg("-xf").arg(folder.join(ARCHIVE)).arg("-C").arg(packages.path()).checked()?;
        Ok(Self(packages))
    }

    /// A Python that can import it.
    pub fn python(&self) -> Command {
        let mut python = tethered("python3");
        python.env("PYTHONPATH", self.0.path());
        python
    }

    pub fn ksvalidator(&self) -> Command {
        let mut command = self.python();
        command.arg(self.0.path().join("bin/ksvalidator"));
        command
    }
}
