//! Reasons: why a record changed, why it waits, or why an input was refused.

use std::{fmt, net::Ipv4Addr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Channel, Failure, State, Switcher};
use crate::{
    disk,
    facts::{Disk, InstallId},
    name::{ClusterName, MachineName, StepName},
    power::PowerState,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Note {
    FirmwareBoot,
    SentToRuntime,
    SentToDisk,
    SentToDiskUnfinished,
    Held(Hold),
    Adopted {
        id: InstallId,
        disk: Box<Disk>,
    },
    DiskChosen {
        disk: Box<Disk>,
        wipe: bool,
        wipe_disks: Vec<Disk>,
    },
    OrderGiven {
        wipe: bool,
        expires: Timestamp,
    },
    CustomOrderGiven {
        expires: Timestamp,
    },
    HoldGiven,
    OtherCards {
        had_order: bool,
    },
    OrderDelivered(Channel),
    OrderCancelled,
    CancelledTooLate,
    OrderExpired,
    OrderNotRestored,
    InstalledAs(MachineName),
    RuntimeGone,
    TriggerStarted,
    TriggerSucceeded,
    TriggerUnconfirmed(String),
    RescueRequested {
        expires: Timestamp,
    },
    SentToRescue,
    RescueBegan,
    RescueCancelled,
    RescueExpired,
    RescueEnded,
    RescueGone,
    Declared,
    Resumed,
    TakenOver(Ipv4Addr),
    MarkedInstalled,
    StepBegan(StepName),
    StepRetried {
        step: StepName,
        cause: String,
        number: u16,
        most: u16,
    },
    StepDone(StepName),
    Trouble(String),
    Installed(Ipv4Addr),
    Joining,
    /// After it has had to wait.
    Called,
    Founding(ClusterName),
    Joined,
    /// With what that takes.
    Leaving(String),
    Left(ClusterName),
    Dismissed(ClusterName),
    Replaced,
    Destroyed,
    /// A step that OpenShift takes in place of muster.
    Berth(String),
    Started {
        doubt: Option<String>,
    },
    Commanded {
        action: Action,
        by: Switcher,
    },
    Kept(PowerState),
    FoundOn,
    FoundOff,
    Failed(Failure),
}

impl Note {
    /// Its name among the events. None is a stage that moves the lifecycle when a machine posts it.
    pub fn stage(&self) -> &'static str {
        match self {
            Self::FirmwareBoot => "firmware-boot",
            Self::SentToRuntime | Self::SentToRescue => "netboot",
            Self::SentToDisk | Self::SentToDiskUnfinished => "boot-disk",
            Self::Held(_) | Self::InstalledAs(_) => "held",
            Self::Adopted { .. } => "adopted",
            Self::DiskChosen { .. } => "disk-chosen",
            Self::OrderGiven { .. } | Self::CustomOrderGiven { .. } | Self::HoldGiven => "order-given",
            Self::OtherCards { .. } => "cards-changed",
            Self::OrderDelivered(_) => "order-delivered",
            Self::OrderCancelled | Self::CancelledTooLate => "order-cancelled",
            Self::OrderExpired | Self::OrderNotRestored => "order-expired",
            Self::RuntimeGone => "runtime-gone",
            Self::TriggerStarted => "command-started",
            Self::TriggerSucceeded | Self::TriggerUnconfirmed(_) => "command-ended",
            Self::RescueRequested { .. } => "rescue-requested",
            Self::RescueBegan => "rescue-began",
            Self::RescueCancelled | Self::RescueExpired | Self::RescueEnded | Self::RescueGone => "rescue-ended",
            Self::Declared => "declared",
            Self::Resumed => "resumed",
            Self::TakenOver(_) => "taken-over",
            Self::MarkedInstalled => "marked-installed",
            Self::StepBegan(_) => "step-began",
            Self::StepRetried { .. } => "step-retried",
            Self::StepDone(_) => "step-done",
            Self::Trouble(_) => "retrying",
            Self::Installed(_) => "installed",
            Self::Joining | Self::Called => "joining",
            Self::Founding(_) => "founding",
            Self::Joined => "joined",
            Self::Leaving(_) => "leaving",
            Self::Left(_) | Self::Dismissed(_) => "left",
            Self::Replaced => "replaced",
            Self::Destroyed => "destroyed",
            Self::Berth(_) => "openshift",
            Self::Started { .. } | Self::Commanded { .. } | Self::Kept(_) | Self::FoundOn | Self::FoundOff => "power",
            Self::Failed(_) => "stopped",
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FirmwareBoot => write!(out, "its firmware is booting from the network"),
            Self::SentToRuntime => write!(out, "booting its installer"),
            Self::SentToDisk => write!(out, "told to boot its disk"),
            Self::SentToDiskUnfinished => {
                write!(out, "restarted before it reported `completed`; told to boot its disk")
            }
            Self::Held(hold) => hold.fmt(out),
            Self::Adopted { id, disk } => {
                write!(out, "{disk} carries install {id}, of which muster has no record; booting it untouched")
            }
            Self::DiskChosen { disk, wipe: true, wipe_disks } => {
                let others: String = wipe_disks.iter().map(|other| format!(" and {other}")).collect();
                write!(out, "will wipe {disk}{others}, as ordered")
            }
            Self::DiskChosen { disk, wipe: false, .. } => {
                write!(out, "every fixed disk is blank; will install on {disk}")
            }
            Self::OrderGiven { wipe, expires } => {
                let what = if *wipe { "wipe its disk and install" } else { "install if its disks are blank" };
                write!(out, "ordered to {what}; the order expires at {expires:.0} unless begun")
            }
            Self::CustomOrderGiven { expires } => write!(
                out,
                "ordered to run its custom installer, which may erase any disk; the order expires at {expires:.0} unless begun"
            ),
            Self::OtherCards { had_order } => {
                let order = if *had_order { ", and its order is cancelled" } else { "" };
                write!(out, "has none of its former MACs; what was running under them is forgotten{order}")
            }
            Self::HoldGiven => write!(out, "ordered to boot its installer and wait there, writing nothing"),
            Self::OrderDelivered(Channel::Ssh) => write!(out, "was given its order over SSH"),
            Self::OrderDelivered(Channel::Http) => write!(out, "fetched its order over HTTP"),
            Self::OrderCancelled => write!(out, "its install is cancelled; nothing was written"),
            Self::CancelledTooLate => {
                write!(
                    out,
                    "its install is cancelled, but its custom installer has booted and may write; switch it off"
                )
            }
            Self::OrderExpired => write!(out, "its order expired before it began; nothing was written"),
            Self::OrderNotRestored => write!(out, "its order came from a backup, and no longer counts"),
            Self::InstalledAs(name) => {
                write!(out, "was installed under the name {name}, so its installer runs only after `muster install`")
            }
            Self::RuntimeGone => write!(out, "its installer has gone silent; it is probably switched off"),
            Self::TriggerStarted => write!(out, "logged in, and running `on_ssh_ready`"),
            Self::TriggerSucceeded => write!(out, "`on_ssh_ready` has succeeded"),
            Self::TriggerUnconfirmed(why) => write!(out, "`on_ssh_ready` gave no status, and is not repeated: {why}"),
            Self::RescueRequested { expires } => {
                write!(out, "is to boot the rescue system once, if it netboots before {expires:.0}")
            }
            Self::SentToRescue => write!(out, "booting the rescue system"),
            Self::RescueBegan => write!(out, "the rescue system is up; its next netboot is as before"),
            Self::RescueCancelled => write!(out, "its rescue boot is cancelled"),
            Self::RescueExpired => write!(out, "its rescue boot has expired unused"),
            Self::RescueEnded => write!(out, "its rescue system is told to restart"),
            Self::RescueGone => write!(out, "its rescue system has gone silent; it has probably been restarted"),
            Self::Declared => write!(out, "was discovered, and is now declared; if it is up, it restarts"),
            Self::Resumed => write!(out, "resumed; looking for the installed system"),
            Self::TakenOver(address) => {
                write!(out, "the system at {address} is taken as installed; its netboots now go to its disk")
            }
            Self::MarkedInstalled => write!(out, "is marked as installed; its netboots go to its disk"),
            Self::StepBegan(step) => write!(out, "running its step `{step}`"),
            Self::StepRetried { step, cause, number, most } => {
                write!(out, "its step `{step}` {cause}, at try {number} of {most}; trying again")
            }
            Self::StepDone(step) => write!(out, "its step `{step}` is done"),
            Self::Trouble(trouble) => write!(out, "not yet: {trouble}"),
            Self::Installed(address) => write!(out, "the installed system is up at {address}"),
            Self::Joining => write!(out, "joining its cluster"),
            Self::Called => write!(out, "its turn to join has come"),
            Self::Founding(cluster) => write!(out, "is the first control plane of cluster {cluster}"),
            Self::Joined => write!(out, "its node is Ready"),
            Self::Leaving(words) => words.fmt(out),
            Self::Left(cluster) => write!(out, "has left cluster {cluster}"),
            Self::Dismissed(cluster) => write!(out, "no longer counts as a node of cluster {cluster}"),
            Self::Replaced => write!(out, "is another computer now; the old one's install is forgotten"),
            Self::Destroyed => write!(out, "its install is forgotten, since its VM is gone"),
            Self::Started { doubt: None } => write!(out, "switched on, to boot from the network"),
            Self::Started { doubt: Some(doubt) } => write!(out, "switched on; {doubt}"),
            Self::Berth(what) => out.write_str(what),
            Self::Commanded { action, by } => {
                let what = match action {
                    Action::On => "switch it on",
                    Action::Off => "switch it off",
                    Action::Shutdown => "shut it down",
                    Action::Cycle => "switch it off and on",
                };
                write!(out, "{by} asks to {what}")
            }
            Self::Kept(state) => write!(out, "switched {state}, as it is wanted"),
            Self::FoundOn => write!(out, "somebody has switched it on, so it is no longer held off"),
            Self::FoundOff => write!(out, "is off, perhaps fenced; muster leaves it off until it is switched on"),
            Self::Failed(failure) => failure.fmt(out),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "failed at step {}: {}; to go on, run `{}`", self.step, self.cause, self.resume)
    }
}

/// Why a runtime that is up gets no order to install.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    NotBlank {
        name: MachineName,
        disks: Vec<Disk>,
        target: Box<Disk>,
        #[serde(default)]
        wipe_disks: Vec<Disk>,
    },
    Protected,
    Cancelled {
        name: MachineName,
    },
    NoFacts,
    Asked {
        name: MachineName,
        needs_wipe: bool,
    },
    /// Held as asked, and going on would fail for this reason.
    AskedWithoutDisk(String),
    RescueFirst,
    LeavingFirst,
    AwaitsCluster(ClusterName),
}

impl fmt::Display for Hold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotBlank { name, disks, target, wipe_disks } => {
                let path = |disk: &Disk| crate::text::printable(&disk.path, 64);
                write!(out, "not every disk is blank: {}; ", disk::list(disks))?;
                if let Some(stamped) = disks.iter().find(|disk| disk.install_id.is_some()) {
                    write!(out, "{} carries an install, which is booted if the `disk` key fits it; ", path(stamped))?;
                }
                write!(out, "`muster install {name} --wipe` would erase {}", path(target))?;
                wipe_disks.iter().try_for_each(|other| write!(out, " and {}", path(other)))
            }
            Self::Protected => write!(out, "it is protected, and is not installed while `protected = true`"),
            Self::Cancelled { name } => {
                write!(out, "its install was cancelled; `muster install {name}` starts it again")
            }
            Self::Asked { name, needs_wipe: false } => {
                write!(out, "held in its installer, as ordered; `muster install {name}` goes on")
            }
            Self::Asked { name, needs_wipe: true } => write!(
                out,
                "held in its installer, as ordered; its disks hold data, so only `muster install {name} --wipe` goes on"
            ),
            Self::AskedWithoutDisk(why) => write!(out, "held in its installer, as ordered; it could not go on: {why}"),
            Self::RescueFirst => write!(out, "it writes nothing before its rescue boot; restart it for that"),
            Self::LeavingFirst => write!(out, "it writes nothing before it has left its cluster"),
            Self::AwaitsCluster(cluster) => out.write_str(&super::berth::awaiting(cluster)),
            Self::NoFacts => write!(out, "its `ssh-ready` lacked the boot id or the disks, so no disk can be chosen"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0} has no profile, so there is nothing to install; give it one")]
    NoProfile(MachineName),
    #[error("{0} is protected; remove `protected = true` to install it")]
    Protected(MachineName),
    #[error("{0} is installing now; wait for it, or run `muster cancel {0}` first")]
    Installing(MachineName),
    #[error(
        "{0} has been installed, and installing again erases its disk; to do that, run `muster install {0} --wipe`"
    )]
    Written(MachineName),
    #[error(
        "{0} has a custom installer, which may write as soon as it boots; only one that waits for `on_ssh_ready` can be held"
    )]
    CannotHold(MachineName),
    #[error("{0}")]
    Held(Hold),
    #[error(
        "{name} is {state}, and only a machine that failed after it began to write can be resumed; for a running system, add `--from setup` or `--from join`"
    )]
    NothingToResume { name: MachineName, state: State },
    #[error("{name} is {state}, with work under way; `muster machine show {name}` says what")]
    Busy { name: MachineName, state: State },
    #[error("{0} has an open order to install; run `muster cancel {0}` first")]
    Ordered(MachineName),
    #[error("{0} is in no cluster, so there is nothing to join; give it `cluster`")]
    NoCluster(MachineName),
    #[error("muster knows no address of {0}, at which to find its system; give it `ip`")]
    NoAddress(MachineName),
    #[error("{0} has lost its place in the cluster meanwhile")]
    Unseated(MachineName),
    #[error("{0} has no install that was made under other MACs, so there is nothing to replace")]
    NotReplaced(MachineName),
    #[error("this boot holds no open order for that install; write nothing")]
    NoSuchOrder,
}
