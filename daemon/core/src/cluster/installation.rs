//! What is stored of an OpenShift cluster, from `muster cluster create` on.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{facts::InstallId, name::MachineName, secret::Secret};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    UserProvisioned,
    Agent,
    Hub,
    InstallerProvisioned,
}

impl Method {
    pub const fn name(self) -> &'static str {
        match self {
            Self::UserProvisioned => "user-provisioned",
            Self::Agent => "agent",
            Self::Hub => "hub",
            Self::InstallerProvisioned => "installer-provisioned",
        }
    }

    /// Then its own installer chooses the disks and writes them, and muster can guard none.
    pub fn is_unguarded(self) -> bool {
        self != Self::UserProvisioned
    }
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

/// Every method goes through these, and never back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// No machine can boot yet.
    Preparing,
    /// Until the control planes run the cluster by themselves.
    Bootstrapping,
    /// Until the nodes and the operators are ready.
    Finishing,
    Ready,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installation {
    /// Names its folder, and marks what is made for it elsewhere.
    pub id: InstallId,
    /// This and the next three stay in force until a rebuild, whatever is declared meanwhile.
    pub method: Method,
    /// The machines that it was made for. Others join once it is past its bootstrap.
    pub founders: Vec<MachineName>,
    pub bootstrap: Option<MachineName>,
    /// It was made without workers, so its control planes run the routers.
    pub is_compact: bool,
    pub began: Timestamp,
    pub stage: Stage,
    /// The stage's timeout runs from here.
    pub since: Timestamp,
    pub version: Option<String>,
    pub kubeconfig: Option<Secret>,
    pub kubeadmin_password: Option<Secret>,
    /// When the first certificate of the bootstrap machine's Ignition ends.
    pub expires: Option<Timestamp>,
    /// Of an agent's kernel, but for those that name its files.
    pub kernel_args: Vec<String>,
    /// Where its installer runs, or its objects lie.
    pub remote: Option<Remote>,
    /// The remote installer has been seen to run, and is never started again.
    pub is_launched: bool,
    /// The bootstrap machine has yet to be switched off or restarted.
    pub is_retiring: bool,
    /// Those that a rebuild has put it in place of, while something may be left of them.
    pub replaces: Vec<InstallId>,
    /// muster has turned etcd's quorum guard off to replace a control plane, and must turn it on again.
    pub is_quorum_unguarded: bool,
    /// muster goes on looking, and the next stage takes it back.
    pub stall: Option<Stall>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remote {
    Provisioner(MachineName),
    HubNamespace(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    pub cause: String,
    /// The conditions, events and log lines that may explain it.
    pub details: Vec<String>,
}

impl Installation {
    pub fn new(id: InstallId, method: Method, now: Timestamp) -> Self {
        Self {
            id,
            method,
            founders: Vec::new(),
            bootstrap: None,
            is_compact: false,
            began: now,
            stage: Stage::Preparing,
            since: now,
            version: None,
            kubeconfig: None,
            kubeadmin_password: None,
            expires: None,
            kernel_args: Vec::new(),
            remote: None,
            is_launched: false,
            is_retiring: false,
            replaces: Vec::new(),
            is_quorum_unguarded: false,
            stall: None,
        }
    }

    pub fn reach(&mut self, stage: Stage, now: Timestamp) {
        if stage > self.stage {
            (self.stage, self.since, self.stall) = (stage, now, None);
        }
    }

    pub fn is_past_bootstrap(&self) -> bool {
        self.stage > Stage::Bootstrapping
    }

    /// When its Ignition expired, if it has and that still matters.
    pub fn expired(&self, now: Timestamp) -> Option<Timestamp> {
        self.expires.filter(|expires| now >= *expires && !self.is_past_bootstrap())
    }
}
