//! Making and removing a machine's VM, and keeping its record and its cluster in step with that.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
};
use futures_util::future::OptionFuture;
use muster_core::{
    lifecycle::{Input, Note},
    name::{ClusterName, MachineName},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, Done, machines::declared_machine, orders::seating};
use crate::{
    app::App,
    cluster::{self, CannotLeave, Leaving, Life},
    config::Machine,
    power::{Fault, VmSession, detached},
    tracker::{ApplyError, declared},
};

#[derive(Debug, thiserror::Error)]
pub(super) enum VmError {
    #[error("it is protected; to destroy it, remove `protected` first")]
    Protected,
    #[error(
        "it is installed, but its hypervisor has no such VM; if its `bmc` is right and the VM is gone, \
         run `muster vm destroy {0}` first, which forgets the install"
    )]
    Installed(MachineName),
    #[error(
        "it and {other} are control planes of cluster {cluster}, which lose their VMs one at a time; \
         to give up the cluster, run `muster cluster destroy {cluster}` first"
    )]
    SeveralControlPlanes { other: MachineName, cluster: ClusterName },
    #[error(
        "cluster {cluster} needs it: without its VM, {why}; to give up the cluster, run `muster cluster destroy {cluster}` first"
    )]
    Needed { cluster: ClusterName, why: String },
    #[error("its Node would be left behind: {0}; with `--force`, muster removes that once the cluster answers")]
    NodeWouldStay(String),
    #[error(transparent)]
    CannotLeave(CannotLeave),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Apply(#[from] ApplyError),
}

impl From<CannotLeave> for VmError {
    fn from(refusal: CannotLeave) -> Self {
        match refusal {
            CannotLeave::Needed { cluster, why, .. } => Self::Needed { cluster, why },
            CannotLeave::Undrainable { why, .. } => Self::NodeWouldStay(why),
            other => Self::CannotLeave(other),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Destruction {
    /// The answer's notes are what would be removed.
    pub dry_run: bool,
    pub force: bool,
    /// All that the same command destroys.
    pub together: Vec<MachineName>,
}

pub(super) async fn create(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Done>, ApiError> {
    let machine = declared_machine(&app, name).await?;
    let creating = detached(async move {
        let mut session = VmSession::begin(&app, &machine).await?;
        let notes = make(&app, &machine, &mut session).await;
        session.end().await;
        Ok::<_, VmError>(Done::new(&app, &machine, notes?))
    });
    Ok(Json(creating.await?))
}

async fn make(app: &App, machine: &Machine, session: &mut VmSession) -> Result<Vec<String>, VmError> {
    let (name, has_a_system) = (&machine.name, app.tracker.record(&machine.name).has_a_system());
    // A blank VM would be told to boot its disk. And the real one may be running elsewhere, with the same MACs.
    if has_a_system && !session.exists().await? {
        return Err(VmError::Installed(name.clone()));
    }
    let change = session.create().await?;
    let first = match (change.is_made, has_a_system) {
        (true, false) => "made its VM, blank and set to netboot".to_owned(),
        (true, true) => format!("completed its VM; if its disk is new, run `muster install {name} --wipe`"),
        (false, _) => "its VM exists, and is left as it is".to_owned(),
    };
    Ok([first].into_iter().chain(change.notes).collect())
}

pub(super) async fn destroy(
    State(app): State<App>,
    Path(name): Path<String>,
    wanted: Result<Json<Destruction>, JsonRejection>,
) -> Result<Json<Done>, ApiError> {
    let (machine, wanted) = (declared_machine(&app, name).await?, wanted?.0);
    let destroying = detached(async move {
        if declared(&machine).protected {
            return Err(VmError::Protected);
        }
        let mut session = VmSession::begin(&app, &machine).await?;
        let notes = remove(&app, &machine, &mut session, &wanted).await;
        session.end().await;
        Ok(Done { is_to_leave: !wanted.dry_run && !wanted.force, ..Done::new(&app, &machine, notes?) })
    });
    Ok(Json(destroying.await?))
}

async fn remove(
    app: &App,
    machine: &Arc<Machine>,
    session: &mut VmSession,
    wanted: &Destruction,
) -> Result<Vec<String>, VmError> {
    let mut parts = session.parts().await?;
    let takes_turn = cluster::may_be_control_plane(app, machine);
    let _turn = OptionFuture::from(takes_turn.then(|| app.clusters.ordering.lock())).await;
    let leaving = check_may_vanish(app, machine, wanted).await?;
    if wanted.dry_run {
        parts.extend(leaving.map(|leaving| format!("its place in cluster {}, without a drain", leaving.cluster)));
        parts
            .extend(app.tracker.record(&machine.name).install.as_ref().map(|_| "the record of its install".to_owned()));
        return Ok(parts);
    }
    // The record follows the VM: if this is cut off between the two, the next run finds no VM and still gets here.
    let change = session.destroy().await?;
    let applied =
        app.tracker.apply_together(seating(machine, leaving.as_ref()).with(machine, Input::Destroyed)).await?;
    let first = if change.is_made { "removed its VM" } else { "it has no VM" }.to_owned();
    let recorded = applied.iter().flat_map(|applied| &applied.notes).map(Note::to_string);
    Ok([first].into_iter().chain(change.notes).chain(recorded).collect())
}

async fn check_may_vanish(app: &App, machine: &Machine, wanted: &Destruction) -> Result<Option<Leaving>, VmError> {
    // Its etcd member is removed after its VM, so the others must have a quorum with it dead.
    let Some(leaving) = cluster::check_may_leave(app, machine, Life::Dead, wanted.force).await? else {
        // It may run the API server of a cluster that muster has forgotten.
        return Ok(cluster::check_may_leave(app, machine, Life::MayBeUp, wanted.force).await?);
    };
    let is_fellow = |other: &Machine| {
        let seat = app.tracker.record(&other.name).seat.clone();
        cluster::may_be_control_plane(app, other)
            && seat.is_some_and(|it| it.is_held() && it.cluster == leaving.cluster)
    };
    let others = wanted.together.iter().filter(|other| **other != machine.name);
    let fellow = others.filter_map(|other| app.machine(other.as_str())).find(|other| is_fellow(other));
    if let Some(other) = fellow.filter(|_| cluster::may_be_control_plane(app, machine)) {
        return Err(VmError::SeveralControlPlanes { other: other.name.clone(), cluster: leaving.cluster });
    }
    // Its Node can be removed, and no other control plane is counting on it in order to leave.
    cluster::check_may_leave(app, machine, Life::MayBeUp, wanted.force).await?;
    Ok(Some(leaving))
}
