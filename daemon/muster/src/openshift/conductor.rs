//! Takes each cluster from stage to stage, and says what it waits for.

use std::time::Duration;

use futures_util::future::join_all;
use muster_core::{
    cluster::{Installation, Method, Stage, Stall},
    text::printable,
};
use tokio::time::{Instant, sleep};
use tracing::{debug, error, info};

use super::{
    Error, Progress, Site, bootstrap, day_two, files, finish, hub, installer::STREAM, provisioner, report,
    user_provisioned::ROLES,
};
use crate::{app::App, config::openshift::ignition_name, error::chain, journal::MessageId};

const POLL: Duration = Duration::from_secs(2);
/// How often a cluster that runs is looked at, while no machine wants anything of it.
const ROUNDS: Duration = Duration::from_mins(15);

pub async fn look_after(app: App) {
    let mut changes = app.config_changes();
    loop {
        let config = app.config();
        let conducted: Vec<_> = config.clusters.values().filter_map(|it| Site::of(&app, it)).map(conduct).collect();
        tokio::select! {
            _ = changes.changed() => {}
            _ = join_all(conducted) => drop(changes.changed().await),
        }
    }
}

async fn conduct(site: Site<'_>) {
    let (desk, mut last_round) = (site.app.openshift.of(&site.cluster.name), None);
    loop {
        let turn = desk.turn.lock().await;
        let has_moved_on = tokio::select! {
            () = desk.interruption.notified() => true,
            has_moved_on = look(site, &mut last_round) => has_moved_on,
        };
        drop(turn);
        if !has_moved_on {
            tokio::select! {
                () = desk.interruption.notified() => {}
                () = sleep(POLL) => {}
            }
        }
    }
}

/// Whether it has reached another stage.
async fn look(site: Site<'_>, last_round: &mut Option<Instant>) -> bool {
    let (name, installation) = (&site.cluster.name, site.installation());
    let progress = match &installation {
        None if site.cluster.is_own() => return false,
        Some(installation) if installation.stage != Stage::Ready => step(site, installation).await,
        _ if !day_two::is_wanted(site) && last_round.is_some_and(|at| at.elapsed() < ROUNDS) => return false,
        _ => {
            let tended = day_two::tend(site).await;
            *last_round = tended.is_ok().then(Instant::now);
            // A cluster that is switched off is not asked every moment.
            if tended.is_err() && !day_two::is_wanted(site) {
                *last_round = Instant::now().checked_sub(ROUNDS - 15 * POLL);
            }
            site.app.openshift.of(name).tell(tended.err().map(|error| printable(&chain(&error), 1000)));
            return false;
        }
    };
    let Some(installation) = installation else { return false };
    let (awaited, has_failed) = match progress {
        Ok(Progress::Done) => {
            site.app.openshift.of(name).tell(None);
            announce(site, installation.stage);
            return true;
        }
        Ok(Progress::Awaits(what)) => (format!("waiting for {what}"), false),
        Ok(Progress::Failed(cause)) => (cause, true),
        Err(error) => (printable(&chain(&error), 1000), false),
    };
    if site.app.openshift.of(name).tell(Some(awaited.clone())) {
        debug!(cluster = %name, stage = "openshift", "cluster {name}: {awaited}");
    }
    let cause = if has_failed { Some(awaited) } else { overdue(site, &installation, &awaited) };
    // These say more than a timeout that came before.
    let is_final = has_failed || installation.expired(site.app.tracker.clock().now).is_some();
    let is_news = |cause: &String| installation.stall.as_ref().is_none_or(|stall| is_final && stall.cause != *cause);
    if let Some(cause) = cause.filter(is_news) {
        stall(site, &installation, cause).await;
    }
    false
}

/// `Done` once the next stage is stored.
async fn step(site: Site<'_>, installation: &Installation) -> Result<Progress, Error> {
    let now = site.app.tracker.clock().now;
    match (installation.stage, installation.method) {
        (Stage::Preparing, Method::Hub) => hub::prepare(site, installation).await,
        (Stage::Preparing, Method::InstallerProvisioned) => provisioner::hand_over(site, installation).await,
        (Stage::Preparing, method) => {
            let folder = &site.settings.folder;
            let made = ROLES.map(ignition_name).into_iter().chain([STREAM.to_owned()]);
            for name in made
                .filter(|name| method == Method::UserProvisioned && folder.work(installation.id).join(name).exists())
            {
                files::write(&folder.path().join(&name), files::read(&folder.work(installation.id).join(name))?)?;
            }
            site.store(site.editing(move |it| it.reach(Stage::Bootstrapping, now))).await.map(|()| Progress::Done)
        }
        (Stage::Bootstrapping, method) => {
            bootstrap::grant_berths(site, installation).await?;
            let reported = match method {
                Method::Hub => return hub::follow(site, installation).await,
                Method::InstallerProvisioned => provisioner::follow(site, installation).await?,
                _ => None,
            };
            match (bootstrap::follow(site, installation).await, reported) {
                (Ok(Progress::Done), _) => Ok(Progress::Done),
                (_, Some(reported)) => Ok(reported),
                (progress, None) => progress,
            }
        }
        (Stage::Finishing | Stage::Ready, _) => finish::follow(site, installation).await,
    }
}

fn announce(site: Site, left: Stage) {
    let name = &site.cluster.name;
    match left {
        Stage::Preparing => info!(cluster = %name, stage = "openshift", "cluster {name} is ready for its machines"),
        Stage::Bootstrapping => info!(cluster = %name, stage = "openshift", "cluster {name} is past its bootstrap"),
        Stage::Finishing | Stage::Ready => info!(
            cluster = %name, stage = "openshift", id = %MessageId::ClusterReady,
            "cluster {name} is ready; `muster cluster kubeconfig {name}` prints its credentials"
        ),
    }
}

/// Time during which the daemon was down does not count.
fn overdue(site: Site, installation: &Installation, awaited: &str) -> Option<String> {
    let (clock, name) = (site.app.tracker.clock(), &site.cluster.name);
    if let Some(at) = installation.expired(clock.now) {
        return Some(format!(
            "the certificates in its Ignition expired at {at:.0}; run `muster cluster rebuild {name} --wipe`"
        ));
    }
    let (key, limit) = site.settings.timeout(installation.stage)?;
    let waited = clock.now.duration_since(installation.since.max(clock.listening_since));
    (waited.unsigned_abs() >= limit && waited.is_positive())
        .then(|| format!("its `{key}` timeout of {} has run out: {awaited}", humantime::format_duration(limit)))
}

async fn stall(site: Site<'_>, installation: &Installation, cause: String) {
    let (name, details) = (&site.cluster.name, report::explain(site, installation).await);
    let stall = Stall { cause: cause.clone(), details };
    match site.store(site.editing(|it| it.stall = Some(stall))).await {
        Ok(()) => {
            error!(cluster = %name, stage = "openshift", id = %MessageId::ClusterStalled, "cluster {name} has stalled: {cause}")
        }
        Err(error) => {
            error!(cluster = %name, id = %MessageId::StoreFailing, "cannot record its progress: {}", chain(&error))
        }
    }
}
