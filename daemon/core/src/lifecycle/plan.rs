//! What a runtime that is up and waiting should do. This is where disks are kept from harm.

use super::{Change, Hold, Install, Instruction, Note, Part, Runtime, SshTarget, State, Step};
use crate::{
    disk::{self, NoDisk},
    facts::{Disk, InstallId},
};

enum Plan {
    Hold(Hold),
    Adopt(InstallId, Disk),
    BackToDisk,
    Install { disk: Disk, wipe: bool, wipe_disks: Vec<Disk> },
    Stop(NoDisk),
}

impl Change<'_> {
    /// Decides afresh. Deciding the same again changes nothing, so an order keeps its id.
    pub(super) fn plan(&mut self) {
        if self.declared.runtime != Some(Runtime::Ours) {
            return self.plan_foreign();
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
            Plan::Install { disk, wipe, wipe_disks } => {
                self.enter(State::AwaitingInstall);
                self.record.hold = None;
                if !self.still_allows_instruction() {
                    let id = self.record.order.as_ref().map_or(self.context.fresh_id, |order| order.id);
                    let disk = Box::new(disk);
                    self.instruct(Instruction::Install {
                        id,
                        disk: disk.clone(),
                        wipe,
                        wipe_disks: wipe_disks.clone(),
                    });
                    self.notes.push(Note::DiskChosen { disk, wipe, wipe_disks });
                }
            }
            Plan::Stop(reason) => self.fail(Step::ChooseDisk, reason.to_string(), Vec::new(), false),
        }
    }

    /// Whether the install that the runtime was told of is the one that would be decided now.
    pub(super) fn still_allows_instruction(&self) -> bool {
        match (self.record.instruction(), self.decide()) {
            (
                Some(Instruction::Install { id, disk: told, wipe: told_wipe, wipe_disks: told_others }),
                Plan::Install { disk, wipe, wipe_disks },
            ) => {
                (&**told, *told_wipe, told_others) == (&disk, wipe, &wipe_disks)
                    && self.record.order.as_ref().is_none_or(|order| order.id == *id)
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
        if let Some(cluster) = &self.declared.openshift
            && self.record.part(self.declared).is_none_or(Part::is_handed_over)
        {
            return Plan::Hold(Hold::AwaitsCluster(cluster.clone()));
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
        if self.record.held {
            return Plan::Hold(match self.disks_to_write(&facts.disks) {
                Ok((target, others)) => {
                    let is_used = !disk::not_blank(&facts.disks, target, &others).is_empty();
                    Hold::Asked { name, needs_wipe: is_used || self.record.install.is_some() }
                }
                Err(reason) => Hold::AskedWithoutDisk(reason.to_string()),
            });
        }
        let (target, wipe_disks) = match self.disks_to_write(&facts.disks) {
            Ok(disks) => disks,
            Err(reason) => return Plan::Stop(reason),
        };
        let wipe = order.is_some_and(|order| order.wipe);
        let in_the_way = disk::not_blank(&facts.disks, target, &wipe_disks);
        if !wipe && !in_the_way.is_empty() {
            let disks = in_the_way.into_iter().cloned().collect();
            return Plan::Hold(Hold::NotBlank { name, disks, target: Box::new(target.clone()), wipe_disks });
        }
        if self.record.cancelled {
            return Plan::Hold(Hold::Cancelled { name });
        }
        if self.record.rescue_request.is_some() {
            return Plan::Hold(Hold::RescueFirst);
        }
        if self.record.must_leave_first() {
            return Plan::Hold(Hold::LeavingFirst);
        }
        Plan::Install { disk: target.clone(), wipe, wipe_disks: if wipe { wipe_disks } else { Vec::new() } }
    }

    fn disks_to_write<'d>(&self, disks: &'d [Disk]) -> Result<(&'d Disk, Vec<Disk>), NoDisk> {
        let recorded = self.record.install.as_ref().and_then(|it| Some(disk::as_now(it.disk.as_ref()?, it.id, disks)));
        let target = disk::target(disks, self.declared.disk.as_ref(), recorded)?;
        Ok((target, disk::to_wipe(disks, &self.declared.wipe_disks, target)?))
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
        // It is in use, and has most likely had them.
        self.record.steps = super::Progress::past(self.declared);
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
