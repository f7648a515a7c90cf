//! OpenStack's Redfish client and its emulator of a BMC, from PyPI, and Pacemaker's fence agent, from Debian.

use std::{path::Path, process::Command};

use anyhow::Result;

use super::{DEBIAN_13, PythonPackages};
use crate::Namespace;

/// The last two are for the library of the fence agents.
const REQUIREMENTS: [&str; 4] = ["sushy-tools==2.2.0", "sushy==5.14.0", "pexpect==4.9.0", "pycurl==7.49.1"];

pub struct Sushy(PythonPackages);

impl Sushy {
    pub fn new() -> Result<Self> {
        PythonPackages::new("sushy", &REQUIREMENTS).map(Self)
    }

    /// A Python that can import them.
    pub fn python(&self, namespace: &Namespace) -> Command {
        let mut python = namespace.command("python3");
        // These would outrank the certificate that a test names.
        python.env("PYTHONPATH", self.folder()).env_remove("REQUESTS_CA_BUNDLE").env_remove("CURL_CA_BUNDLE");
        python
    }

    pub fn fence_redfish(&self, namespace: &Namespace) -> Result<Command> {
        let files = [("usr/sbin/fence_redfish", "fence_redfish"), ("usr/share/fence/fencing.py", "fencing.py")];
        let folder = DEBIAN_13.files_of("fence-redfish", &["fence-agents-redfish", "fence-agents-common"], &files)?;
        let mut python = self.python(namespace);
        // Or it would write into the cache.
        python.arg("-B").arg(folder.join("fence_redfish"));
        Ok(python)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.folder()
    }
}
