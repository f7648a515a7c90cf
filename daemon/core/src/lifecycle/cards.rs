//! A name that is given to another computer, and a computer that is given another name.
//!
//! A name's install stays on record, since the computer may only have got new cards. Whatever was
//! said to or by the running one does not: an order would erase a disk that it was not meant for.

use super::{Change, Declared, Note, Record, Runtime, State, Step};
use crate::name::MachineName;

impl Record {
    /// Our own runtime would first look at the disk.
    pub fn would_write_unasked(&self, declared: &Declared) -> bool {
        declared.runtime == Some(Runtime::Custom) && self.install.is_none() && self.order.is_none() && !self.cancelled
    }

    /// What goes by its present name, and would be cut off from it by another.
    pub fn tie_to_its_name(&self, declared: &Declared) -> Option<&'static str> {
        if self.seat.is_some() || self.written_as.is_some() || self.state == State::Joined {
            Some("its Node has this name")
        } else if self.is_in_install(declared) || self.state == State::AwaitingInstall || self.state == State::Failed {
            Some("an install or a rescue of it has not ended")
        } else {
            None
        }
    }

    pub(super) fn has_other_cards(&self, declared: &Declared) -> bool {
        !self.cards.is_empty() && !self.cards.iter().any(|card| declared.cards.contains(card))
    }
}

impl Change<'_> {
    pub(super) fn follow_cards(&mut self) {
        if self.record.has_other_cards(self.declared) {
            self.leave_computer();
        }
        self.record.cards.clone_from(&self.declared.cards);
    }

    pub(super) fn installed_as(&mut self, name: MachineName) {
        if self.record.would_write_unasked(self.declared) {
            self.record.cancelled = true;
            self.notes.push(Note::InstalledAs(name));
        }
    }

    fn leave_computer(&mut self) {
        let record = &mut self.record;
        (record.attempt, record.facts, record.pinned) = (None, None, None);
        (record.rescue, record.rescue_request, record.held) = (None, None, false);
        record.power = Default::default();
        record.installed_under_other_cards = record.install.is_some();
        let order = record.order.take();
        self.notes.push(Note::OtherCards { had_order: order.is_some() });
        match (self.record.state, order) {
            _ if self.record.install.is_none() => self.enter(State::Pending),
            (State::Installing, _) => {
                self.fail(Step::Install, "its MACs were changed while it was installing".to_owned(), Vec::new(), true);
            }
            (_, Some(order)) => {
                self.enter(order.prior_state);
                self.record.failure = order.prior_failure;
            }
            (State::Booting | State::AwaitingInstall, None) => self.enter(State::Rebooting),
            _ => {}
        }
    }
}
