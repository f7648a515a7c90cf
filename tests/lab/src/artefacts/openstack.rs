//! Ironic and Keystone, from PyPI.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{CommandExt, Namespace, cache::Cache, files, process::run_long, tethered};

const REQUIREMENTS: [&str; 2] = ["ironic==39.0.0", "keystone==30.0.0"];
const ARCHIVE: &str = "packages.tar";
const IRONIC_DATABASE: &str = "ironic.db";

/// A copy of the packages for one test, beside an empty database of Ironic's.
pub(crate) struct OpenStack(TempDir);

impl OpenStack {
    pub(crate) fn new() -> Result<Self> {
        let copy = Self(files::scratch_directory()?);
        tethered("tar").arg("-xf").arg(folder()?.join(ARCHIVE)).arg("-C").arg(copy.path()).checked()?;
        Ok(copy)
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// A Python that can import them. Whatever it forks ends with it.
    pub(crate) fn python(&self, namespace: &Namespace) -> Command {
        let mut python = namespace.command("unshare");
        python.args(["--pid", "--mount-proc", "--kill-child", "python3"]).env("PYTHONPATH", self.path());
        python.env_remove("REQUESTS_CA_BUNDLE").env_remove("CURL_CA_BUNDLE");
        python
    }

    pub(crate) fn program(&self, namespace: &Namespace, name: &str) -> Command {
        let mut command = self.python(namespace);
        command.arg(self.path().join("bin").join(name));
        command
    }

    /// The section of Ironic's configuration.
    pub(crate) fn ironic_database(&self) -> String {
        format!("[database]\nconnection = sqlite:///{}\n", self.path().join(IRONIC_DATABASE).display())
    }
}

pub(super) fn folder() -> Result<std::path::PathBuf> {
    Cache::open()?.get("openstack", REQUIREMENTS, |out| {
        let packages = OpenStack(files::scratch_directory()?);
        let python = || {
            let mut python = tethered("python3");
            python.env("PYTHONPATH", packages.path());
            python
        };
        // Most modules are never imported. Those that are get compiled below.
        run_long(
            python().args(["-m", "pip", "install", "--no-compile", "--target"]).arg(packages.path()).args(REQUIREMENTS),
        )?;
        let settings = packages.path().join("database.conf");
        files::write(&settings, packages.ironic_database())?;
        let dbsync = packages.path().join("bin/ironic-dbsync");
        run_long(python().arg(dbsync).arg("--config-file").arg(settings).arg("create_schema"))?;
        tethered("tar").arg("-cf").arg(out.join(ARCHIVE)).arg("-C").arg(packages.path()).arg(".").checked().map(drop)
    })
}
