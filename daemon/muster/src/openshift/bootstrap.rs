//! From the first machine's boot until the control planes run the cluster by themselves.

use std::{sync::Arc, time::Duration};

use muster_core::{
    cluster::{Installation, Method, Stage},
    lifecycle::{Action, BerthInput, Input, Part, PowerInput, State, Switcher},
    text::version_numbers,
};
use tokio::time::timeout;
use tracing::{info, warn};

use super::{
    Error, Progress, Site, day_two,
    objects::{self, ANYWHERE, CONFIG_MAP, Kind, NODE, Objects, kind},
};
use crate::{
    app::App,
    config::Machine,
    error::chain,
    power::{self, Command},
    tracker::{Batch, declared},
};

pub const ETCD: Kind = kind("operator.openshift.io/v1", "Etcd", "etcds");
const FIRST_WITH_ETCD_OPERATOR: [u64; 2] = [4, 4];
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Also to one whose install is ordered anew.
pub(super) async fn grant_berths(site: Site<'_>, installation: &Installation) -> Result<(), Error> {
    let wanting = site.machines().into_iter().filter(|it| site.app.tracker.record(&it.name).wants_berth(&declared(it)));
    let parts = wanting.filter_map(|machine| {
        let part = match installation.method {
            _ if installation.bootstrap.as_ref() == Some(&machine.name) => {
                Part::Bootstrap { is_reused: machine.membership.is_some() }
            }
            _ if !installation.founders.contains(&machine.name) => return None,
            Method::UserProvisioned => Part::Node,
            Method::Agent | Method::Hub => Part::Agent,
            Method::InstallerProvisioned => Part::Ironic,
        };
        Some((machine, part))
    });
    let batch = parts.fold(None, |batch: Option<Batch>, (machine, part)| {
        Some(batch.unwrap_or_default().with(&machine, Input::Berth(BerthInput::Granted(part))))
    });
    if let Some(batch) = batch { site.store(batch).await } else { Ok(()) }
}

/// Goes by what `openshift-install wait-for bootstrap-complete` does.
pub(super) async fn follow(site: Site<'_>, installation: &Installation) -> Result<Progress, Error> {
    let cluster = match Objects::of(site).await {
        Ok(cluster) => cluster,
        Err(error) => {
            return Ok(Progress::Awaits(
                first_machine(site, installation).unwrap_or_else(|| format!("its API server: {}", chain(&error))),
            ));
        }
    };
    day_two::notice_nodes(site, &cluster).await?;
    if cluster.text(CONFIG_MAP, "kube-system", "bootstrap", "status").await?.as_deref() != Some("complete") {
        return Ok(Progress::Awaits("the control planes to take over from the bootstrap".to_owned()));
    }
    // The operator removes that member only now, and a single node's etcd has no quorum without it until then.
    let has_operator =
        installation.version.as_ref().is_none_or(|it| version_numbers(it)[..] >= FIRST_WITH_ETCD_OPERATOR[..]);
    if installation.bootstrap.is_some() && has_operator && !has_dropped_bootstrap_member(&cluster).await? {
        return Ok(Progress::Awaits("etcd to do without the bootstrap machine".to_owned()));
    }
    conclude(site, installation, &cluster).await.map(|()| Progress::Done)
}

/// Before 4.15, only the second condition tells.
async fn has_dropped_bootstrap_member(cluster: &Objects) -> Result<bool, Error> {
    let etcd = cluster.get(ETCD, ANYWHERE, "cluster").await?.unwrap_or_default();
    Ok(objects::holds(&etcd, "EtcdBootstrapMemberRemoved")
        || objects::condition(&etcd, "EtcdRunningInCluster")
            .is_some_and(|it| it["reason"] == "BootstrapAlreadyRemoved"))
}

/// The one without which no API server can answer, while it is not up.
fn first_machine(site: Site, installation: &Installation) -> Option<String> {
    let machine = site.app.machine(installation.bootstrap.as_ref().or(installation.founders.first())?.as_str())?;
    let record = site.app.tracker.record(&machine.name);
    let is_up =
        record.state.has_reached(State::Installed) || (record.state == State::Installing && record.is_handed_over());
    (!is_up).then(|| format!("{}, which is {}: {}", machine.name, record.state, record.status(&declared(&machine))))
}

/// The balancer goes by the stage, so the bootstrap machine is out of it before it is touched.
async fn conclude(
    site @ Site { app, .. }: Site<'_>,
    installation: &Installation,
    cluster: &Objects,
) -> Result<(), Error> {
    let now = app.tracker.clock().now;
    let ending = |is_retiring| {
        site.editing(move |it| {
            it.reach(Stage::Finishing, now);
            it.is_retiring = is_retiring;
        })
    };
    let Some((machine, is_reused)) = still_bootstrapping(site, installation) else {
        return site.store(ending(false)).await;
    };
    // A record from a backup may not know that it has become a node.
    if cluster.get(NODE, ANYWHERE, machine.name.as_str()).await?.is_some() {
        return site.store(ending(false)).await;
    }
    let order = Input::Order { wipe: true };
    if !is_reused || machine.membership.is_none() || app.tracker.forecast(&machine, order.clone()).is_err() {
        return site.store(ending(true)).await;
    }
    let is_held_off = || app.tracker.record(&machine.name).power.held_off.is_some();
    // It may have been switched on by hand, which ends the hold once it is seen.
    if is_held_off() {
        let _ = power::read(app, &machine).await;
    }
    // A start counts as an explicit on, which nobody has given.
    let start = if machine.bmc.is_some() && !is_held_off() { PowerInput::Start } else { PowerInput::NoStart };
    let inputs = [Input::Berth(BerthInput::Granted(Part::Node)), order, Input::Power(start)];
    site.store(inputs.into_iter().fold(ending(machine.bmc.is_none()), |batch, input| batch.with(&machine, input))).await
}

/// The machine whose disk has the bootstrap's system, and whether it was meant to become a worker.
fn still_bootstrapping(site: Site, installation: &Installation) -> Option<(Arc<Machine>, bool)> {
    let machine = site.app.machine(installation.bootstrap.as_ref()?.as_str())?;
    match site.app.tracker.record(&machine.name).written_part(&site.cluster.name)? {
        Part::Bootstrap { is_reused } => Some((machine, is_reused)),
        _ => None,
    }
}

/// Tried once: nothing waits for it but a worker, whose status says so.
pub(super) async fn retire(site: Site<'_>, installation: &Installation) -> Result<(), Error> {
    if let Some((machine, _)) = still_bootstrapping(site, installation) {
        let record = site.app.tracker.record(&machine.name);
        // Otherwise it has netbooted meanwhile.
        if record.order.is_none() || record.attempt.is_none() {
            stop(site.app, &machine, record.order.is_some()).await;
        }
    }
    site.store(site.editing(|it| it.is_retiring = false)).await
}

async fn stop(app: &App, machine: &Arc<Machine>, is_reused: bool) {
    let (name, done) = (&machine.name, if is_reused { "restarted to become a worker" } else { "switched off" });
    let off = Command { action: Action::Off, boot: None, by: Switcher::Cluster, force: true };
    let outcome = match is_reused {
        true => by_ssh(app, machine, "systemctl --no-block reboot").await,
        false if power::command(app, machine, off).await.is_ok() => Ok(()),
        false => by_ssh(app, machine, "systemctl --no-block poweroff").await,
    };
    match outcome {
        Ok(()) => info!(machine = %name, stage = "openshift", "its bootstrap is over, and it is {done}"),
        Err(why) => {
            warn!(machine = %name, stage = "openshift", "its bootstrap is over, and it must be {done} by hand: {why}")
        }
    }
}

async fn by_ssh(app: &App, machine: &Machine, command: &'static str) -> Result<(), String> {
    let system =
        app.tracker.record(&machine.name).install.as_ref().map(|it| it.ssh.clone()).ok_or("it has no system")?;
    let asked = timeout(LOGIN_TIMEOUT, async { app.log_in(machine, &system).await?.run(command, &[]).await }).await;
    let finished = asked.map_err(|_| "it does not answer")?.map_err(|error| chain(&error))?;
    if finished.status == 0 { Ok(()) } else { Err(format!("`{command}` ended with status {}", finished.status)) }
}
