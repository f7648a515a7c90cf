//! What a runtime that is up and waiting should do. This is where disks are kept from harm.

use super::{Change, Hold, Install, Instruction, Note, Runtime, SshTarget, State, Step};
use crate::{
    disk::{self, DiskHint, NoDisk},
    facts::{Contents, Disk, InstallId},
};

enum Plan {
    Hold(Hold),
    Adopt(InstallId, Disk),
    BackToDisk,
    Install { disk: Disk, wipe: bool },
    Stop(NoDisk),
}

impl Change<'_> {
    /// Decides afresh. Deciding the same again changes nothing, so an order keeps its id.
    pub(super) fn plan(&mut self) {
        if self.declared.runtime != Some(Runtime::Ours) {
            return self.enter(State::AwaitingInstall);
        }
        match self.decide() {
            Plan::Hold(hold) => {
                self.withdraw_instruction();
                self.enter(State::AwaitingInstall);
                if self.record.hold.replace(hold.clone()).as_ref() != Some(&hold) {
                    self.notes.push(Note::Held(hold));
                }
            }
            Plan::Adopt(id, disk) => self.adopt(id, disk),
            Plan::BackToDisk => self.back_to_disk(),
            Plan::Install { disk, wipe } => {
                self.enter(State::AwaitingInstall);
                self.record.hold = None;
                if !self.still_allows_instruction() {
                    let id = self.record.order.as_ref().map_or(self.context.fresh_id, |order| order.id);
                    self.instruct(Instruction::Install { id, disk: Box::new(disk.clone()), wipe });
                    self.notes.push(Note::DiskChosen { disk: Box::new(disk), wipe });
                }
            }
            Plan::Stop(reason) => self.fail(Step::ChooseDisk, reason.to_string(), Vec::new(), false),
        }
    }

    /// Whether the install that the runtime was told of is the one that would be decided now.
    pub(super) fn still_allows_instruction(&self) -> bool {
        match (self.record.instruction(), self.decide()) {
            (Some(Instruction::Install { id, disk: told, wipe: told_wipe }), Plan::Install { disk, wipe }) => {
                **told == disk && *told_wipe == wipe && self.record.order.as_ref().is_none_or(|order| order.id == *id)
            }
            _ => false,
        }
    }

    fn decide(&self) -> Plan {
        let name = self.declared.name.clone();
        let order = self.record.order.as_ref().filter(|_| !self.declared.protected);
        if order.is_none() && self.record.install.is_some() {
            return Plan::BackToDisk;
        }
        let has_boot_id = self.record.boot().is_some_and(|boot| boot.id.is_some());
        let Some(facts) = self.record.facts.as_ref().filter(|_| has_boot_id) else { return Plan::Hold(Hold::NoFacts) };
        let found = match order {
            None => disk::stamped(&facts.disks, self.declared.disk.as_ref()).first().copied(),
            // An older copy of the database can still hold an order that has been carried out.
            Some(order) => facts.disks.iter().find(|disk| disk.install_id == Some(order.id)),
        };
        if let Some((id, disk)) = found.and_then(|disk| Some((disk.install_id?, disk))) {
            return Plan::Adopt(id, disk.clone());
        }
        if self.declared.protected {
            return Plan::Hold(Hold::Protected);
        }
        let target = match self.target(&facts.disks) {
            Ok(target) => target,
            Err(reason) => return Plan::Stop(reason),
        };
        let wipe = order.is_some_and(|order| order.wipe);
        let in_the_way = disk::not_blank(&facts.disks, target);
        if !wipe && !in_the_way.is_empty() {
            let disks = in_the_way.into_iter().cloned().collect();
            return Plan::Hold(Hold::NotBlank { name, disks, target: Box::new(target.clone()) });
        }
        if self.record.cancelled {
            return Plan::Hold(Hold::Cancelled { name });
        }
        Plan::Install { disk: target.clone(), wipe }
    }

    /// A reinstall goes where the last install went, as the record or else its stamp tells. If that disk is gone, only a blank one may
    /// take its place unasked.
    fn target<'d>(&self, disks: &'d [Disk]) -> Result<&'d Disk, NoDisk> {
        let recorded = self.record.install.as_ref().and_then(|install| install.disk.as_ref());
        match (&self.declared.disk, recorded) {
            (None, Some(recorded)) => disk::choose(disks, Some(&DiskHint::of(recorded))).or_else(|gone| {
                disk::choose(disks, None).ok().filter(|disk| disk.contents == Contents::Blank).ok_or(gone)
            }),
            (None, None) => match disk::stamped(disks, None)[..] {
                [] => disk::choose(disks, None),
                [only] => disk::choose(disks, Some(&DiskHint::of(only))),
                ref several => Err(NoDisk::SeveralInstalls(several.iter().copied().cloned().collect())),
            },
            (hint, _) => disk::choose(disks, hint.as_ref()),
        }
    }

    fn adopt(&mut self, id: InstallId, disk: Disk) {
        let Some(runtime) = self.record.boot().and_then(|boot| boot.ssh.as_ref()) else { return };
        let ssh = SshTarget { host_keys: Vec::new(), ..runtime.clone() };
        self.record.install = Some(Install {
            id: Some(id),
            disk: Some(disk.clone()),
            began: self.now,
            completed: true,
            restarted: None,
            ssh,
        });
        self.record.order = None;
        self.notes.push(Note::Adopted { id, disk: Box::new(disk) });
        self.back_to_disk();
    }

    fn back_to_disk(&mut self) {
        if self.record.instruction() != Some(&Instruction::Reboot) {
            self.instruct(Instruction::Reboot);
        }
        self.enter(State::Rebooting);
    }
}
