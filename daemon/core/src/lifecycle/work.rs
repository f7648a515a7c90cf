//! What the daemon should be doing for a machine, and what comes of it.

use std::net::Ipv4Addr;

use jiff::Timestamp;

use super::{
    BootId, Change, Instruction, Note, Outcome, Record, SshTarget, State, Step, Try, deadline::after,
    orders::ALIVE_WITHIN,
};
use crate::{facts::InstallId, text::printable};

/// Each can be repeated, and dropped at any point.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    Deliver(Delivery),
    /// Log in, to run the profile's `on_ssh_ready`.
    Trigger {
        runtime: SshTarget,
    },
    /// Log in, and ask who is there. `given_up` means that its deadline has passed.
    FindSystem {
        system: SshTarget,
        install: Option<InstallId>,
        given_up: bool,
    },
    /// Begin the try unless the machine knows it, and wait for its end.
    Step {
        system: SshTarget,
        current: Try,
    },
    Join {
        system: SshTarget,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delivery {
    pub runtime: SshTarget,
    pub boot: BootId,
    /// The address at which the runtime reaches muster.
    pub server: Ipv4Addr,
    pub instruction: Instruction,
}

/// What a system that answered says of itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    /// Where it answered, with the key that it showed.
    pub ssh: SshTarget,
    pub install_id: Option<InstallId>,
    /// Its kernel command line has `muster.status=`.
    pub netbooted: bool,
}

impl Record {
    pub fn work(&self, now: Timestamp) -> Option<Work> {
        if self.in_rescue().is_some() {
            return None;
        }
        if let Some(runtime) = self.trigger_target() {
            return Some(Work::Trigger { runtime: runtime.clone() });
        }
        if let Some(delivery) = self.delivery().filter(|_| self.boot().is_some_and(|boot| !boot.delivered)) {
            return Some(Work::Deliver(delivery));
        }
        let install = self.install.as_ref()?;
        let find = |given_up| Work::FindSystem { system: install.ssh.clone(), install: install.id, given_up };
        // `completed` may have been lost, and the disk may come first in the boot order.
        let maybe_finished = install.id.is_some()
            && (install.restarted.is_some() || self.boot().is_none_or(|boot| now >= after(boot.heard, ALIVE_WITHIN)));
        match (self.state, &self.failure) {
            (State::Installing, _) if maybe_finished => Some(find(false)),
            (State::Rebooting, _) => Some(find(false)),
            (State::Installed, _) => {
                let current = self.steps.current.clone().filter(|current| current.due <= now)?;
                Some(Work::Step { system: install.ssh.clone(), current })
            }
            (State::Joining, _) => self.called.map(|_| Work::Join { system: install.ssh.clone() }),
            (State::Failed, Some(failure)) if failure.provisional => match failure.step {
                Step::Install if maybe_finished && self.is_writing() => Some(find(true)),
                Step::Reboot => Some(find(true)),
                _ => None,
            },
            _ => None,
        }
    }

    /// The instruction that the runtime should have, whether or not it has been sent.
    pub fn delivery(&self) -> Option<Delivery> {
        let boot = self.boot()?;
        Some(Delivery {
            server: boot.server,
            runtime: boot.ssh.clone()?,
            boot: boot.id.clone()?,
            instruction: boot.instruction.clone()?,
        })
    }
}

impl Change<'_> {
    pub(super) fn worked(&mut self, work: &Work, outcome: Outcome) {
        if self.record.work(self.now).as_ref() != Some(work) {
            return;
        }
        match outcome {
            Outcome::Delivered(channel) => {
                if let Some(boot) = self.record.boot_mut() {
                    boot.delivered = true;
                }
                self.record.trouble = None;
                self.notes.push(Note::OrderDelivered(channel));
            }
            Outcome::LoggedIn => self.start_trigger(),
            Outcome::Found(identity) => self.found(identity),
            Outcome::StepRuns => self.record.trouble = None,
            Outcome::StepDone => self.step_succeeded(),
            Outcome::Joined => {
                self.notes.push(Note::Joined);
                self.enter(State::Joined);
            }
            Outcome::Preparing(what) => {
                if let Some(boot) = self.record.boot_mut() {
                    boot.instructed = Some(self.now);
                }
                self.trouble(&what);
            }
            Outcome::Trouble(trouble) => self.trouble(&trouble),
            Outcome::Failed { step: Step::Setup, cause, log } => self.step_failed(printable(&cause, 1000), log),
            Outcome::Failed { step, cause, log } => self.fail(step, printable(&cause, 1000), log, false),
        }
    }

    pub(super) fn trouble(&mut self, trouble: &str) {
        let trouble = printable(trouble, 500);
        let is_news = self.record.trouble.replace(trouble.clone()).as_ref() != Some(&trouble);
        // A machine that restarts is unreachable in many ways, none of them worth a line.
        if is_news
            && matches!(self.record.state, State::Booting | State::AwaitingInstall | State::Installed | State::Joining)
        {
            self.notes.push(Note::Trouble(trouble));
        }
    }

    fn found(&mut self, identity: Identity) {
        let Some(install) = &mut self.record.install else { return };
        match (install.id, identity.install_id) {
            _ if identity.netbooted => self.trouble("the installer answers, not the installed system"),
            (Some(ours), Some(other)) if ours != other => {
                self.trouble(&format!("the system that answers is install {other}, not {ours}"))
            }
            (Some(_), None) => self.trouble("the system that answers has no /etc/muster/install-id"),
            _ => {
                let address = identity.ssh.address;
                install.completed = true;
                install.ssh.address = address;
                if install.ssh.host_keys.is_empty() {
                    install.ssh.host_keys = identity.ssh.host_keys;
                }
                self.record.installed_under_other_cards = false;
                self.end_boot();
                self.saw("the installed system answering over SSH");
                self.notes.push(Note::Installed(address));
                self.enter(State::Installed);
            }
        }
    }
}
