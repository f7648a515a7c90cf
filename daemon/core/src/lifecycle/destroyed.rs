//! A virtual machine that is gone, with its disk.

use super::{Change, Note, Record, Standing};

impl Record {
    /// Whether a blank computer under its name would be taken for one that muster has written to.
    pub fn has_a_system(&self) -> bool {
        self.install.is_some() || self.seat.as_ref().is_some_and(super::Seat::is_held)
    }
}

impl Change<'_> {
    /// Only its seat stays, until its cluster is rid of it.
    pub(super) fn destroyed(&mut self) {
        if self.record.has_a_system() {
            self.notes.push(Note::Destroyed);
        }
        self.leave_without_drain();
        let Record { seat, cards, .. } = std::mem::take(&mut self.record);
        let seat = seat.filter(|seat| seat.standing != Standing::Dismissed);
        self.record = Record { seat, cards, since: Some(self.now), ..Record::default() };
    }
}
