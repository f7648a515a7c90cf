//! What is kept of one BMC while the daemon runs.

use std::sync::{Arc, atomic::AtomicBool};

use jiff::Timestamp;
use muster_core::{
    name::MachineName,
    power::{Condition, Reading},
};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::Instant,
};
use tracing::{info, warn};

use super::{
    Fault, Subject,
    drivers::{Driver, Target},
    locked,
};
use crate::{app::App, journal::MessageId};

#[derive(Default)]
pub(super) struct Switch {
    /// Held through a series of calls that changes something.
    pub turn: Arc<Mutex<()>>,
    /// Held through one call.
    pub line: Mutex<Option<(Target, Box<dyn Driver>)>>,
    /// Changes at each explicit off, which waits for no other series.
    pub offs: watch::Sender<()>,
    /// By muster, so that the off is not taken for a fencing.
    pub is_being_cut: AtomicBool,
    /// When it was told to come on, until it is seen on.
    pub coming_on: std::sync::Mutex<Option<Instant>>,
    /// Has the keeper look now.
    pub nudge: Notify,
    pub status: watch::Sender<Status>,
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    /// The last one, which a fault leaves as it is.
    pub reading: Option<(Reading, Timestamp)>,
    /// Of the last series of calls.
    pub fault: Option<Fault>,
    pub condition: Option<Condition>,
    /// When the BMC was last asked.
    pub(super) asked: Option<Timestamp>,
}

/// Asks no BMC.
pub fn status(app: &App, machine: &MachineName) -> Status {
    let subject = Subject::Machine(machine.clone());
    let switch = locked(&app.power.switches).get(&subject.key()).cloned();
    let mut status = switch.map(|switch| switch.status.borrow().clone()).unwrap_or_default();
    status.judge(app, &subject);
    status
}

impl Status {
    fn judge(&mut self, app: &App, subject: &Subject) {
        let fault = self.fault.as_ref().map(|fault| Err((fault.kind, fault.to_string())));
        let heard = fault.or(self.reading.map(|(reading, _)| Ok(reading)));
        let mut condition = subject.situation(app).condition(heard, self.condition.as_ref(), Timestamp::now());
        if let Subject::Machine(name) = subject {
            condition.message = condition.message.replace("`muster power NAME", &format!("`muster power {name}"));
        }
        self.condition = Some(condition);
    }
}

impl Switch {
    pub fn heard(&self, app: &App, subject: &Subject, reading: Reading) {
        let now = Timestamp::now();
        self.status.send_modify(|status| {
            (status.reading, status.asked) = (Some((reading, now)), Some(now));
            status.judge(app, subject);
        });
    }

    /// Logs a fault once, however long it lasts.
    pub fn ended(&self, app: &App, subject: &Subject, fault: Option<&Fault>) {
        let mut before = None;
        self.status.send_modify(|status| {
            before = std::mem::replace(&mut status.fault, fault.cloned());
            status.asked = fault.map(|_| Timestamp::now()).or(status.asked);
            status.judge(app, subject);
        });
        let (machine, whose) = match subject {
            Subject::Machine(name) => (Some(name.as_str()), "its power".to_owned()),
            Subject::Node(_) => (None, format!("the power of {subject}")),
        };
        match (before, fault) {
            (before, Some(fault)) if before.as_ref().is_none_or(|before| before.kind != fault.kind) => {
                warn!(machine, stage = "power", id = %MessageId::PowerFailing, "cannot control {whose}: {fault}");
            }
            (Some(_), None) => info!(machine, stage = "power", "controls {whose} again"),
            _ => {}
        }
    }
}
