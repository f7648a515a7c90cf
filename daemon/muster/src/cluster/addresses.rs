//! A machine's addresses as a node.

use std::{net::Ipv4Addr, sync::Arc};

use futures_util::future::join_all;
use muster_core::{
    cluster::{HostPort, Role},
    lifecycle::{Seat, SshTarget, Standing},
    name::ClusterName,
};

use super::{error::JoinError, route::Route};
use crate::{
    app::App,
    config::{API_PORT, Cluster, Machine},
};

/// Only those on the cluster's network, where it names one. `login` is where muster finds the machine.
pub fn in_cluster(app: &App, machine: &Machine, cluster: &Cluster, login: &SshTarget) -> Vec<Ipv4Addr> {
    let known = app.all_addresses(machine).into_iter();
    let Some(network) = &cluster.network else { return [login.address].into_iter().chain(known).collect() };
    let subnet = app.layout.borrow().subnet_of(&app.config(), network);
    known.chain([login.address]).filter(|address| machine.has_on(network, subnet, *address)).collect()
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

/// Where a cluster that muster makes may answer.
pub(super) fn api_servers(app: &App, cluster: &Cluster) -> Vec<Ipv4Addr> {
    if cluster.openshift.is_none() {
        return control_planes(app, &cluster.name).into_iter().map(|(_, login)| login.address).collect();
    }
    let config = app.config();
    let declared = config.members(&cluster.name).filter(|(_, role)| *role == Role::ControlPlane);
    declared.flat_map(|(machine, _)| app.all_addresses(machine)).chain(cluster.balancing.api_vip).collect()
}

pub async fn serves_api(app: &App, machine: &Machine) -> bool {
    let servers = app.all_addresses(machine).into_iter().map(|address| HostPort::new(address, API_PORT));
    join_all(servers.map(Route::is_served)).await.contains(&true)
}
