//! A machine as operators see it. It never holds a token.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use muster_core::schema::Time;
use muster_core::{
    cluster::Role,
    discovery::Discovered,
    facts::{Disk, Facts, InstallId},
    lifecycle::{Failure, Lapse, Netboot, Sighting, State},
    mac::MacAddr,
    name::{ClusterName, MachineName, ProfileName, StepName},
    power::Condition,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PowerView;
use crate::{app::App, config::Machine, tracker::declared};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MachineView {
    pub name: MachineName,
    pub state: State,
    #[schemars(with = "Option<Time>")]
    pub since: Option<Timestamp>,
    /// Why it is in that state, or what is awaited.
    pub status: String,
    #[schemars(with = "Option<Time>")]
    pub deadline: Option<Timestamp>,
    pub mac: Vec<MacAddr>,
    /// Reserved or leased.
    pub ip: Option<Ipv4Addr>,
    pub profile: Option<ProfileName>,
    pub cluster: Option<ClusterName>,
    #[serde(default)]
    pub role: Option<Role>,
    /// It is being taken out of a cluster, and nothing is written before that.
    #[serde(default)]
    pub leaving: bool,
    /// What its next netboot gets: `address`, `installer`, `disk` or `rescue`.
    pub netboot: String,
    pub rescue: Option<RescueView>,
    pub order: Option<OrderView>,
    pub lapsed_order: Option<Lapse>,
    pub install: Option<InstallView>,
    /// The post-install steps that it has yet to finish, in order.
    #[serde(default)]
    pub steps_left: Vec<StepName>,
    pub failure: Option<Failure>,
    pub last_seen: Option<Sighting>,
    pub facts: Option<Facts>,
    /// `None` without a `bmc`.
    #[serde(default)]
    pub power: Option<PowerView>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// It has a `vm` table.
    #[serde(default)]
    pub is_vm: bool,
    /// It refuses every order to install.
    #[serde(default)]
    pub protected: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RescueView {
    Requested,
    Starting,
    Ready,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OrderView {
    pub wipe: bool,
    pub hold: bool,
    #[schemars(with = "Time")]
    pub given: Timestamp,
    #[schemars(with = "Time")]
    pub expires: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct InstallView {
    pub id: Option<InstallId>,
    pub disk: Option<Disk>,
    #[schemars(with = "Time")]
    pub began: Timestamp,
    pub completed: bool,
}

impl MachineView {
    /// Its status, but while it boots or writes without trouble, what it last did says more than what is awaited.
    pub fn activity(&self) -> String {
        let is_under_way =
            matches!(self.state, State::Booting | State::Installing) && self.status.starts_with("waiting for");
        match self.last_seen.as_ref().filter(|_| is_under_way && !self.status.contains("; last try")) {
            Some(Sighting { what, .. }) => {
                let event = what.strip_prefix("the event `").and_then(|event| event.strip_suffix('`'));
                event
                    .map_or_else(|| format!("last seen: {what}"), |it| it.trim_start_matches("installing: ").to_owned())
            }
            None => self.status.clone(),
        }
    }

    pub(super) fn of_discovered(app: &App, machine: &Discovered) -> Self {
        let (config, mac) = (app.config(), machine.macs());
        let status = match mac.iter().find_map(|mac| config.machines_by_mac.get(mac)) {
            Some(owner) => {
                format!("it has a card of {}; if it is that, add {} to its `nics`", owner.name, machine.card)
            }
            None => machine.status(app.tracker.clock()),
        };
        let discovers = app.network_of(machine.address).is_some_and(|network| network.discovery);
        Self {
            name: machine.name(),
            state: State::Discovered,
            since: Some(machine.since),
            status,
            deadline: None,
            mac,
            ip: Some(machine.address),
            profile: None,
            cluster: None,
            role: None,
            leaving: false,
            netboot: if discovers { "rescue" } else { "address" }.to_owned(),
            rescue: None,
            order: None,
            lapsed_order: None,
            install: None,
            steps_left: Vec::new(),
            failure: None,
            last_seen: Some(Sighting { at: machine.last_heard(), what: "an event of its ramdisk".to_owned() }),
            facts: machine.facts.clone(),
            power: None,
            conditions: Vec::new(),
            is_vm: false,
            protected: false,
        }
    }

    pub(super) fn of(app: &App, machine: &Machine) -> Self {
        let ip = app.addresses(machine).first().copied();
        let (record, declared, clock) = (app.tracker.record(&machine.name), declared(machine), app.tracker.clock());
        let mut steps_left: Vec<_> = record.steps_left(&declared).iter().map(|step| step.name.clone()).collect();
        if let Some(current) = &record.steps.current {
            steps_left.retain(|step| *step != current.step);
            steps_left.insert(0, current.step.clone());
        }
        let (power, conditions) = PowerView::of(app, machine).unzip();
        let netboot = match record.netboot(&declared, clock.now) {
            Netboot::Rescue => "rescue",
            _ if machine.profile.is_none() => "address",
            Netboot::Runtime => "installer",
            Netboot::Disk => "disk",
        };
        Self {
            name: machine.name.clone(),
            state: record.state,
            since: record.since,
            status: record.status(&declared),
            deadline: record.deadline(&declared, clock),
            mac: machine.nics.iter().map(|nic| nic.mac).collect(),
            ip,
            profile: machine.profile.as_ref().and_then(|profile| profile.name.clone()),
            cluster: machine.membership.as_ref().map(|membership| membership.cluster.name.clone()),
            role: machine.membership.as_ref().map(|membership| membership.role),
            leaving: record.must_leave_first(),
            netboot: netboot.to_owned(),
            rescue: match record.in_rescue() {
                _ if record.rescue_request.is_some() => Some(RescueView::Requested),
                boot => boot.map(|boot| if boot.ssh.is_some() { RescueView::Ready } else { RescueView::Starting }),
            },
            order: record.order.as_ref().map(|order| OrderView {
                wipe: order.wipe,
                hold: record.held,
                given: order.given,
                expires: order.expires,
            }),
            lapsed_order: record.lapse.clone(),
            install: record.install.as_ref().map(|install| InstallView {
                id: install.id,
                disk: install.disk.clone(),
                began: install.began,
                completed: install.completed,
            }),
            steps_left,
            failure: record.failure.clone(),
            last_seen: record.last_seen.clone(),
            facts: record.facts.clone(),
            power,
            conditions: conditions.unwrap_or_default(),
            is_vm: machine.vm.is_some(),
            protected: machine.is_protected,
        }
    }
}
