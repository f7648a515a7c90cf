//! The parser that Anaconda reads kickstart files with, from PyPI.

use std::process::Command;

use anyhow::Result;

use super::PythonPackages;
use crate::tethered;

pub struct Pykickstart(PythonPackages);

impl Pykickstart {
    pub fn new() -> Result<Self> {
        PythonPackages::new("pykickstart", &["pykickstart==3.78"]).map(Self)
    }

    /// A Python that can import it.
    pub fn python(&self) -> Command {
        let mut python = tethered("python3");
        python.env("PYTHONPATH", self.0.folder());
        python
    }

    pub fn ksvalidator(&self) -> Command {
        let mut command = self.python();
        command.arg(self.0.folder().join("bin/ksvalidator"));
        command
    }
}
