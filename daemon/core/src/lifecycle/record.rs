//! What is stored of one machine. The JSON of these types is a stored format: add fields with
//! defaults, and never rename one.

use std::{fmt, net::Ipv4Addr};

use crate::schema::Time;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Berth, Hold, PowerRecord, Progress, Rescue, RescueRequest, Seat, State, Trigger};
use crate::{
    facts::{Disk, Facts, InstallId},
    mac::MacAddr,
    secret::Secret,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub state: State,
    pub since: Option<Timestamp>,
    /// Open until writing begins.
    pub order: Option<Order>,
    /// How the last order ended, if it was never begun.
    pub lapse: Option<Lapse>,
    /// Set by `cancel`: blank disks no longer install by themselves.
    pub cancelled: bool,
    /// Set by `install --hold`. It outlasts that order, or blank disks would install at its expiry.
    pub held: bool,
    pub attempt: Option<Attempt>,
    /// Set when writing begins and never cleared. It, not `state`, decides what a netboot gets.
    pub install: Option<Install>,
    pub facts: Option<Facts>,
    pub hold: Option<Hold>,
    pub failure: Option<Failure>,
    pub last_seen: Option<Sighting>,
    /// Why the work of this state has not succeeded yet.
    pub trouble: Option<String>,
    /// Where another server gives out the addresses: the one that first fetched the script.
    pub pinned: Option<Ipv4Addr>,
    pub rescue_request: Option<RescueRequest>,
    /// Kept until the next netboot.
    pub rescue: Option<Rescue>,
    /// Deadlines start again from here.
    pub rescue_ended: Option<Timestamp>,
    /// As last declared.
    pub cards: Vec<MacAddr>,
    /// Until the installed system answers again, or a new one is written.
    pub installed_under_other_cards: bool,
    pub steps: Progress,
    /// Its `install` is a system that muster found there.
    pub is_taken_over: bool,
    /// An operator has said that it runs a system. muster leaves that alone, until a `resume --from`.
    pub is_only_marked: bool,
    pub seat: Option<Seat>,
    /// While it is `joining`: when its turn came. Until then no deadline runs.
    pub called: Option<Timestamp>,
    pub power: PowerRecord,
    /// In OpenShift: what its next write is to make of it, and what its last one has.
    pub berth: Option<Berth>,
    pub written_as: Option<Berth>,
}

/// An operator's order to install.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Fixed in advance, so that a disk stamped with it shows that the order was used.
    pub id: InstallId,
    pub wipe: bool,
    pub given: Timestamp,
    pub expires: Timestamp,
    /// Where an installed machine returns if the order is never begun.
    pub prior_state: State,
    pub prior_failure: Option<Failure>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lapse {
    #[schemars(with = "Time")]
    pub at: Timestamp,
    /// As opposed to cancelled.
    pub expired: bool,
}

/// Everything that happens under one token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub token: Secret,
    pub boot: Option<Boot>,
    pub earlier_boots: Vec<BootId>,
    /// The record's `install` is this attempt's.
    pub writing: bool,
}

/// One run of a runtime.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    /// Runtimes other than ours send none.
    pub id: Option<BootId>,
    pub heard: Timestamp,
    /// The address at which it reaches muster.
    pub server: Ipv4Addr,
    pub ssh: Option<SshTarget>,
    pub instruction: Option<Instruction>,
    pub instructed: Option<Timestamp>,
    pub delivered: bool,
    #[serde(default)]
    pub trigger: Option<Trigger>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId(pub String);

/// A public key as OpenSSH writes it, without the comment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostKey(pub String);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SshTarget {
    /// The TCP peer of an event, never an address in its body.
    pub address: Ipv4Addr,
    pub port: u16,
    /// Empty until the machine has told its keys or one has been pinned.
    pub host_keys: Vec<HostKey>,
}

/// What a waiting runtime is told to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Instruction {
    Install {
        id: InstallId,
        disk: Box<Disk>,
        wipe: bool,
        /// Erased too. There are none without `wipe`.
        #[serde(default)]
        wipe_disks: Vec<Disk>,
    },
    /// Restart without writing, to be sent to the disk.
    Reboot,
    /// Probe again and post a new `ssh-ready`.
    Refresh,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Install {
    /// `None` where a runtime other than ours wrote the disk.
    pub id: Option<InstallId>,
    pub disk: Option<Disk>,
    pub began: Timestamp,
    pub completed: bool,
    /// When the machine netbooted although `completed` had not come.
    pub restarted: Option<Timestamp>,
    /// The installed system's.
    pub ssh: SshTarget,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub step: Step,
    pub cause: String,
    pub log: Vec<String>,
    /// The command that takes the machine on from here.
    pub resume: String,
    /// muster only stopped waiting, so later progress takes the failure back.
    pub provisional: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Boot,
    ChooseDisk,
    Image,
    Order,
    Install,
    Reboot,
    /// One of the post-install steps.
    Setup,
    Join,
    /// Before a member is written again.
    Drain,
    /// Starting it through its BMC.
    Power,
}

impl Step {
    pub const ALL: [Self; 10] = [
        Self::Boot,
        Self::ChooseDisk,
        Self::Image,
        Self::Order,
        Self::Install,
        Self::Reboot,
        Self::Setup,
        Self::Join,
        Self::Drain,
        Self::Power,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Boot => "boot",
            Self::ChooseDisk => "choose-disk",
            Self::Image => "image",
            Self::Order => "order",
            Self::Install => "install",
            Self::Reboot => "reboot",
            Self::Setup => "setup",
            Self::Join => "join",
            Self::Drain => "drain",
            Self::Power => "power",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sighting {
    #[schemars(with = "Time")]
    pub at: Timestamp,
    pub what: String,
}

impl Record {
    pub fn boot(&self) -> Option<&Boot> {
        self.attempt.as_ref()?.boot.as_ref()
    }

    pub(super) fn boot_mut(&mut self) -> Option<&mut Boot> {
        self.attempt.as_mut()?.boot.as_mut()
    }

    pub fn instruction(&self) -> Option<&Instruction> {
        self.boot()?.instruction.as_ref()
    }

    pub(super) fn is_writing(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.writing)
    }

    /// Whether the machine itself, or the work on it, has said that it failed.
    pub(super) fn has_failed_for_good(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| !failure.provisional)
    }

    pub fn accepts_token(&self, offered: &str) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.token.matches(offered))
    }

    /// Whether the token still opens the runtime's documents, which hold secrets.
    pub fn serves_documents(&self) -> bool {
        let is_under_way = self.is_writing() && !self.has_failed_for_good();
        self.serves_orders() && (self.install.is_none() || self.order.is_some() || is_under_way)
    }

    /// A runtime that has nothing to install must still be told to restart, or be given a new order.
    pub fn serves_orders(&self) -> bool {
        match &self.install {
            Some(install) if self.order.is_none() => self.boot().is_some() && !(self.is_writing() && install.completed),
            _ => true,
        }
    }

    /// Whichever of the rescue system, the runtime and the installed system is up, as far as is known.
    pub fn ssh_target(&self) -> Option<&SshTarget> {
        if let Some(rescue) = self.in_rescue() {
            return rescue.ssh.as_ref();
        }
        let runtime = self.boot().and_then(|boot| boot.ssh.as_ref());
        let installed = self.install.as_ref().map(|install| &install.ssh);
        if self.state.has_reached(State::Rebooting) { installed } else { runtime.or(installed) }
    }
}
