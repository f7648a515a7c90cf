//! A cluster as operators see it. It never holds a kubeconfig.

use std::fmt;

use jiff::Timestamp;
use muster_core::schema::Time;
use muster_core::{
    cluster::{Ahead, HostPort, Method, Role, Stage},
    lifecycle::{self, Standing},
    name::{ClusterName, MachineName},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    app::App,
    balancer::ListenerStatus,
    cluster::{self, NodeView},
    config::{API_PORT, Cluster, Openshift},
    openshift::OperatorView,
    tracker::declared,
};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClusterView {
    pub name: ClusterName,
    pub kind: String,
    /// OpenShift's.
    pub method: Option<Method>,
    pub phase: Phase,
    /// Why it is in that phase, or what is awaited.
    pub status: String,
    /// What may explain the phase `failed`.
    pub details: Vec<String>,
    pub version: Option<String>,
    pub endpoint: Option<String>,
    #[schemars(with = "Option<Time>")]
    pub made: Option<Timestamp>,
    pub joined: usize,
    pub members: Vec<MemberView>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// muster did not make it.
    Existing,
    /// `kubeadm init` has not succeeded yet, or OpenShift has not been begun.
    Pending,
    /// This, the next and `Failed` are OpenShift's.
    Preparing,
    Bootstrapping,
    Forming,
    Failed,
    /// Every member has joined, and every manifest is applied.
    Ready,
    Destroyed,
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberView {
    pub name: MachineName,
    pub role: Role,
    pub state: lifecycle::State,
    pub status: String,
}

/// With what the cluster itself says now.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStatus {
    #[serde(flatten)]
    pub cluster: ClusterView,
    pub nodes: Vec<NodeView>,
    pub operators: Vec<OperatorView>,
    /// Why there are none.
    pub unreachable: Option<String>,
    pub balancer: Vec<ListenerStatus>,
}

impl ClusterView {
    pub(super) fn of(app: &App, cluster: &Cluster) -> Self {
        let (config, name) = (app.config(), &cluster.name);
        let (record, upkeep) = (app.tracker.cluster(name), cluster::upkeep(app, name));
        let founded = record.founded.as_ref().filter(|_| cluster.is_own());
        let mut members = Vec::from_iter(config.members(name).map(|(machine, role)| {
            let record = app.tracker.record(&machine.name);
            let is_founder = record.standing() == Some(Standing::Founding);
            let status = record.status(&declared(machine));
            (is_founder, MemberView { name: machine.name.clone(), role, state: record.state, status })
        }));
        members.sort_by_key(|(_, member)| member.role);
        let missing = members.iter().filter(|(_, member)| member.state != lifecycle::State::Joined);
        let joined = members.len() - missing.clone().count();
        // The one that the others are most likely waiting for.
        let awaited = missing.min_by_key(|(is_founder, it)| (it.state != lifecycle::State::Failed, !is_founder));
        let awaited = awaited.map(|(_, member)| format!("{} is {}: {}", member.name, member.state, member.status));

        let made_with = founded.and_then(|founded| cluster::endpoint_of(&founded.kubeconfig));
        let has_control_plane = members.iter().any(|(_, member)| member.role == Role::ControlPlane);
        let is_furnished = founded.is_some_and(|founded| upkeep.furnished == Some(founded.at));
        let unheld = app
            .balancer
            .status(name)
            .into_iter()
            .find_map(|it| Some(format!("{} is not served: {}", it.address, it.trouble?)));
        let trouble = cluster::awaits_rebuild(app, cluster).or(unheld.clone()).or(upkeep.trouble).or(awaited);
        let (phase, status) = match founded {
            _ if !cluster.is_own() => (Phase::Existing, trouble.clone().unwrap_or("every member has joined".to_owned())),
            _ if record.destroyed => (Phase::Destroyed, Ahead::Destroyed(name.clone()).to_string().replacen("its cluster", "it", 1)),
            None if !has_control_plane => (Phase::Pending, Ahead::NoControlPlane(name.clone()).to_string()),
            None => (Phase::Pending, trouble.clone().unwrap_or_else(|| format!("its members are nodes of an earlier cluster; run `muster resume --from join` on them, or `muster cluster rebuild {name} --wipe`"))),
            Some(_) if is_furnished && trouble.is_none() => (Phase::Ready, "every member has joined, and every manifest is applied".to_owned()),
            Some(_) => (Phase::Forming, trouble.clone().unwrap_or("applying its manifests".to_owned())),
        };
        let view = Self {
            name: name.clone(),
            kind: "kubeadm".to_owned(),
            method: None,
            details: Vec::new(),
            phase,
            status,
            version: cluster.version.clone(),
            endpoint: made_with.or(cluster.shared_endpoint()).as_ref().map(HostPort::to_string),
            made: founded.map(|founded| founded.at),
            joined,
            members: members.into_iter().map(|(_, member)| member).collect(),
        };
        match &cluster.openshift {
            Some(settings) => view.for_openshift(app, settings, unheld, trouble),
            None => view,
        }
    }

    /// `trouble` is that of the balancer or of a member.
    fn for_openshift(self, app: &App, settings: &Openshift, unheld: Option<String>, trouble: Option<String>) -> Self {
        let (name, record) = (&self.name, app.tracker.cluster(&self.name));
        let installation = record.installation.as_ref().filter(|_| self.phase != Phase::Existing);
        let awaited = unheld.or(app.openshift.awaited(name));
        let stall = installation.and_then(|it| it.stall.clone());
        let phase = match installation.map(|it| it.stage) {
            _ if stall.is_some() => Phase::Failed,
            None => self.phase,
            Some(Stage::Preparing) => Phase::Preparing,
            Some(Stage::Bootstrapping) => Phase::Bootstrapping,
            Some(Stage::Finishing) => Phase::Forming,
            Some(Stage::Ready) => Phase::Ready,
        };
        let status = match (phase, &stall) {
            (_, Some(stall)) => stall.cause.clone(),
            (Phase::Pending, _) => format!("waiting for `muster cluster create {name}`"),
            (Phase::Destroyed, _) => format!("it is destroyed; `muster cluster create {name}` makes a new one"),
            (Phase::Ready | Phase::Existing, _) => awaited.or(trouble).unwrap_or("every member has joined".to_owned()),
            _ => awaited.unwrap_or("muster is looking at it".to_owned()),
        };
        Self {
            kind: "openshift".to_owned(),
            method: (phase != Phase::Existing).then(|| installation.map_or(settings.method, |it| it.method)),
            phase,
            status,
            details: stall.map(|stall| stall.details).unwrap_or_default(),
            version: installation.and_then(|it| it.version.clone()).or(self.version),
            endpoint: Some(format!("api.{}:{API_PORT}", settings.domain)),
            made: installation.filter(|it| it.is_past_bootstrap()).map(|it| it.began),
            ..self
        }
    }
}
