//! A muster daemon in a namespace, driven through its command line as an operator would.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{CommandExt, Namespace, Process, files, wait_until};

const START_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Daemon {
    process: Option<Process>,
    namespace: Namespace,
    binary: PathBuf,
    config: PathBuf,
    programs: Option<PathBuf>,
}

impl Daemon {
    /// Runs `binary --config CONFIG serve` until its API answers. It logs to `muster.log` beside `config`.
    pub fn serve(namespace: &Namespace, binary: &Path, config: &Path) -> Result<Self> {
        let mut daemon = Self {
            process: None,
            namespace: namespace.clone(),
            binary: binary.to_owned(),
            config: config.to_owned(),
            programs: None,
        };
        daemon.start()?;
        Ok(daemon)
    }

    /// Starts again after [`kill`](Self::kill), on the same state.
    pub fn start(&mut self) -> Result<()> {
        ensure!(self.process.is_none(), "the daemon was not killed");
        let mut process = Process::spawn_logged(&mut self.command(&["serve"]), &self.log_path())?;
        wait_until("muster's API to answer", START_TIMEOUT, || {
            process.ensure_running()?;
            self.command(&["machine", "list", "--json"]).succeeds()
        })?;
        self.process = Some(process);
        Ok(())
    }

    /// Starts again, with the programs in `folder` before the host's own.
    pub fn prefer_programs(&mut self, folder: &Path) -> Result<()> {
        self.programs = Some(folder.to_owned());
        self.kill()?;
        self.start()
    }

    /// `kill -9`. Fails if the daemon had already died by itself.
    pub fn kill(&mut self) -> Result<()> {
        let mut process = self.take_process()?;
        process.ensure_running()?;
        process.kill()?;
        Ok(())
    }

    pub fn id(&self) -> Result<u32> {
        self.process.as_ref().map(Process::id).context("the daemon is not running")
    }

    /// Hands over the running process, to be signalled and watched.
    pub fn take_process(&mut self) -> Result<Process> {
        self.process.take().context("the daemon is not running")
    }

    /// `muster --config CONFIG ARGUMENTS…`, for a command that may fail or that runs on.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.namespace.command(&self.binary);
        command.arg("--config").arg(&self.config).args(arguments);
        if let Some(folder) = &self.programs {
            command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap_or_default()));
        }
        command
    }

    /// Runs a command that must succeed, and returns its output.
    pub fn cli(&self, arguments: &[&str]) -> Result<String> {
        self.command(arguments).checked()
    }

    /// What `machine show NAME --json` prints.
    pub fn machine(&self, name: &str) -> Result<Value> {
        let shown = self.cli(&["machine", "show", name, "--json"])?;
        serde_json::from_str(&shown).with_context(|| format!("not JSON: {shown}"))
    }

    pub fn state(&self, name: &str) -> Result<String> {
        let machine = self.machine(name)?;
        Ok(machine["state"].as_str().with_context(|| format!("no state in {machine}"))?.to_owned())
    }

    /// All that the daemon has logged, across restarts.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&files::read(&self.log_path())?).into_owned())
    }

    pub fn wait_for_log(&self, text: &str) -> Result<()> {
        wait_until(&format!("muster to log {text:?}"), START_TIMEOUT, || Ok(self.log()?.contains(text)))
            .with_context(|| self.log().unwrap_or_default())
    }

    pub fn log_path(&self) -> PathBuf {
        self.config.with_file_name("muster.log")
    }
}
