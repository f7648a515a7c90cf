//! Events that a runtime posts, and what each does to the record.

use std::net::Ipv4Addr;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Boot, BootId, Change, HostKey, Install, Instruction, Refusal, Runtime, SshTarget, State, Step};
use crate::{
    facts::{Disk, Facts, InstallId},
    text::{log_tail, printable},
};

const EARLIER_BOOTS_KEPT: usize = 16;
const HOST_KEYS_KEPT: usize = 8;
pub(super) const SSH_PORT: u16 = 22;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stage {
    EphemeralBoot,
    SshReady,
    Heartbeat,
    InstallStart,
    Installing,
    Completed,
    Failed,
    /// Only recorded.
    Other(String),
}

impl Stage {
    pub const KNOWN: [Self; 7] = [
        Self::EphemeralBoot,
        Self::SshReady,
        Self::Heartbeat,
        Self::InstallStart,
        Self::Installing,
        Self::Completed,
        Self::Failed,
    ];

    fn parse(name: &str) -> Option<Self> {
        let well_formed =
            (1..=64).contains(&name.len()) && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        well_formed.then(|| {
            Self::KNOWN.into_iter().find(|stage| stage.name() == name).unwrap_or_else(|| Self::Other(name.to_owned()))
        })
    }

    pub fn name(&self) -> &str {
        if let Self::Other(name) = self { name } else { self.kind() }
    }

    /// Its name, unless a machine made that up.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::EphemeralBoot => "ephemeral-boot",
            Self::SshReady => "ssh-ready",
            Self::Heartbeat => "heartbeat",
            Self::InstallStart => "install-start",
            Self::Installing => "installing",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Other(_) => "other",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`stage` must be a string of 1 to 64 lower-case letters, digits and hyphens")]
pub struct BadReport;

/// The parts of an event that the lifecycle reads.
#[derive(Debug, Clone)]
pub struct Report {
    pub stage: Stage,
    pub peer: Ipv4Addr,
    /// The address that it was posted to.
    pub server: Ipv4Addr,
    pub boot_id: Option<BootId>,
    pub install_id: Option<InstallId>,
    pub ssh_port: u16,
    pub host_keys: Vec<HostKey>,
    pub facts: Option<Facts>,
    /// Printable.
    pub detail: Option<String>,
    pub log: Vec<String>,
}

impl Report {
    /// Only the stage must be right. Runtimes differ, so any other field that is not as expected
    /// counts as absent.
    pub fn read(event: &Map<String, Value>, peer: Ipv4Addr, server: Ipv4Addr) -> Result<Self, BadReport> {
        let text = |key: &str| event.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
        let port = match event.get("sshPort") {
            Some(Value::Number(port)) => port.as_u64().and_then(|port| port.try_into().ok()),
            _ => text("sshPort").and_then(|port| port.parse().ok()),
        };
        let host_keys = event.get("host_keys").and_then(Value::as_array).into_iter().flatten();
        Ok(Self {
            stage: text("stage").and_then(Stage::parse).ok_or(BadReport)?,
            peer,
            server,
            boot_id: text("boot_id").map(|id| BootId(printable(id, 64))),
            install_id: text("install_id").and_then(|id| id.parse().ok()),
            ssh_port: port.filter(|port| *port != 0).unwrap_or(SSH_PORT),
            host_keys: host_keys.filter_map(|key| host_key(key.as_str()?)).take(HOST_KEYS_KEPT).collect(),
            facts: event.get("facts").and_then(|facts| Facts::deserialize(facts).ok()),
            detail: text("detail").map(|detail| printable(detail, 1000)),
            log: text("log").map(log_tail).unwrap_or_default(),
        })
    }

    pub(super) fn ssh_target(&self) -> SshTarget {
        SshTarget { address: self.peer, port: self.ssh_port, host_keys: self.host_keys.clone() }
    }

    /// One printable line.
    pub fn summary(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.stage.name()),
            None => self.stage.name().to_owned(),
        }
    }
}

/// Keys end up in a `known_hosts` file, so nothing but a type and base64 gets through.
fn host_key(line: &str) -> Option<HostKey> {
    let mut words = line.split_whitespace();
    let key = format!("{} {}", words.next()?, words.next()?);
    (key.len() <= 4096 && key.bytes().all(|b| b.is_ascii_alphanumeric() || b" +/=-@.".contains(&b)))
        .then_some(HostKey(key))
}

impl Change<'_> {
    pub(super) fn report(&mut self, report: &Report) -> Result<(), Refusal> {
        if !self.follow_boot(report) {
            return if report.stage == Stage::InstallStart { Err(Refusal::NoSuchOrder) } else { Ok(()) };
        }
        self.saw(format!("the event `{}`", report.summary()));
        if self.record.is_writing() { self.report_after_start(report) } else { self.report_before_start(report) }
    }

    /// Keeps track of which boot is the current one. False for an event of any other.
    fn follow_boot(&mut self, report: &Report) -> bool {
        let Some(attempt) = &mut self.record.attempt else { return false };
        let current = attempt.boot.as_ref().and_then(|boot| boot.id.clone());
        if let Some(id) = report.boot_id.as_ref().filter(|id| Some(*id) != current.as_ref()) {
            let announces_itself = matches!(report.stage, Stage::EphemeralBoot | Stage::SshReady) && !attempt.writing;
            if attempt.earlier_boots.contains(id) || (current.is_some() && !announces_itself) {
                return false;
            }
            if let Some(ended) = current {
                attempt.earlier_boots.insert(0, ended);
                attempt.earlier_boots.truncate(EARLIER_BOOTS_KEPT);
                attempt.boot = None;
            }
        }
        let boot = attempt.boot.get_or_insert(Boot {
            id: None,
            heard: self.now,
            server: report.server,
            ssh: None,
            instruction: None,
            instructed: None,
            delivered: false,
            trigger: None,
        });
        boot.id = report.boot_id.clone().or(boot.id.take());
        boot.heard = self.now;
        true
    }

    fn report_before_start(&mut self, report: &Report) -> Result<(), Refusal> {
        let was_ready = self.record.boot().is_some_and(|boot| boot.ssh.is_some());
        let idle = matches!(self.record.state, State::Pending | State::Booting);
        match report.stage {
            Stage::EphemeralBoot
                if !was_ready && self.record.state != State::Rebooting && self.record.state != State::Failed =>
            {
                self.enter(State::Booting);
            }
            Stage::SshReady => self.ssh_ready(report),
            // It was given up for gone, or for restarted, and is neither.
            Stage::Heartbeat if was_ready && idle && self.record.instruction() != Some(&Instruction::Refresh) => {
                self.plan()
            }
            Stage::InstallStart => {
                self.check_order(report)?;
                self.begin_writing(report);
            }
            Stage::Installing | Stage::Completed if self.is_of_an_earlier_write(report) => {}
            // Whatever became of `install-start`, the disk has been written to.
            Stage::Installing | Stage::Completed => {
                self.begin_writing(report);
                self.report_after_start(report)?;
            }
            Stage::Failed if !self.record.has_failed_for_good() => {
                self.reported_failure(if was_ready { Step::Install } else { Step::Boot }, report);
            }
            _ => {}
        }
        Ok(())
    }

    /// Our runtime writes only when told to, so without that, this is about the install on record.
    fn is_of_an_earlier_write(&self, report: &Report) -> bool {
        self.declared.runtime == Some(Runtime::Ours)
            && self.record.install.is_some()
            && (report.boot_id.is_some() || self.record.order.is_none())
            && match self.record.instruction() {
                Some(Instruction::Install { id, .. }) => report.install_id != Some(*id),
                _ => true,
            }
    }

    fn ssh_ready(&mut self, report: &Report) {
        if let Some(boot) = self.record.boot_mut() {
            boot.ssh = Some(report.ssh_target());
            boot.instruction.take_if(|instruction| *instruction == Instruction::Refresh);
        }
        // Ours acts on nothing but this boot's facts. For any other, what a ramdisk once found stands.
        if report.facts.is_some() || self.declared.runtime != Some(Runtime::Custom) {
            self.record.facts = report.facts.clone();
        }
        if !self.record.has_failed_for_good() {
            self.plan();
        }
    }

    /// A runtime that names its boot or install asks for leave to write. Any other only announces
    /// what it is about to do, and refusing would merely lose that knowledge.
    fn check_order(&self, report: &Report) -> Result<(), Refusal> {
        let asks =
            self.declared.runtime != Some(Runtime::Custom) && (report.boot_id.is_some() || report.install_id.is_some());
        let granted = match self.record.instruction() {
            Some(Instruction::Install { id, .. }) => report.install_id == Some(*id) && self.still_allows_instruction(),
            _ => false,
        };
        if asks && !granted { Err(Refusal::NoSuchOrder) } else { Ok(()) }
    }

    fn begin_writing(&mut self, report: &Report) {
        let (id, disk) = match self.record.instruction() {
            Some(Instruction::Install { id, disk, .. }) => (Some(*id), Some((**disk).clone())),
            _ => (None, None),
        };
        self.record_write(id, disk, report.peer);
        // An event that overtook `failed` on its way must not hide the failure.
        if !self.record.has_failed_for_good() {
            self.enter(State::Installing);
        } else if let Some(failure) = &mut self.record.failure {
            failure.resume = format!("muster install {} --wipe", self.declared.name);
        }
    }

    /// Uses up the order and the berth.
    pub(super) fn record_write(&mut self, id: Option<InstallId>, disk: Option<Disk>, address: Ipv4Addr) {
        self.withdraw_instruction();
        let ssh = SshTarget { address, port: SSH_PORT, host_keys: Vec::new() };
        self.record.install = Some(Install { id, disk, began: self.now, completed: false, restarted: None, ssh });
        self.record.order = None;
        self.record.written_as =
            self.record.berth.take().filter(|it| Some(&it.cluster) == self.declared.openshift.as_ref());
        self.record.installed_under_other_cards = false;
        self.seat_is_overwritten();
        (self.record.steps, self.record.is_taken_over) = (super::Progress::from_the_start(), false);
        self.record.is_only_marked = false;
        if let Some(attempt) = &mut self.record.attempt {
            attempt.writing = true;
        }
    }

    fn report_after_start(&mut self, report: &Report) -> Result<(), Refusal> {
        let failed_for_good = self.record.has_failed_for_good();
        let Some(install) = &mut self.record.install else { return Ok(()) };
        if report.stage == Stage::InstallStart
            && install.id.is_some()
            && report.install_id.is_some_and(|id| Some(id) != install.id)
        {
            return Err(Refusal::NoSuchOrder);
        }
        if install.completed || failed_for_good {
            return Ok(());
        }
        match report.stage {
            // These do not take a timeout back, or the two would alternate; the install's end does.
            Stage::Heartbeat | Stage::Installing => install.restarted = None,
            Stage::Completed => {
                install.completed = true;
                install.ssh.address = report.peer;
                install.ssh.host_keys = report.host_keys.clone();
                self.end_boot();
                self.enter(State::Rebooting);
            }
            Stage::Failed => self.reported_failure(Step::Install, report),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn end_boot(&mut self) {
        if let Some(attempt) = &mut self.record.attempt {
            attempt.earlier_boots.extend(attempt.boot.take().and_then(|boot| boot.id));
        }
    }

    fn reported_failure(&mut self, step: Step, report: &Report) {
        let cause =
            report.detail.clone().unwrap_or_else(|| "the installer reported `failed` and gave no cause".to_owned());
        self.fail(step, cause, report.log.clone(), false);
    }
}
