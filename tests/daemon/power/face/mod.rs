//! muster's Redfish face, with switched sockets behind it.

mod clients;
mod full;
mod protocol;
mod upkeep;

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Daemon, Namespace};
use serde_json::Value;
use tempfile::TempDir;

use super::{plug::Plugs, room::serve};

const PASSWORD: &str = "fence-s3cret";
const SYSTEM: &str = "/redfish/v1/Systems/a";
const RESET: &str = "/redfish/v1/Systems/a/Actions/ComputerSystem.Reset";

/// Only `a` and `b` can be served.
const MACHINES: &str = "
[machine.a]
nics = [{ mac = '52:54:00:00:00:01' }, { mac = '52:54:00:00:01:01' }]
bmc = 'plug'
[machine.b]
mac = '52:54:00:00:00:02'
bmc = 'plug'
[machine.bare]
mac = '52:54:00:00:00:03'
[machine.real]
mac = '52:54:00:00:00:04'
bmc.address = 'redfish://127.0.0.1:1'
[machine.woken]
mac = '52:54:00:00:00:05'
bmc.address = 'wol://'
";

fn table() -> String {
    format!("[redfish]\nlisten = '127.0.0.1:8443'\nusername = 'fence'\npassword = '{PASSWORD}'\n")
}

struct Face {
    daemon: Daemon,
    namespace: Namespace,
    plugs: Plugs,
    folder: TempDir,
}

impl Face {
    fn start() -> Result<Self> {
        let (namespace, plugs, folder) = (Namespace::new()?, Plugs::new()?, tempfile::tempdir()?);
        let tables = format!("[power]\ninterval = '1s'\n{}{}{MACHINES}", table(), plugs.table());
        let face = Self { daemon: serve(&namespace, folder.path(), &tables)?, namespace, plugs, folder };
        face.trust_it()?;
        Ok(face)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn certificate(&self) -> Result<String> {
        self.daemon.cli(&["redfish", "certificate"])
    }

    fn trust_it(&self) -> Result<()> {
        Ok(fs::write(self.path("trusted.crt"), self.certificate()?)?)
    }

    fn curl(&self, url: &str) -> Command {
        let mut curl = self.namespace.command("curl");
        curl.args(["--silent", "--show-error", url, "--cacert"]).arg(self.path("trusted.crt"));
        curl
    }

    fn ask_with(&self, path: &str, arguments: &[&str]) -> Result<(u16, Value)> {
        let mut curl = self.curl(&format!("https://127.0.0.1:8443{path}"));
        let answer = curl.args(["--write-out", "\n%{http_code}"]).args(arguments).checked()?;
        let (body, status) = answer.rsplit_once('\n').context("no status")?;
        Ok((status.parse()?, serde_json::from_str(body).unwrap_or_default()))
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<(u16, Value)> {
        self.ask_with(path, &["--user", &format!("fence:{PASSWORD}"), "--request", method, "--json", body])
    }

    fn get(&self, path: &str) -> Result<(u16, Value)> {
        self.ask_with(path, &["--user", &format!("fence:{PASSWORD}")])
    }

    fn reset(&self, kind: &str) -> Result<u16> {
        Ok(self.send("POST", RESET, &format!(r#"{{"ResetType": "{kind}"}}"#))?.0)
    }

    fn set_boot(&self, target: &str, enabled: &str) -> Result<u16> {
        let boot = serde_json::json!({"BootSourceOverrideTarget": target, "BootSourceOverrideEnabled": enabled});
        Ok(self.send("PATCH", SYSTEM, &format!(r#"{{"Boot": {boot}}}"#))?.0)
    }
}
