//! What a machine gets when it boots from the network.

use jiff::Timestamp;

use super::{Attempt, Change, Declared, Note, Part, Record, Runtime, State, Step};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Netboot {
    Runtime,
    /// Our ramdisk, with nothing to install.
    Rescue,
    Disk,
}

impl Record {
    pub fn netboot(&self, declared: &Declared, now: Timestamp) -> Netboot {
        let ordered = !declared.protected && self.order.as_ref().is_some_and(|order| now < order.expires);
        let part = self.part(declared);
        match declared.runtime {
            _ if self.wants_rescue(now) => Netboot::Rescue,
            None => Netboot::Disk,
            _ if self.lacks_berth(declared) => Netboot::Disk,
            _ if part == Some(Part::Agent) && ordered && self.is_to_be_wiped(declared) => Netboot::Runtime,
            _ if part.is_some_and(Part::is_handed_over) => Netboot::Disk,
            // Booting a custom runtime is as good as ordering it.
            Some(Runtime::Custom) if declared.protected || self.cancelled => Netboot::Disk,
            Some(Runtime::Custom) if (self.held || self.must_leave_first()) && !declared.has_trigger => Netboot::Disk,
            Some(_) if ordered || self.install.is_none() => Netboot::Runtime,
            Some(_) => Netboot::Disk,
        }
    }
}

impl Change<'_> {
    pub(super) fn firmware_boot(&mut self) {
        self.saw("its firmware asking DHCP for a boot file");
        let idle = matches!(self.record.state, State::Pending | State::Failed);
        if idle && self.record.netboot(self.declared, self.now) == Netboot::Runtime {
            self.enter(State::Booting);
            self.notes.push(Note::FirmwareBoot);
        }
    }

    pub(super) fn script_fetched(&mut self) {
        self.end_rescue();
        match self.record.netboot(self.declared, self.now) {
            Netboot::Runtime => self.send_to_runtime(),
            Netboot::Rescue => {
                self.saw("its loader fetching the script that boots the rescue system");
                self.notes.push(Note::SentToRescue);
            }
            Netboot::Disk => self.send_to_disk(),
        }
    }

    /// Unless one has begun.
    pub(super) fn begin_attempt(&mut self) -> &mut Attempt {
        self.record.attempt.get_or_insert_with(|| Attempt {
            token: self.context.fresh_token.clone(),
            boot: None,
            earlier_boots: Vec::new(),
            writing: false,
        })
    }

    fn send_to_runtime(&mut self) {
        self.saw("its loader fetching the script that boots its installer");
        // A boot with an id stays current until another shows itself: a fetch proves no restart.
        self.begin_attempt().boot.take_if(|boot| boot.id.is_none());
        // iPXE starts over for as long as a file is missing, which is neither news nor progress.
        if !self.lacks_a_file() {
            self.enter(State::Booting);
            self.notes.push(Note::SentToRuntime);
        }
    }

    fn lacks_a_file(&self) -> bool {
        let has_given_up = self.record.failure.as_ref().is_some_and(|failure| failure.step == Step::Boot);
        self.record.trouble.is_some() && (self.record.state == State::Booting || has_given_up)
    }

    pub(super) fn file_fetched(&mut self, file: &str, problem: Option<String>) {
        if self.record.state != State::Booting && !self.lacks_a_file() {
            return;
        }
        self.saw(format!("its loader asking for its {file}"));
        let subject = format!("cannot serve its {file}: ");
        match problem {
            Some(problem) => self.trouble(&(subject + &problem)),
            None if self.record.trouble.take_if(|trouble| trouble.starts_with(&subject)).is_some() => {
                self.enter(State::Booting);
            }
            None => {}
        }
    }

    pub(super) fn send_to_disk(&mut self) {
        self.end_rescue();
        self.saw("a netboot, which was sent on to the disk");
        if self.record.state == State::Rebooting {
            self.withdraw_instruction();
        }
        // Nobody reports the end of a write that muster has handed over.
        let is_unfinished = self.record.state == State::Installing && !self.record.is_handed_over();
        match &mut self.record.install {
            Some(install) if is_unfinished => {
                install.restarted.get_or_insert(self.now);
                self.notes.push(Note::SentToDiskUnfinished);
            }
            _ => self.notes.push(Note::SentToDisk),
        }
    }
}
