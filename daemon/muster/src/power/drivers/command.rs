//! The operator's own program, for a PDU, a smart plug or whatever else has no driver.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use async_trait::async_trait;
use muster_core::power::{Boot, BootDevice, Button, FaultKind, Reading};

use super::{Driver, Fault, Target};
use crate::program;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct OwnCommand {
    target: Target,
    program: PathBuf,
    args: Vec<String>,
}

impl OwnCommand {
    pub fn new(target: &Target, program: &Path, args: &[String]) -> Self {
        Self { target: target.clone(), program: program.to_owned(), args: args.to_vec() }
    }

    async fn run(&self, action: &str) -> Result<String, Fault> {
        let Target { bmc, machine, cards, .. } = &self.target;
        let mut command = Command::new(&self.program);
        command.args(&self.args).arg(action).env("MUSTER_BMC_NAME", &bmc.name);
        command.envs(machine.iter().map(|name| ("MUSTER_MACHINE", name.as_str())));
        command.envs(cards.first().map(|mac| ("MUSTER_MAC", mac.to_string())));
        if let Some(login) = &bmc.login {
            command.env("MUSTER_BMC_USERNAME", &login.username).env("MUSTER_BMC_PASSWORD", login.password.expose());
        }
        let called = format!("`{} {action}`", self.program.display());
        let ended = program::ask(command, TIMEOUT).await.map_err(|error| {
            Fault::misconfigured(format!("cannot run {called}: {error}; muster's user must be able to execute it"))
        })?;
        let status = ended.status.ok_or_else(|| Fault::unreachable(format!("{called} did not end in {TIMEOUT:?}")))?;
        // Those of sysexits.h, and the 2 with which scripts answer an unknown word.
        let kind = match status.code() {
            Some(0) => return Ok(ended.answer),
            Some(2 | 64) => FaultKind::Unsupported,
            Some(75) => FaultKind::Busy,
            Some(77) => FaultKind::LoginRefused,
            _ => FaultKind::Failed,
        };
        let said = last_line(&ended.tail).or(last_line(&ended.answer)).map(|line| self.without_password(line));
        Err(Fault::new(
            kind,
            format!("{called} failed ({status}){}", said.map(|it| format!(": {it}")).unwrap_or_default()),
        ))
    }

    fn without_password(&self, line: &str) -> String {
        self.target.bmc.login.as_ref().map_or(line.to_owned(), |login| line.replace(login.password.expose(), "***"))
    }
}

fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

#[async_trait]
impl Driver for OwnCommand {
    async fn state(&mut self) -> Result<Reading, Fault> {
        let answer = self.run("status").await?;
        let word = last_line(&answer).unwrap_or_default();
        let readings = [Reading::On, Reading::Off, Reading::Changing, Reading::Unknown];
        readings.into_iter().find(|reading| reading.name().eq_ignore_ascii_case(word)).ok_or_else(|| {
            let (program, word) = (self.program.display(), self.without_password(word));
            Fault::failed(format!("`{program} status` printed {word:?}; its last line must be on, off or unknown"))
        })
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        let action = match button {
            Button::On => "on",
            Button::Off => "off",
            Button::Shutdown => "shutdown",
        };
        self.run(action).await.map(drop)
    }

    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        self.run(if boot.device == BootDevice::Network { "netboot" } else { "diskboot" }).await.map(drop)
    }
}
