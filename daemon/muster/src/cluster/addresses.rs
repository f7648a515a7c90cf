//! A machine's addresses as a node.

use std::{net::Ipv4Addr, sync::Arc};

use muster_core::{
    cluster::Role,
    lifecycle::{Seat, SshTarget, Standing},
    name::ClusterName,
};

use super::error::JoinError;
use crate::{
    app::App,
    config::{Cluster, Machine},
};

/// Only those on the cluster's network, where it names one. `login` is where muster finds the machine.
pub(super) fn in_cluster(app: &App, machine: &Machine, cluster: &Cluster, login: &SshTarget) -> Vec<Ipv4Addr> {
    let known = all_of(app, machine).into_iter();
    let Some(network) = &cluster.network else { return [login.address].into_iter().chain(known).collect() };
    let configured = app.config().networks.get(network).and_then(|network| network.subnet);
    let subnet = app.layout.borrow().subnets.get(network).copied().or(configured);
    let is_on_it = |address: &Ipv4Addr| {
        subnet.is_some_and(|subnet| subnet.contains(address))
            || machine.nics.iter().any(|nic| nic.ip == Some(*address) && nic.network.as_ref() == Some(network))
    };
    known.chain([login.address]).filter(is_on_it).collect()
}

/// `held` are those that the machine says it has. It may be unable to say.
pub(super) fn for_kubelet(
    app: &App,
    machine: &Machine,
    cluster: &Cluster,
    login: &SshTarget,
    held: &[Ipv4Addr],
) -> Result<Ipv4Addr, JoinError> {
    let Some(network) = &cluster.network else { return Ok(login.address) };
    let candidates = in_cluster(app, machine, cluster, login);
    let first = *candidates.first().ok_or_else(|| JoinError::NoNodeAddress(network.clone()))?;
    let chosen = candidates.into_iter().find(|address| held.is_empty() || held.contains(address));
    chosen.ok_or_else(|| JoinError::AddressNotUp { network: network.clone(), address: first })
}

/// The control planes that the cluster can count on, each with where muster logs in.
pub(super) fn control_planes(app: &App, cluster: &ClusterName) -> Vec<(Arc<Machine>, SshTarget)> {
    let counts =
        |seat: &Seat| (&seat.cluster, seat.role, seat.standing) == (cluster, Role::ControlPlane, Standing::Member);
    let located = |machine: &Arc<Machine>| {
        let record = app.tracker.record(&machine.name);
        let install = record.install.as_ref().filter(|_| record.seat.as_ref().is_some_and(counts))?;
        Some((machine.clone(), app.present_address(machine, &install.ssh)))
    };
    app.config().machines.values().filter_map(located).collect()
}

/// On any network.
pub(super) fn all_of(app: &App, machine: &Machine) -> Vec<Ipv4Addr> {
    app.addresses(machine).into_iter().chain(machine.static_addresses()).collect()
}
