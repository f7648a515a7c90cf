//! A machine with the network first in its boot order. Its runtime acts as `templates/runtime.sh` does,
//! but checks no disk, so that only muster stands between an order and the data.

use super::{
    controller::{Answer, Event},
    *,
};

#[derive(Debug, Clone, Copy)]
pub enum Running {
    Firmware,
    Runtime(Task),
    System,
    /// Its disk does not boot.
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub enum Task {
    Greeting,
    Announcing,
    Waiting,
    Asking(InstallId),
    Writing(InstallId),
    Completing(InstallId),
    Failing,
}

pub struct Computer {
    pub running: Running,
    pub disk: Value,
    pub wipes: u32,
    pub token: Secret,
    boots: u32,
    /// In this boot.
    taken: Vec<InstallId>,
}

impl Computer {
    pub fn new(disk: Value) -> Self {
        Self { running: Running::Firmware, disk, wipes: 0, boots: 0, token: Secret::new(String::new()), taken: vec![] }
    }

    /// Its install's id and whether it was netbooted, if it takes logins.
    pub fn identity(&self) -> Option<(Option<InstallId>, bool)> {
        match self.running {
            Running::Runtime(_) => Some((None, true)),
            Running::System => Some((self.disk["install_id"].as_str()?.parse().ok(), false)),
            Running::Firmware | Running::Nothing => None,
        }
    }

    pub fn step(&mut self, controller: &mut Controller) {
        self.running = match self.running {
            Running::Firmware => match controller.netboot() {
                Some(Some(token)) => {
                    (self.boots, self.token, self.taken) = (self.boots + 1, token, Vec::new());
                    Running::Runtime(Task::Greeting)
                }
                Some(None) if self.disk["install_id"].is_string() => Running::System,
                Some(None) => Running::Nothing,
                None => Running::Firmware,
            },
            Running::Runtime(task) => self.work_on(task, controller).map_or(Running::Firmware, Running::Runtime),
            at_rest => at_rest,
        };
    }

    fn event(&self, task: Task) -> Event {
        let mut fields = match task {
            Task::Greeting => json!({"stage": "ephemeral-boot"}),
            Task::Announcing => json!({"stage": "ssh-ready", "facts": {"disks": [self.disk]}}),
            Task::Waiting => json!({"stage": "heartbeat"}),
            Task::Asking(id) => json!({"stage": "install-start", "install_id": id}),
            Task::Writing(_) => json!({"stage": "installing"}),
            Task::Completing(id) => json!({"stage": "completed", "install_id": id}),
            Task::Failing => json!({"stage": "failed", "detail": "a bad block"}),
        };
        fields["boot_id"] = self.boots.to_string().into();
        Event { token: self.token.clone(), fields }
    }

    /// The next task, or `None` to restart.
    fn work_on(&mut self, task: Task, controller: &mut Controller) -> Option<Task> {
        let event = self.event(task);
        Some(match (task, controller.post(&event)) {
            (Task::Writing(_), _) if controller.is_stormy && controller.dice.one_in(8) => Task::Failing,
            (Task::Writing(id), _) => {
                self.disk = stamped_disk(&id.to_string());
                Task::Completing(id)
            }
            (Task::Completing(_), _) => return None,
            (_, None) => task,
            (Task::Waiting, Some(Answer::UnknownToken)) if self.taken.is_empty() => return None,
            (Task::Waiting, _) => return self.obey(controller.fetch_order(&self.token)),
            (Task::Greeting, _) => Task::Announcing,
            (Task::Asking(id), Some(Answer::Taken)) => {
                let is_used = self.disk != blank_disk();
                assert!(!is_used || controller.was_ordered_to_wipe(&event), "{controller}: wiped without an order");
                (self.disk, self.wipes) = (used_disk(), self.wipes + u32::from(is_used));
                self.taken.push(id);
                Task::Writing(id)
            }
            (Task::Asking(_) | Task::Announcing | Task::Failing, _) => Task::Waiting,
        })
    }

    fn obey(&self, order: Option<Delivery>) -> Option<Task> {
        match order.filter(|order| order.boot.0 == self.boots.to_string()).map(|order| order.instruction) {
            Some(Instruction::Install { id, .. }) if !self.taken.contains(&id) => Some(Task::Asking(id)),
            Some(Instruction::Refresh) => Some(Task::Announcing),
            Some(Instruction::Reboot) => None,
            _ => Some(Task::Waiting),
        }
    }
}
