//! One try at making a machine a Ready node. It starts from whatever an earlier try achieved.

use std::{convert::Infallible, time::Duration};

use muster_core::{
    cluster::Role,
    lifecycle::{Input, Outcome, SeatInput, SshTarget, Standing},
    secret::Secret,
};

use super::{
    control_plane::ControlPlane, error::JoinError, founding, keeper, kubeadm_config, node::readiness, sponsor::Sponsor,
    survey::Newcomer, token::BootstrapToken,
};
use crate::{
    app::App,
    config::{Machine, Membership},
    random,
    tracker::declared,
};

/// A kubelet that has its own credentials no longer needs the token.
const STOP_JOIN: &str = r#"[ -e /etc/kubernetes/kubelet.conf ] || kill "$(cat /run/muster-join.d/pid)""#;
const TOKEN_POLL: Duration = Duration::from_secs(3);
const READY_POLL: Duration = Duration::from_secs(2);
/// After this many the try ends, so that the reason for the wait is recorded. It ends at once if another stands there.
const READY_POLLS: u32 = 20;

pub async fn join(app: &App, machine: &Machine, system: &SshTarget) -> Outcome {
    try_join(app, machine, system).await.map_or_else(Outcome::from, |()| Outcome::Joined)
}

async fn try_join(app: &App, machine: &Machine, system: &SshTarget) -> Result<(), JoinError> {
    let membership = machine.membership.as_ref().ok_or(JoinError::NoCluster)?;
    let (cluster, record) = (&membership.cluster, app.tracker.record(&machine.name));
    let seat = record.seat.as_ref().filter(|seat| seat.cluster == cluster.name && seat.role == membership.role);
    let seat = seat.ok_or(JoinError::Moved)?;
    let survey = || Newcomer::survey(app, machine, membership, seat, system);
    let (control_plane, boot_id) = if seat.standing == Standing::Founding {
        let node = survey().await?;
        founding::found(&node).await?;
        (ControlPlane::connect(app, cluster).await?, node.boot_id().to_owned())
    } else {
        let (control_plane, node) = (ControlPlane::connect(app, cluster).await?, survey().await?);
        enter(&node, &control_plane).await?;
        app.tracker.apply(machine, Input::Seat(SeatInput::Admitted(seat.id))).await?;
        (control_plane, node.boot_id().to_owned())
    };

    // kubeadm returns before the Node exists.
    let recorded = app.tracker.record(&machine.name).trouble.clone();
    let is_outdated = |why: &str| recorded.as_ref().is_some_and(|recorded| recorded != why);
    let settle = || settle(app, machine, membership, &control_plane, &boot_id);
    for _ in 1..READY_POLLS {
        match settle().await {
            Err(JoinError::NotReady(why)) if !is_outdated(&why) => tokio::time::sleep(READY_POLL).await,
            result => return result,
        }
    }
    settle().await
}

async fn enter(node: &Newcomer<'_>, control_plane: &ControlPlane) -> Result<(), JoinError> {
    let (app, name, cluster) = (node.app, &node.machine.name, node.cluster());
    if node.is_in()? {
        return match node.seat.standing {
            _ if cluster.is_own() && !node.trusts_one_of(&control_plane.authorities) => {
                Err(JoinError::OtherCluster(name.clone()))
            }
            Standing::Joining if node.has_run_for_this_seat() => node.conclude(0).await,
            _ => control_plane.require_own_name(name, node.boot_id()).await,
        };
    }
    node.require_kubeadm()?;
    let discovery = control_plane.discovery(cluster).await?;
    let fitness = node.fitness(control_plane.now().await?)?;
    let certificate_key = Secret::new(hex::encode(random::bytes::<32>()));
    if node.seat.role == Role::ControlPlane {
        if cluster.shared_endpoint().as_ref() != Some(&discovery.published) {
            return Err(JoinError::OtherEndpoint { cluster: cluster.name.clone(), made_with: discovery.published });
        }
        let sponsor = Sponsor::find(app, cluster, node.machine).await?;
        sponsor.make_room(app, node.machine).await?;
        sponsor
            .upload_certificates(&kubeadm_config::for_upload(cluster, &fitness, sponsor.address, &certificate_key))
            .await?;
    }

    let token = BootstrapToken::generate();
    control_plane.admit(&token, name, declared(node.machine).timeouts.join).await?;
    let settings = kubeadm_config::for_join(node, &fitness, &discovery, &token, &certificate_key);
    let status = tokio::select! {
        // If the connection drops, kubeadm goes on and still needs its token.
        status = node.run_kubeadm(&fitness, &settings) => status?,
        never = stop_without_token(node, control_plane, &token) => match never {},
    };
    let is_for_lack_of_token = status != 0 && control_plane.has_lost(&token).await;
    control_plane.revoke(&token).await;
    if node.seat.role == Role::ControlPlane {
        control_plane.forget_uploaded_certificates().await;
    }
    node.conclude(status).await.map_err(|error| if is_for_lack_of_token { JoinError::TokenLost } else { error })
}

/// kubeadm would wait five minutes for such a token to come back.
async fn stop_without_token(node: &Newcomer<'_>, control_plane: &ControlPlane, token: &BootstrapToken) -> Infallible {
    loop {
        tokio::time::sleep(TOKEN_POLL).await;
        if control_plane.has_lost(token).await {
            let _ = node.session.run(STOP_JOIN, &[]).await;
        }
    }
}

/// The labels come first, since a network plugin may choose its nodes by them.
async fn settle(
    app: &App,
    machine: &Machine,
    membership: &Membership,
    control_plane: &ControlPlane,
    boot_id: &str,
) -> Result<(), JoinError> {
    let node = control_plane.registered(&machine.name, boot_id).await?;
    control_plane.mark(&node, membership).await?;
    control_plane.undo_cordon(&node).await?;
    readiness(&node).map_err(|why| {
        let upkeep =
            keeper::upkeep(app, &membership.cluster.name).trouble.map(|it| format!("{it}; ")).unwrap_or_default();
        JoinError::NotReady(format!("{upkeep}its Node is not Ready: {why}"))
    })
}
