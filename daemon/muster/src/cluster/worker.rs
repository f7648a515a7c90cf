//! One try at making a machine a Ready worker. It starts from whatever an earlier try achieved.

use std::{net::Ipv4Addr, time::Duration};

use muster_core::{
    lifecycle::{Outcome, SshTarget},
    text::log_tail,
};

use super::{
    JoinError,
    control_plane::{BootstrapToken, ControlPlane},
    join_config::{self, Release},
};
use crate::{
    app::App,
    config::{Cluster, Machine},
    ssh::{Login, Session},
    store::leases,
    tracker::declared,
};

const SURVEY: &str = include_str!("../../../../templates/kubeadm-survey.sh");
const JOIN: &str = include_str!("../../../../templates/kubeadm-join.sh");
const READY_POLL: Duration = Duration::from_secs(2);
/// After this many, the try ends, so that the reason for the wait is recorded.
const READY_POLLS: u32 = 20;

pub async fn join(app: &App, machine: &Machine, system: &SshTarget) -> Outcome {
    try_join(app, machine, system).await.map_or_else(Outcome::from, |()| Outcome::Joined)
}

async fn try_join(app: &App, machine: &Machine, system: &SshTarget) -> Result<(), JoinError> {
    let cluster = &machine.membership.as_ref().ok_or(JoinError::NoCluster)?.cluster;
    let control_plane = ControlPlane::connect(&cluster.kubeconfig).await?;
    let system = &app.present_address(machine, system);
    let session = Session::open_as(system, Login::to_system(machine), &app.ssh_key).await?;
    let survey = session.run(SURVEY, &[]).await?;
    if survey.value("joined").is_none() {
        let kubeadm = survey.value("kubeadm").and_then(Release::parse).ok_or(JoinError::NoKubeadm)?;
        if let Some(wanted) = cluster.version.as_ref().filter(|wanted| Release::parse(wanted) != Some(kubeadm)) {
            return Err(JoinError::WrongVersion { found: kubeadm.to_string(), wanted: wanted.clone() });
        }
        let address = node_address(app, machine, cluster, system).await?;
        run_kubeadm(&session, &control_plane, machine, kubeadm, address).await?;
    }
    drop(session);

    // `kubeadm join` returns before the Node exists.
    let boot_id = survey.value("boot-id").unwrap_or_default();
    for _ in 1..READY_POLLS {
        match control_plane.require_ready(&machine.name, boot_id).await {
            Err(JoinError::NotReady(_)) => tokio::time::sleep(READY_POLL).await,
            result => return result,
        }
    }
    control_plane.require_ready(&machine.name, boot_id).await
}

async fn run_kubeadm(
    session: &Session,
    control_plane: &ControlPlane,
    machine: &Machine,
    kubeadm: Release,
    address: Ipv4Addr,
) -> Result<(), JoinError> {
    let discovery = control_plane.discovery().await?;
    let token = BootstrapToken::generate();
    control_plane.admit(&token, &machine.name, declared(machine).timeouts.join).await?;
    let settings = join_config::document(kubeadm, &machine.name, address, &discovery, &token);
    // If the connection drops, kubeadm goes on and still needs its token.
    let finished = session.run(JOIN, settings.expose().as_bytes()).await?;
    control_plane.revoke(&token).await;
    match finished.status {
        0 => Ok(()),
        status => Err(JoinError::Kubeadm { status, log: log_tail(&token.redact(&finished.output)) }),
    }
}

/// The address on the cluster's network where it names one, else the one that muster logs in to.
async fn node_address(
    app: &App,
    machine: &Machine,
    cluster: &Cluster,
    system: &SshTarget,
) -> Result<Ipv4Addr, JoinError> {
    let Some(network) = &cluster.network else { return Ok(system.address) };
    let subnet = app.config().networks.get(network).and_then(|network| network.subnet);
    let leases = app.store.run(|db| leases::list(db, jiff::Timestamp::now())).await.unwrap_or_default();
    let on_network = machine.nics.iter().find_map(|nic| {
        let reserved = nic
            .ip
            .filter(|ip| nic.network.as_ref() == Some(network) || subnet.is_some_and(|subnet| subnet.contains(ip)));
        reserved.or_else(|| {
            leases.iter().find(|lease| lease.mac == Some(nic.mac) && lease.network == *network).map(|lease| lease.ip)
        })
    });
    let only_choice = (machine.nics.len() == 1 && app.config().networks.len() == 1).then_some(system.address);
    on_network.or(only_choice).ok_or_else(|| JoinError::NoNodeAddress(network.clone()))
}
