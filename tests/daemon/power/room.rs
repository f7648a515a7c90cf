//! muster in a namespace whose loopback has the BMCs.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use muster_lab::{Daemon, Namespace, wait_for};
use serde_json::Value;

use crate::rig::PATIENCE;

const SERVER: &str = "[server]\nstate_dir = 'state'\nsocket = 'api.sock'\n";

pub fn serve(namespace: &Namespace, folder: &Path, tables: &str) -> Result<Daemon> {
    fs::write(folder.join("muster.toml"), format!("{SERVER}{tables}"))?;
    Daemon::serve(namespace, Path::new(env!("CARGO_BIN_EXE_muster")), &folder.join("muster.toml"))
}

pub trait Powered {
    /// What `muster power WORDS` prints.
    fn power(&self, words: &str) -> Result<String>;

    /// What a command that must exit with 1 says.
    fn refusal(&self, words: &str) -> Result<String>;

    /// The machine's `PowerSynced`, once it has this reason.
    fn wait_for_reason(&self, machine: &str, reason: &str) -> Result<Value>;

    /// Edits the configuration, and reloads.
    fn change(&self, old: &str, new: &str) -> Result<()>;
}

impl Powered for Daemon {
    fn power(&self, words: &str) -> Result<String> {
        Ok(self.cli(&Vec::from_iter(["power"].into_iter().chain(words.split(' '))))?.trim().to_owned())
    }

    fn refusal(&self, words: &str) -> Result<String> {
        let output = self.command(&Vec::from_iter(words.split(' '))).output()?;
        assert_eq!(output.status.code(), Some(1), "{words}: {output:?}");
        Ok(String::from_utf8(output.stderr)?)
    }

    fn wait_for_reason(&self, machine: &str, reason: &str) -> Result<Value> {
        wait_for(&format!("the reason {reason} of {machine}"), PATIENCE, || {
            Ok(Some(self.machine(machine)?["conditions"][0].take()).filter(|condition| condition["reason"] == reason))
        })
        .with_context(|| self.log().unwrap_or_default())
    }

    fn change(&self, old: &str, new: &str) -> Result<()> {
        let file = self.log_path().with_file_name("muster.toml");
        let config = fs::read_to_string(&file)?;
        assert!(config.contains(old), "{old} is not in the configuration");
        fs::write(file, config.replace(old, new))?;
        self.cli(&["reload"]).map(drop)
    }
}
