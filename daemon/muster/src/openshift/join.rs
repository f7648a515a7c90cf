//! One look at whether a machine has become a Ready node. Its kubelet joins by itself, once its requests are approved.

use k8s_openapi::api::core::v1::Node;
use muster_core::lifecycle::{Input, Outcome, SeatInput, SshTarget, Standing};

use crate::{
    app::App,
    cluster::{self, ControlPlane, JoinError},
    config::Machine,
};

pub async fn join(app: &App, machine: &Machine, system: &SshTarget) -> Outcome {
    match try_join(app, machine, system).await {
        Ok(()) => Outcome::Joined,
        // While a cluster comes up, its API servers change, and refuse for a moment whom they will let in.
        Err(error @ (JoinError::Unborn | JoinError::Forbidden { .. })) => Outcome::Trouble(crate::error::chain(&error)),
        Err(error) => error.into(),
    }
}

async fn try_join(app: &App, machine: &Machine, system: &SshTarget) -> Result<(), JoinError> {
    let (membership, record) =
        (machine.membership.as_ref().ok_or(JoinError::NoCluster)?, app.tracker.record(&machine.name));
    let seat =
        record.seat.as_ref().filter(|seat| seat.cluster == membership.cluster.name && seat.role == membership.role);
    let seat = seat.ok_or(JoinError::Moved)?;
    let control_plane = ControlPlane::connect(app, &membership.cluster).await?;
    let unregistered =
        "its kubelet has not registered; the journal says if a certificate request of its is left pending";
    let node = control_plane.node(&machine.name).await?.ok_or_else(|| JoinError::NotReady(unregistered.to_owned()))?;
    let own =
        [system.address].into_iter().chain(app.all_addresses(machine)).map(|it| it.to_string()).collect::<Vec<_>>();
    if internal_addresses(&node).next().is_some() && !internal_addresses(&node).any(|address| own.contains(address)) {
        let name = &machine.name;
        return Err(JoinError::NotReady(format!(
            "the Node {name} is another computer; if that is gone, run `oc delete node {name}`"
        )));
    }
    if seat.standing != Standing::Member {
        app.tracker.apply(machine, Input::Seat(SeatInput::Admitted(seat.id))).await?;
    }
    control_plane.mark(&node, membership).await?;
    control_plane.undo_cordon(&node).await?;
    cluster::readiness(&node).map_err(|why| JoinError::NotReady(format!("its Node is not Ready: {why}")))
}

fn internal_addresses(node: &Node) -> impl Iterator<Item = &String> {
    let all = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    all.filter(|it| it.type_ == "InternalIP").map(|it| &it.address)
}
