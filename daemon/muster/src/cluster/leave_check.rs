//! Whether a cluster can spare a machine, asked before the order that would take it away. It changes nothing.

use muster_core::{
    cluster::{LostQuorum, Role},
    lifecycle::{Seat, Standing},
    name::{ClusterName, MachineName},
};

use super::{
    addresses,
    control_plane::ControlPlane,
    departure::living,
    error::JoinError,
    sponsor::{Life, Sponsor},
};
use crate::{
    app::App,
    config::{Cluster, Machine},
    error::chain,
};

#[derive(Debug, thiserror::Error)]
pub enum CannotLeave {
    #[error(
        "cluster {cluster} cannot spare {name}: {why}; {mend}, or start afresh with `muster cluster rebuild {cluster} --wipe`"
    )]
    Needed { name: MachineName, cluster: ClusterName, why: String, mend: &'static str },
    #[error("{name} cannot be drained: {why}; to reinstall it all the same, add `--force`")]
    Undrainable { name: MachineName, why: String },
    #[error("control planes leave one at a time, and {0} is leaving; `muster machine show {0}` says how far it is")]
    AnotherLeaves(MachineName),
    #[error(
        "{0} runs the API server of a cluster whose etcd muster cannot ask, so its quorum may depend on it; take that \
         cluster up with `muster resume --from join` on its control planes or, if it may be lost, add `--force`"
    )]
    UnknownCluster(MachineName),
}

/// The cluster that a machine is to be taken out of.
pub struct Leaving {
    pub cluster: ClusterName,
    /// etcd has it as a member, and its record does not say so.
    pub is_unrecorded: bool,
}

/// Whether its departure may touch etcd. Such orders must be checked and given one at a time.
pub fn may_be_control_plane(app: &App, machine: &Machine) -> bool {
    let seated = app.tracker.record(&machine.name).seat.as_ref().map(|seat| seat.role);
    [seated, machine.membership.as_ref().map(|it| it.role)].contains(&Some(Role::ControlPlane))
}

/// `force` skips the drain, and the doubt about a cluster that muster does not know.
pub async fn check_may_leave(
    app: &App,
    machine: &Machine,
    life: Life,
    force: bool,
) -> Result<Option<Leaving>, CannotLeave> {
    let (name, record) = (machine.name.clone(), app.tracker.record(&machine.name));
    let seat = match &record.seat {
        Some(seat) if seat.is_held() || seat.standing == Standing::Draining => Some(seat),
        Some(seat) => {
            return Ok(seat.is_leaving().then(|| Leaving { cluster: seat.cluster.clone(), is_unrecorded: false }));
        }
        None => None,
    };
    let declared = machine.membership.as_ref().map(|it| (&it.cluster.name, it.role));
    let Some((cluster, role)) = seat.map(|seat| (&seat.cluster, seat.role)).or(declared) else { return Ok(None) };
    let require_no_api = async || match !force && life == Life::MayBeUp && addresses::serves_api(app, machine).await {
        true => Err(CannotLeave::UnknownCluster(name.clone())),
        false => Ok(()),
    };
    let Some(cluster) = living(app, cluster) else {
        return if role == Role::ControlPlane { require_no_api().await.map(|()| None) } else { Ok(None) };
    };
    let is_member = match (role, seat) {
        (Role::Worker, None) => return Ok(None),
        // It may have been refused for being a control plane.
        (Role::Worker, Some(seat)) if !seat.was_admitted => require_no_api().await.map(|()| false)?,
        (Role::Worker, Some(_)) => true,
        (Role::ControlPlane, _) => match check_quorum(app, machine, &cluster, life, seat).await? {
            true => seat.is_none_or(|seat| seat.was_admitted),
            false => require_no_api().await.map(|()| seat.is_some_and(|seat| seat.was_admitted))?,
        },
    };
    if is_member && !force && life == Life::MayBeUp {
        let reached = async { ControlPlane::connect(app, &cluster).await?.node(&name).await };
        reached.await.map_err(|error| CannotLeave::Undrainable { name: name.clone(), why: chain(&error) })?;
    }
    Ok((seat.is_some() || is_member).then(|| Leaving { cluster: cluster.name.clone(), is_unrecorded: seat.is_none() }))
}

/// Tells whether etcd has it as a member.
async fn check_quorum(
    app: &App,
    machine: &Machine,
    cluster: &Cluster,
    life: Life,
    seat: Option<&Seat>,
) -> Result<bool, CannotLeave> {
    let spared = async { Sponsor::find(app, cluster, machine).await?.spare(app, machine, life).await };
    let is_member = match spared.await {
        Ok((_, member)) => member.is_some(),
        // A new control plane is not held up by the others' trouble.
        Err(error) if seat.is_none() && !matches!(error, JoinError::Quorum(_)) => false,
        Err(error) => {
            let mend = match error {
                JoinError::NoOtherControlPlane | JoinError::Quorum(LostQuorum::Only) => "add a control plane first",
                _ => "bring the other control planes back first",
            };
            let (name, cluster) = (machine.name.clone(), cluster.name.clone());
            return Err(CannotLeave::Needed { name, cluster, why: chain(&error), mend });
        }
    };
    let is_leaving = |other: &&MachineName| {
        let is_it = |seat: &Seat| seat.cluster == cluster.name && seat.role == Role::ControlPlane && seat.is_leaving();
        **other != machine.name && app.tracker.record(other).seat.as_ref().is_some_and(is_it)
    };
    // A dead one may be just what keeps the other from leaving.
    match app.config().machines.keys().find(is_leaving).filter(|_| is_member && life != Life::Dead) {
        Some(other) => Err(CannotLeave::AnotherLeaves(other.clone())),
        None => Ok(is_member),
    }
}
