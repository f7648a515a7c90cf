//! A configuration folder, and the commands that need no daemon.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;
use muster_lab::CommandExt;
use tempfile::TempDir;

/// It would end a quoted word, run a command, or close a section in one language or another.
pub const HOSTILE: &str = r#"it's "$(touch /pwned)" `id` \n #x %end"#;
pub const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEcyPhcOrCaj6sGullsTg6hDMQxhYmG29EqyPfmE58bs";

pub struct Desk(TempDir);

impl Desk {
    /// The machine `node`, whose profile has these lines.
    pub fn new(image: &str, profile: &str) -> Result<Self> {
        let desk = Self(tempfile::tempdir()?);
        let server = "server = { domain = 'lab.example.com', state_dir = 'state' }";
        let machine = "machine.node = { mac = '52:54:00:00:00:01', profile = 'node' }";
        desk.write(
            "muster.toml",
            format!("{server}\n{machine}\n[image.os]\n{image}\n[profile.node]\nimage = 'os'\n{profile}"),
        )?;
        desk.write("ops.pub", format!("{KEY} {HOSTILE}\n"))?;
        Ok(desk)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        fs::write(self.path(name), contents)?;
        Ok(self.path(name))
    }

    fn muster(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command.env("MUSTER_CONFIG", self.path("muster.toml"));
        command
    }

    pub fn render(&self, document: &str) -> Result<String> {
        self.muster().args(["render", "node", document]).checked()
    }
}
