//! What an operator can ask for: `install` and `cancel`.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Change, Hold, Instruction, Lapse, Note, Order, Part, Record, Refusal, Runtime, Standing, State, Step,
    deadline::after,
};

/// Our runtime sends a heartbeat several times within this.
pub(super) const ALIVE_WITHIN: Duration = Duration::from_mins(1);
/// The expiry of an order that came out of a backup.
const RESTORED: Timestamp = Timestamp::UNIX_EPOCH;

impl Record {
    /// For a record from a backup, which knows nothing of what the machine has done since. Tells
    /// whether it was about to write.
    pub fn disarm(&mut self) -> bool {
        let was_on_its_way =
            self.install.is_none() && (self.attempt.is_some() || self.order.is_some()) && !self.cancelled;
        self.cancelled |= was_on_its_way;
        // The next input, whatever it is, first closes an order whose time is up.
        self.order.iter_mut().for_each(|order| order.expires = RESTORED);
        self.power.start = None;
        for berth in self.berth.iter_mut().chain(&mut self.written_as) {
            if let Part::Bootstrap { is_reused } = &mut berth.part {
                *is_reused = false;
            }
        }
        // It may have been installed and have joined again since.
        if let Some(seat) = self.seat.as_mut().filter(|seat| seat.is_leaving()) {
            seat.standing = Standing::Member;
        }
        was_on_its_way || self.order.is_some()
    }
}

impl Change<'_> {
    pub(super) fn order(&mut self, wipe: bool) -> Result<(), Refusal> {
        self.check_may_order()?;
        self.check_needs_no_wipe(wipe)?;
        self.open_order(wipe, false);
        Ok(())
    }

    /// An order that only boots the installer. It replaces one that would write.
    pub(super) fn hold(&mut self) -> Result<(), Refusal> {
        self.check_may_order()?;
        if self.declared.runtime == Some(Runtime::Custom) && !self.declared.has_trigger {
            return Err(Refusal::CannotHold(self.declared.name.clone()));
        }
        if self.record.state == State::AwaitingInstall && self.declared.has_trigger && !self.awaits_trigger() {
            return Err(Refusal::Installing(self.declared.name.clone()));
        }
        self.open_order(false, true);
        Ok(())
    }

    fn open_order(&mut self, wipe: bool, held: bool) {
        let expires = after(self.now, self.declared.timeouts.order);
        // Repeating an order only renews it: the runtime may be acting on its id already.
        let earlier = self.record.order.take();
        let id = earlier.as_ref().filter(|order| order.wipe == wipe).map_or(self.context.fresh_id, |order| order.id);
        let (prior_state, prior_failure) = match earlier {
            Some(order) => (order.prior_state, order.prior_failure),
            None => (self.record.state, self.record.failure.clone()),
        };
        self.record.order = Some(Order { id, wipe, given: self.now, expires, prior_state, prior_failure });
        self.record.cancelled = false;
        self.record.held = held;
        self.record.lapse = None;
        self.record.pinned = None;
        self.notes.push(match self.declared.runtime {
            _ if held => Note::HoldGiven,
            Some(Runtime::Custom) => Note::CustomOrderGiven { expires },
            _ => Note::OrderGiven { wipe, expires },
        });

        match self.record.state {
            State::Pending | State::Booting => {}
            State::AwaitingInstall => self.plan(),
            State::Failed if self.runtime_is_waiting() => {
                if let Some(attempt) = &mut self.record.attempt {
                    attempt.writing = false;
                }
                self.instruct(Instruction::Refresh);
                self.enter(State::Booting);
            }
            _ => {
                self.record.attempt = None;
                self.enter(State::Pending);
            }
        }
    }

    fn check_may_order(&self) -> Result<(), Refusal> {
        let name = self.declared.name.clone();
        match self.declared.runtime {
            None => Err(Refusal::NoProfile(name)),
            _ if self.declared.protected => Err(Refusal::Protected(name)),
            _ if self.record.state == State::Installing => Err(Refusal::Installing(name)),
            _ => Ok(()),
        }
    }

    fn check_needs_no_wipe(&self, wipe: bool) -> Result<(), Refusal> {
        match &self.record.hold {
            _ if wipe => Ok(()),
            _ if self.record.install.is_some() => Err(Refusal::Written(self.declared.name.clone())),
            Some(hold @ (Hold::NotBlank { .. } | Hold::Asked { needs_wipe: true, .. })) => {
                Err(Refusal::Held(hold.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Our runtime stays up after a failure, so a new order needs no restart. One that muster gave
    /// up on while it was writing may be writing still.
    pub(super) fn runtime_is_waiting(&self) -> bool {
        self.declared.runtime == Some(Runtime::Ours)
            && (self.record.has_failed_for_good() || !self.record.is_writing())
            && self.record.boot().is_some_and(|boot| boot.ssh.is_some() && self.now < after(boot.heard, ALIVE_WITHIN))
    }

    pub(super) fn cancel(&mut self) {
        let was_about_rescue = self.cancel_rescue();
        if self.record.state == State::Installing && !was_about_rescue {
            let cause =
                "cancelled after writing had begun; the installer is not stopped, and may yet finish".to_owned();
            return self.fail(Step::Install, cause, Vec::new(), true);
        }
        let installs_by_itself =
            self.declared.runtime.is_some() && self.record.install.is_none() && !self.record.cancelled;
        if self.record.order.is_some() || installs_by_itself {
            self.record.cancelled = true;
            self.record.held = false;
            let is_up = matches!(self.record.state, State::Booting | State::AwaitingInstall);
            let is_beyond_reach = is_up && self.declared.runtime == Some(Runtime::Custom) && !self.awaits_trigger();
            self.notes.push(if is_beyond_reach { Note::CancelledTooLate } else { Note::OrderCancelled });
            self.close_unused_order(false);
        }
    }

    pub(super) fn expire_order(&mut self) {
        if let Some(order) = self.record.order.as_ref().filter(|order| self.now >= order.expires) {
            self.notes.push(if order.expires == RESTORED { Note::OrderNotRestored } else { Note::OrderExpired });
            self.close_unused_order(true);
        }
    }

    fn close_unused_order(&mut self, expired: bool) {
        self.record.lapse = Some(Lapse { at: self.now, expired });
        let order = self.record.order.take().filter(|_| self.record.install.is_some());
        match (self.record.state, order) {
            (State::AwaitingInstall, _)
                if self.declared.runtime == Some(Runtime::Ours) || self.declared.has_trigger =>
            {
                self.plan()
            }
            (State::Pending, Some(order)) => {
                self.enter(order.prior_state);
                self.record.failure = order.prior_failure;
            }
            // If our runtime does come up, it is sent back to the disk.
            (State::Booting | State::AwaitingInstall, Some(_)) => self.enter(State::Rebooting),
            _ => {}
        }
    }
}
