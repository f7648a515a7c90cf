//! Packages from PyPI, each set in a folder of its own.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use tempfile::TempDir;

use crate::{CommandExt, Namespace, cache::Cache, files, process::run_long, tethered};

const ARCHIVE: &str = "packages.tar";
const SCHEMATHESIS: [&str; 1] = ["schemathesis==4.32.5"];
const ANSIBLE: [&str; 1] = ["ansible-core==2.19.15"];

/// A copy for one test.
pub struct PythonPackages(TempDir);

impl PythonPackages {
    pub fn schemathesis() -> Result<Self> {
        Self::new("schemathesis", &SCHEMATHESIS)
    }

    pub fn ansible() -> Result<Self> {
        Self::new("ansible", &ANSIBLE)
    }

    pub(super) fn new(entry: &str, requirements: &[&str]) -> Result<Self> {
        let packages = files::scratch_directory()?;
        tethered("tar").arg("-xf").arg(archive(entry, requirements)?).arg("-C").arg(packages.path()).checked()?;
        Ok(Self(packages))
    }

    pub(super) fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn program(&self, namespace: &Namespace, name: &str) -> Command {
        let mut python = namespace.command("python3");
        python.env("PYTHONPATH", self.folder()).arg(self.folder().join("bin").join(name));
        python
    }
}

fn archive(entry: &str, requirements: &[&str]) -> Result<PathBuf> {
    let folder = Cache::open()?.get(entry, requirements, |out| {
        let scratch = files::scratch_directory()?;
        // Most modules are never imported.
        let mut pip = tethered("python3");
        run_long(
            pip.args(["-m", "pip", "install", "--no-compile", "--target"]).arg(scratch.path()).args(requirements),
        )?;
        tethered("tar").arg("-cf").arg(out.join(ARCHIVE)).arg("-C").arg(scratch.path()).arg(".").checked().map(drop)
    })?;
    Ok(folder.join(ARCHIVE))
}
