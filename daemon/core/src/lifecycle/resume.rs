//! Going on with a system that is there, without writing its disk.

use std::net::Ipv4Addr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Install, Instruction, Note, Progress, Refusal, SshTarget, Standing, State, report::SSH_PORT};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResumeFrom {
    /// Every step again, then the join.
    Setup,
    /// No step.
    Join,
}

impl Change<'_> {
    /// From wherever it failed.
    pub(super) fn resume(&mut self) -> Result<(), Refusal> {
        if self.record.state != State::Failed || self.record.install.is_none() {
            return Err(Refusal::NothingToResume { name: self.declared.name.clone(), state: self.record.state });
        }
        self.look_for_system();
        Ok(())
    }

    /// `address` is where a system that muster did not install is to be found.
    pub(super) fn resume_from(&mut self, from: ResumeFrom, address: Option<Ipv4Addr>) -> Result<(), Refusal> {
        let (name, state) = (self.declared.name.clone(), self.record.state);
        let is_written = self.record.install.is_some();
        let is_out_of_reach =
            self.record.trouble.is_some() || self.record.failure.as_ref().is_some_and(|it| it.provisional);
        match state {
            _ if from == ResumeFrom::Join && !self.declared.in_cluster => return Err(Refusal::NoCluster(name)),
            _ if self.record.order.is_some() => return Err(Refusal::Ordered(name)),
            State::Booting | State::AwaitingInstall | State::Installing | State::Joining => {
                return Err(Refusal::Busy { name, state });
            }
            State::Failed if !is_written && self.runtime_is_waiting() => return Err(Refusal::Busy { name, state }),
            _ if self.record.current_try().is_some() && !is_out_of_reach => return Err(Refusal::Busy { name, state }),
            // Its owner may have installed it anew, with other host keys.
            _ if is_written && !self.record.is_only_marked && !(self.record.is_taken_over && is_out_of_reach) => {}
            _ => {
                let address = address.ok_or(Refusal::NoAddress(name))?;
                self.take_over(address);
                self.notes.push(Note::TakenOver(address));
            }
        }
        self.record.steps = match from {
            ResumeFrom::Setup => Progress::from_the_start(),
            ResumeFrom::Join => Progress::past(self.declared),
        };
        self.recall();
        self.look_for_system();
        Ok(())
    }

    /// For a machine that has been installed anew behind muster's back, as a restored backup sees it.
    pub(super) fn forget_system(&mut self) {
        let is_in_installer = matches!(self.record.state, State::Booting | State::AwaitingInstall | State::Installing);
        if !is_in_installer && !self.runtime_is_waiting() {
            (self.record.install, self.record.steps, self.record.written_as) = (None, Progress::default(), None);
            self.record.seat.take_if(|seat| seat.standing == Standing::Removed);
            self.record.is_only_marked = false;
            self.enter(State::Pending);
        }
    }

    /// An installer that is up loses its token, and so cannot write.
    pub(super) fn mark_installed(&mut self, address: Option<Ipv4Addr>) -> Result<(), Refusal> {
        if self.record.install.is_some() {
            return Ok(());
        }
        if self.record.order.is_some() {
            return Err(Refusal::Ordered(self.declared.name.clone()));
        }
        self.take_over(address.unwrap_or(Ipv4Addr::UNSPECIFIED));
        (self.record.is_only_marked, self.record.held, self.record.steps) = (true, false, Progress::default());
        self.notes.push(Note::MarkedInstalled);
        self.enter(State::Installed);
        Ok(())
    }

    /// From now on its netboots go to its disk.
    fn take_over(&mut self, address: Ipv4Addr) {
        let ssh = SshTarget { address, port: SSH_PORT, host_keys: Vec::new() };
        self.record.install =
            Some(Install { id: None, disk: None, began: self.now, completed: true, restarted: None, ssh });
        (self.record.attempt, self.record.is_taken_over, self.record.is_only_marked) = (None, true, false);
    }

    fn look_for_system(&mut self) {
        self.notes.push(Note::Resumed);
        // A reinstall that failed before it wrote has left the old system whole.
        if self.runtime_is_waiting() && !self.record.is_writing() {
            self.instruct(Instruction::Reboot);
        }
        self.enter(State::Rebooting);
    }
}
