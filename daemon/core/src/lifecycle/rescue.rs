//! One boot of our ramdisk, for an operator to log in to.
//!
//! It has a token of its own, which opens no order, and its events never reach the install's
//! logic. It is ended by forgetting that token: a runtime that is refused restarts its machine.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    BootId, Change, Clock, Note, Record, Refusal, Report, SshTarget, Stage, State, deadline::after,
    orders::ALIVE_WITHIN,
};
use crate::secret::Secret;

/// Open until the ramdisk reports, so that a boot which breaks off cannot fall through to an install.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RescueRequest {
    pub token: Secret,
    pub expires: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescue {
    pub token: Secret,
    pub boot: RamdiskBoot,
    /// It has probably been left without a netboot. If it is heard again, it counts again.
    pub is_silent: bool,
}

/// A run of our ramdisk that has nothing to install.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RamdiskBoot {
    pub id: Option<BootId>,
    pub heard: Timestamp,
    pub ssh: Option<SshTarget>,
    /// The cause in its last `failed`.
    pub problem: Option<String>,
}

impl RamdiskBoot {
    pub(crate) fn new(report: &Report, now: Timestamp) -> Self {
        Self { id: report.boot_id.clone(), heard: now, ssh: None, problem: None }
    }

    pub(crate) fn hear(&mut self, report: &Report, now: Timestamp) {
        self.heard = now;
        match report.stage {
            Stage::SshReady => (self.ssh, self.problem) = (Some(report.ssh_target()), None),
            Stage::Failed => self.problem = report.detail.clone(),
            _ => {}
        }
    }

    pub fn is_alive(&self, clock: Clock) -> bool {
        clock.now < after(self.heard.max(clock.listening_since), ALIVE_WITHIN)
    }
}

impl Record {
    /// The rescue system, while it is running.
    pub fn in_rescue(&self) -> Option<&RamdiskBoot> {
        self.rescue.as_ref().filter(|rescue| !rescue.is_silent).map(|rescue| &rescue.boot)
    }

    pub fn accepts_rescue_token(&self, offered: &str) -> bool {
        self.rescue_request.as_ref().is_some_and(|request| request.token.matches(offered))
            || self.rescue.as_ref().is_some_and(|rescue| rescue.token.matches(offered))
    }

    pub(super) fn wants_rescue(&self, now: Timestamp) -> bool {
        self.rescue_request.as_ref().is_some_and(|request| now < request.expires)
    }

    pub(super) fn rescue_is_due(&self, clock: Clock) -> bool {
        self.rescue_request.is_some() != self.wants_rescue(clock.now)
            || self.in_rescue().is_some_and(|boot| !boot.is_alive(clock))
    }
}

impl Change<'_> {
    pub(super) fn request_rescue(&mut self) {
        let expires = after(self.now, self.declared.timeouts.order);
        // Repeating a request only renews it: the machine may be booting with its token already.
        let token = self.record.rescue_request.take().map_or_else(|| self.context.fresh_token.clone(), |it| it.token);
        self.record.rescue_request = Some(RescueRequest { token, expires });
        self.record.pinned = None;
        self.notes.push(Note::RescueRequested { expires });
        if self.record.state == State::AwaitingInstall {
            self.plan();
        }
    }

    pub(super) fn expire_rescue_request(&mut self) {
        if self.record.rescue_request.take_if(|request| self.now >= request.expires).is_some() {
            self.notes.push(Note::RescueExpired);
        }
    }

    pub(super) fn notice_silent_rescue(&mut self) {
        if let Some(rescue) = self.record.rescue.as_mut().filter(|rescue| !rescue.is_silent)
            && !rescue.boot.is_alive(self.context.clock)
        {
            rescue.is_silent = true;
            self.record.rescue_ended = Some(self.now);
            self.notes.push(Note::RescueGone);
        }
    }

    /// Tells whether there was anything to cancel. Whoever withdraws an order keeps their shell.
    pub(super) fn cancel_rescue(&mut self) -> bool {
        let was_requested = self.record.rescue_request.take().is_some();
        let restarts = !was_requested && self.record.order.is_none() && self.record.in_rescue().is_some();
        if restarts {
            self.end_rescue();
            self.notes.push(Note::RescueEnded);
        } else if was_requested {
            self.notes.push(Note::RescueCancelled);
        }
        was_requested || restarts
    }

    pub(super) fn end_rescue(&mut self) {
        if self.record.rescue.take().is_some_and(|rescue| !rescue.is_silent) {
            self.record.rescue_ended = Some(self.now);
        }
    }

    pub(super) fn rescue_report(&mut self, token: &Secret, report: &Report) -> Result<(), Refusal> {
        if report.stage == Stage::InstallStart {
            return Err(Refusal::NoSuchOrder);
        }
        if let Some(request) = self.record.rescue_request.take_if(|request| request.token == *token) {
            let boot = RamdiskBoot::new(report, self.now);
            self.record.rescue = Some(Rescue { token: request.token, boot, is_silent: false });
            self.notes.push(Note::RescueBegan);
            self.leave_installer();
        }
        let is_sender = |rescue: &&mut Rescue| rescue.token == *token && rescue.boot.id == report.boot_id;
        let Some(rescue) = self.record.rescue.as_mut().filter(is_sender) else { return Ok(()) };
        rescue.is_silent = false;
        rescue.boot.hear(report, self.now);
        if let Some(facts) = report.facts.as_ref().filter(|_| report.stage == Stage::SshReady) {
            self.record.facts = Some(facts.clone());
        }
        self.saw(format!("the event `{}` of its rescue system", report.summary()));
        Ok(())
    }

    /// Whatever installer the machine ran is gone, and with it what that had been told.
    fn leave_installer(&mut self) {
        self.end_boot();
        match (self.record.state, &mut self.record.install) {
            (State::Booting | State::AwaitingInstall, Some(_)) if self.record.order.is_none() => {
                self.enter(State::Rebooting);
            }
            (State::Booting | State::AwaitingInstall, _) => self.enter(State::Pending),
            (State::Installing, Some(install)) => _ = install.restarted.get_or_insert(self.now),
            _ => {}
        }
    }
}
