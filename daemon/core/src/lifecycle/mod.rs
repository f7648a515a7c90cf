//! The way of one machine from power-on to a cluster node.
//!
//! [`Record::apply`] is the only way in which a record changes. What the daemon must do next is
//! read from the record ([`Record::work`], [`Record::deadline`]), so a restart loses nothing.

mod berth;
mod cards;
mod deadline;
mod destroyed;
mod forecast;
mod foreign;
mod netboot;
mod note;
mod orders;
mod plan;
mod power;
mod record;
mod report;
mod rescue;
mod resume;
mod seat;
mod state;
mod status;
mod steps;
#[cfg(test)]
mod tests;
mod timeouts;
mod work;

use std::net::Ipv4Addr;

use jiff::Timestamp;

pub use berth::{Berth, BerthInput, Part};
pub use forecast::Forecast;
pub use foreign::{Trigger, TriggerEnd};
pub use netboot::Netboot;
pub use note::{Hold, Note, Refusal};
pub use power::{Action, HeldOff, PowerInput, PowerRecord, Start, StartStage, Switcher};
pub use record::{
    Attempt, Boot, BootId, Failure, HostKey, Install, Instruction, Lapse, Order, Record, Sighting, SshTarget, Step,
};
pub use report::{BadReport, Report, Stage};
pub use rescue::{RamdiskBoot, Rescue, RescueRequest};
pub use resume::ResumeFrom;
pub use seat::{Departure, DepartureEnd, Seat, SeatId, SeatInput, Standing};
pub use state::State;
pub use steps::{Progress, StepRule, Try, TryId};
pub use timeouts::Timeouts;
pub use work::{Delivery, Identity, Work};

use crate::{
    disk::DiskHint,
    facts::{Facts, InstallId},
    mac::MacAddr,
    name::{ClusterName, MachineName},
    secret::Secret,
};

/// What the configuration says of a machine, as far as the lifecycle cares.
#[derive(Debug, Clone)]
pub struct Declared {
    pub name: MachineName,
    pub cards: Vec<MacAddr>,
    /// `None` without a profile.
    pub runtime: Option<Runtime>,
    pub disk: Option<DiskHint>,
    pub wipe_disks: Vec<DiskHint>,
    pub protected: bool,
    /// Its custom runtime waits for the profile's `on_ssh_ready`.
    pub has_trigger: bool,
    pub in_cluster: bool,
    /// The OpenShift cluster of which it is a member, or the bootstrap machine.
    pub openshift: Option<ClusterName>,
    /// The profile's, then the cluster's.
    pub steps: Vec<StepRule>,
    pub timeouts: Timeouts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    /// Reports its disks and writes nothing until it is told to.
    Ours,
    /// The operator's own, which does as it likes once it has booted.
    Custom,
}

#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// Time during which the daemon was down does not count against a machine.
    pub listening_since: Timestamp,
}

/// Everything that a decision may depend on, beside the record and the input.
#[derive(Debug, Clone)]
pub struct Context {
    pub declared: Declared,
    pub clock: Clock,
    /// Random values, used only where the input calls for a new one.
    pub fresh_token: Secret,
    pub fresh_id: InstallId,
}

#[derive(Debug, Clone)]
pub enum Input {
    /// DHCP gave the machine's firmware a boot file.
    FirmwareBoot,
    /// An address that is not known to be anyone's asks for the machine's script.
    Pin(Ipv4Addr),
    /// The loader fetched the machine's script.
    ScriptFetched,
    /// DHCP named no boot file, so that the firmware goes on to the disk.
    SentToDisk,
    /// iPXE asked for a file that the script names; with the cause, if it could not be had.
    FileFetched {
        file: String,
        problem: Option<String>,
    },
    Report(Box<Report>),
    /// Without a token, from an address that the profile trusts.
    TrustedReport(Box<Report>),
    RescueReport {
        token: Secret,
        report: Box<Report>,
    },
    /// `muster install`.
    Order {
        wipe: bool,
    },
    /// `muster install --hold`.
    Hold,
    /// `muster boot --once rescue`.
    Rescue,
    Cancel,
    Resume,
    /// `muster resume --from`, with the address that the machine has now.
    ResumeFrom {
        from: ResumeFrom,
        address: Option<Ipv4Addr>,
    },
    /// `muster resume --accept-new-key`, before [`Self::ResumeFrom`].
    ForgetSystem,
    /// `muster machine import --installed`, with its reserved address.
    MarkInstalled(Option<Ipv4Addr>),
    /// Time has passed.
    Tick,
    /// As [`Self::Tick`], with the lines that a failure at a deadline should show.
    TickWithLog(Vec<String>),
    /// The outcome of `work`, which counts only while that is still the work to do.
    Worked {
        work: Box<Work>,
        outcome: Outcome,
    },
    TriggerEnded {
        trigger: Trigger,
        end: TriggerEnd,
    },
    /// The machine was discovered before it was declared.
    Adopted(Box<Facts>),
    /// The record of another name has an install on one of its cards.
    InstalledAs(MachineName),
    /// `muster vm destroy`.
    Destroyed,
    Seat(SeatInput),
    Berth(BerthInput),
    Power(PowerInput),
}

impl Input {
    pub fn report(&self) -> Option<&Report> {
        match self {
            Self::Report(report) | Self::TrustedReport(report) | Self::RescueReport { report, .. } => Some(report),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Delivered(Channel),
    /// The profile's command can be run now.
    LoggedIn,
    /// A system answered over SSH.
    Found(Identity),
    /// After trouble, the machine answers again.
    StepRuns,
    StepDone,
    Joined,
    /// muster itself is still getting ready, which does not count against the machine.
    Preparing(String),
    /// The work will be tried again.
    Trouble(String),
    /// Trying again would not help.
    Failed {
        step: Step,
        cause: String,
        log: Vec<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Ssh,
    Http,
}

impl Record {
    /// Moves the record on, and says why. A refusal leaves it as it was.
    pub fn apply(&mut self, input: Input, context: &Context) -> Result<Vec<Note>, Refusal> {
        let mut change = Change {
            record: self.clone(),
            declared: &context.declared,
            now: context.clock.now,
            context,
            notes: Vec::new(),
        };
        // First, so that no input can act on an order whose time is up, or that was for another computer.
        change.follow_cards();
        change.expire_order();
        change.expire_rescue_request();
        match input {
            Input::FirmwareBoot => change.firmware_boot(),
            Input::Pin(address) => change.record.pinned = change.record.pinned.or(Some(address)),
            Input::ScriptFetched => change.script_fetched(),
            Input::SentToDisk => change.send_to_disk(),
            Input::FileFetched { file, problem } => change.file_fetched(&file, problem),
            Input::Report(report) => change.report(&report)?,
            Input::TrustedReport(report) => change.report_without_token(&report)?,
            Input::RescueReport { token, report } => change.rescue_report(&token, &report)?,
            Input::Order { wipe } => change.order(wipe)?,
            Input::Hold => change.hold()?,
            Input::Rescue => change.request_rescue(),
            Input::Cancel => change.cancel(),
            Input::Resume => change.resume()?,
            Input::ResumeFrom { from, address } => change.resume_from(from, address)?,
            Input::MarkInstalled(address) => change.mark_installed(address)?,
            Input::ForgetSystem => change.forget_system(),
            Input::Tick => change.tick(Vec::new()),
            Input::TickWithLog(log) => change.tick(log),
            Input::Worked { work, outcome } => change.worked(&work, outcome),
            Input::TriggerEnded { trigger, end } => change.trigger_ended(trigger, end),
            Input::InstalledAs(name) => change.installed_as(name),
            Input::Destroyed => change.destroyed(),
            Input::Seat(input) => change.seat_input(input)?,
            Input::Berth(input) => change.berth_input(input)?,
            Input::Power(input) => change.power_input(input)?,
            Input::Adopted(facts) => {
                change.record.facts = Some(*facts);
                change.notes.push(Note::Declared);
            }
        }
        change.keep_seat_in_step(self.must_leave_first());
        change.keep_start_in_step();
        *self = change.record;
        Ok(change.notes)
    }
}

/// A record on its way through one input.
struct Change<'a> {
    record: Record,
    declared: &'a Declared,
    now: Timestamp,
    context: &'a Context,
    notes: Vec<Note>,
}

impl Change<'_> {
    fn enter(&mut self, state: State) {
        if self.record.state != state {
            self.record.state = state;
            self.record.since = Some(self.now);
            self.record.failure = None;
            self.record.hold = None;
            self.record.trouble = None;
            self.record.called = None;
        }
    }

    /// A failure closes the order: whoever mends the cause also decides whether to wipe.
    fn fail(&mut self, step: Step, cause: String, log: Vec<String>, provisional: bool) {
        let was_wipe = self.record.order.take().is_some_and(|order| order.wipe);
        let name = &self.declared.name;
        let resume = match step {
            Step::Reboot | Step::Setup | Step::Join => format!("muster resume {name}"),
            Step::Drain => format!("muster install {name} --wipe --force"),
            _ if was_wipe || self.record.install.is_some() => format!("muster install {name} --wipe"),
            _ => format!("muster install {name}"),
        };
        self.withdraw_instruction();
        let missing_file = self.record.trouble.take().filter(|_| step == Step::Boot);
        self.enter(State::Failed);
        self.record.trouble = missing_file;
        let failure = Failure { step, cause, log, resume, provisional };
        self.record.failure = Some(failure.clone());
        self.notes.push(Note::Failed(failure));
    }

    fn instruct(&mut self, instruction: Instruction) {
        let now = self.now;
        if let Some(boot) = self.record.boot_mut() {
            boot.instruction = Some(instruction);
            boot.instructed = Some(now);
            boot.delivered = false;
        }
    }

    fn withdraw_instruction(&mut self) {
        if let Some(boot) = self.record.boot_mut() {
            boot.instruction = None;
        }
    }

    fn saw(&mut self, what: impl Into<String>) {
        self.record.last_seen = Some(Sighting { at: self.now, what: what.into() });
    }
}
