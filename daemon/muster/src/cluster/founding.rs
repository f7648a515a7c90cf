//! The first control plane: `kubeadm init`, and the kubeconfig that muster keeps of it.

use jiff::Timestamp;
use muster_core::{
    cluster::{Founded, HostPort},
    lifecycle::{Input, SeatInput},
};
use tracing::info;

use super::{
    control_host::read_admin_conf, discovery::endpoint_of, error::JoinError, kubeadm_config, survey::Newcomer,
};
use crate::{
    app::App,
    config::{Balancer, Cluster},
    ssh::Login,
    tracker::Batch,
};

/// A machine that already runs a cluster of muster's making brings that one back.
pub(super) async fn found(node: &Newcomer<'_>) -> Result<(), JoinError> {
    let (name, cluster) = (&node.machine.name, &node.cluster().name);
    let is_old = node.is_in()? && !node.has_run_for_this_seat();
    if !node.is_in()? {
        let fitness = node.fitness(Timestamp::now())?;
        node.conclude(node.run_kubeadm(&fitness, &kubeadm_config::for_init(node, &fitness)).await?).await?;
    } else if node.ran_for().is_none() {
        return Err(JoinError::ForeignCluster(name.clone()));
    } else if !is_old {
        node.conclude(0).await?;
    }
    let host = HostPort::new(node.login.address, node.login.port);
    let (_, kubeconfig) = read_admin_conf(&node.session, &host, Login::OURS.user).await?;
    let (balancing, pod_subnet) = (node.cluster().balancing, node.cluster().blueprint.pod_subnet);
    let api_vip = balancing.api_vip.filter(|_| balancing.by == Balancer::Muster);
    let founded =
        Founded { at: Timestamp::now(), by: name.clone(), kubeconfig, pod_subnet, api_vip, applied: Vec::new() };
    // Together, so that a rebuild that has come between is not handed the old cluster's keys.
    let batch = Batch::editing(cluster, |record| record.founded = Some(founded));
    node.app.tracker.apply_together(batch.with(node.machine, Input::Seat(SeatInput::Admitted(node.seat.id)))).await?;
    let how = if is_old { "is taken up again as it runs" } else { "is made" };
    info!(machine = %name, %cluster, stage = "founded", "cluster {cluster} {how}; `muster cluster kubeconfig {cluster}` prints its kubeconfig");
    Ok(())
}

/// What is declared now, and cannot hold before the cluster is made anew.
pub fn awaits_rebuild(app: &App, cluster: &Cluster) -> Option<String> {
    let (name, record) = (&cluster.name, app.tracker.cluster(&cluster.name));
    let founded = record.founded.as_ref().filter(|_| cluster.is_own())?;
    let (made_with, declared) = (endpoint_of(&founded.kubeconfig)?, cluster.shared_endpoint());
    let kept = match declared.map_or(founded.api_vip.is_some(), |declared| declared != made_with) {
        true => format!("the endpoint {made_with}"),
        false if founded.pod_subnet != cluster.blueprint.pod_subnet => {
            format!("the `pod_subnet` {}", founded.pod_subnet)
        }
        false => return None,
    };
    Some(format!("cluster {name} was made with {kept}, and keeps that until `muster cluster rebuild {name} --wipe`"))
}
