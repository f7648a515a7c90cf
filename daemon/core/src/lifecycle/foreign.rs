//! A runtime that is not ours: one that shows no token, and one that waits for a command.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Change, Hold, Note, Record, Refusal, Report, SshTarget, Stage, State, Step};
use crate::text::printable;

/// The profile's `on_ssh_ready`, in one boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    Due(Timestamp),
    /// Stored before the command is sent, so that no crash can repeat it.
    Started(Timestamp),
}

#[derive(Debug, Clone)]
pub enum TriggerEnd {
    Succeeded,
    /// A command that restarts the machine or its SSH server ends so.
    Unknown(String),
    Failed {
        cause: String,
        log: Vec<String>,
    },
}

impl Record {
    pub fn trigger(&self) -> Option<Trigger> {
        self.boot()?.trigger
    }

    /// Where the command is to be run now.
    pub(super) fn trigger_target(&self) -> Option<&SshTarget> {
        let is_due = self.state == State::AwaitingInstall && matches!(self.trigger(), Some(Trigger::Due(_)));
        self.boot()?.ssh.as_ref().filter(|_| is_due)
    }
}

impl Change<'_> {
    /// The machine may have booted by other means than our script, which begins an attempt.
    pub(super) fn report_without_token(&mut self, report: &Report) -> Result<(), Refusal> {
        let may_begin = match (&self.record.install, &self.record.order) {
            (None, _) => true,
            // What the old system has yet to say of its own install must not use the order up.
            (Some(_), Some(_)) => matches!(report.stage, Stage::EphemeralBoot | Stage::SshReady | Stage::InstallStart),
            (Some(_), None) => false,
        };
        let is_over = self.record.order.is_none() && self.record.install.as_ref().is_some_and(|it| it.completed);
        if is_over || self.record.in_rescue().is_some() {
            return Ok(());
        }
        if may_begin {
            self.begin_attempt();
        }
        self.report(report)
    }

    pub(super) fn plan_foreign(&mut self) {
        if !self.declared.has_trigger {
            self.set_trigger(self.record.trigger().filter(|trigger| matches!(trigger, Trigger::Started(_))));
            self.record.hold = None;
            return self.enter(State::AwaitingInstall);
        }
        if self.record.install.is_some() && self.record.order.is_none() {
            return self.enter(State::Rebooting);
        }
        self.enter(State::AwaitingInstall);
        match (self.record.trigger(), self.reason_not_to_trigger()) {
            (Some(Trigger::Started(_)), _) => {}
            (_, Some(hold)) => {
                self.set_trigger(None);
                if self.record.hold.replace(hold.clone()).as_ref() != Some(&hold) {
                    self.notes.push(Note::Held(hold));
                }
            }
            (due, None) => {
                self.record.hold = None;
                self.set_trigger(due.or(Some(Trigger::Due(self.now))));
            }
        }
    }

    fn reason_not_to_trigger(&self) -> Option<Hold> {
        let name = self.declared.name.clone();
        if self.declared.protected {
            Some(Hold::Protected)
        } else if self.record.held {
            Some(Hold::Asked { name, needs_wipe: self.record.install.is_some() })
        } else if self.record.rescue_request.is_some() {
            Some(Hold::RescueFirst)
        } else if self.record.must_leave_first() {
            Some(Hold::LeavingFirst)
        } else {
            self.record.cancelled.then_some(Hold::Cancelled { name })
        }
    }

    /// Whether a custom runtime that is up has not been let loose yet.
    pub(super) fn awaits_trigger(&self) -> bool {
        self.declared.has_trigger && !matches!(self.record.trigger(), Some(Trigger::Started(_)))
    }

    /// muster has logged in. Only [`Note::TriggerStarted`] lets it run the command.
    pub(super) fn start_trigger(&mut self) {
        self.plan_foreign();
        if self.record.trigger_target().is_some() {
            self.set_trigger(Some(Trigger::Started(self.now)));
            self.record.trouble = None;
            self.notes.push(Note::TriggerStarted);
        }
    }

    pub(super) fn trigger_ended(&mut self, trigger: Trigger, end: TriggerEnd) {
        if self.record.trigger() != Some(trigger) || self.record.has_failed_for_good() {
            return;
        }
        match end {
            TriggerEnd::Succeeded => self.notes.push(Note::TriggerSucceeded),
            TriggerEnd::Unknown(why) => self.notes.push(Note::TriggerUnconfirmed(printable(&why, 500))),
            TriggerEnd::Failed { cause, log } => self.fail(Step::Order, printable(&cause, 1000), log, false),
        }
    }

    fn set_trigger(&mut self, trigger: Option<Trigger>) {
        if let Some(boot) = self.record.boot_mut() {
            boot.trigger = trigger;
        }
    }
}
