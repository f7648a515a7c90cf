//! What an operator asks of a whole cluster. Nothing is ordered or forgotten until all that can fail has been tried.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use futures_util::future::join_all;
use kube::config::Kubeconfig;
use muster_core::{
    cluster::{ClusterRecord, Installation, Method, Remote, Role, Stage},
    lifecycle::{BerthInput, Forecast, Input, Part, PowerInput, Refusal, SeatInput},
    secret::Secret,
};
use tracing::info;

use super::{
    Error, Site, agent, files, hub, install_config, installer::STREAM, preflight::Survey, provisioner, user_provisioned,
};
use crate::{
    app::App,
    cluster::{self, ControlPlane},
    config::{Cluster, Image, Machine},
    error::chain,
    power, random,
    tracker::{ApplyError, Batch},
};

#[derive(Debug, Clone, Copy, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub wipe: bool,
    pub dry_run: bool,
    pub no_power: bool,
    pub force: bool,
}

fn site<'a>(app: &'a App, cluster: &'a Cluster) -> Result<Site<'a>, Error> {
    Site::of(app, cluster).filter(|_| cluster.is_own()).ok_or_else(|| Error::NotOwn(cluster.name.clone()))
}

/// Returns what came of it, line by line. For a cluster that has been begun, it only starts the timeout again.
pub async fn create(app: &App, cluster: &Cluster, options: Options) -> Result<Vec<String>, Error> {
    let (site, name) = (site(app, cluster)?, &cluster.name);
    let _turn = app.openshift.of(name).take_over().await;
    if let Some(begun) = site.installation() {
        let now = app.tracker.clock().now;
        if begun.stall.is_some() && !options.dry_run {
            site.store(site.editing(move |it| (it.since, it.stall) = (now, None))).await?;
        }
        let how_far =
            if begun.stage == Stage::Ready { "exists already" } else { "has been begun, and muster goes on with it" };
        let unheeded = "`--wipe` orders nothing now; a machine that waits for it takes `muster install NAME --wipe`";
        let told = format!("cluster {name} {how_far}; `muster cluster rebuild {name} --wipe` makes a new one");
        return Ok([told].into_iter().chain(options.wipe.then(|| unheeded.to_owned())).collect());
    }
    let config = app.config();
    let control_planes = config.members(name).filter(|(_, role)| *role == Role::ControlPlane);
    let running = join_all(control_planes.map(async |(it, _)| cluster::serves_api(app, it).await.then_some(it))).await;
    match running.into_iter().flatten().next() {
        Some(machine) => take_up(site, machine, options).await,
        None if site.settings.folder.holds_installation() => {
            Err(Error::Unrecorded { cluster: name.clone(), folder: site.settings.folder.path().to_owned() })
        }
        None => begin(site, options).await,
    }
}

pub async fn rebuild(app: &App, cluster: &Cluster, options: Options) -> Result<Vec<String>, Error> {
    let site = site(app, cluster)?;
    let _turn = app.openshift.of(&cluster.name).take_over().await;
    begin(site, options).await
}

/// For a cluster that runs although muster has no record of it, as after a lost database.
async fn take_up(
    site @ Site { app, cluster, settings }: Site<'_>,
    running: &Machine,
    options: Options,
) -> Result<Vec<String>, Error> {
    let earlier = settings.folder.path().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    for folder in settings.install_dir.iter().cloned().chain(earlier).collect::<Vec<PathBuf>>() {
        let id = folder.file_name().and_then(|name| name.to_str()?.parse().ok()).unwrap_or_else(random::id);
        let mut found = Installation::new(id, settings.method, app.tracker.clock().now);
        let Some(kubeconfig) = files::take_credentials(&folder, &mut found).ok().and(found.kubeconfig.as_ref()) else {
            continue;
        };
        if ControlPlane::connect_as(app, cluster, kubeconfig).await.is_err() {
            continue;
        }
        if options.dry_run {
            return Ok(vec![format!("dry run: cluster {} runs, and would be taken up as it is", cluster.name)]);
        }
        let config = app.config();
        let control_planes = config.members(&cluster.name).filter(|(_, role)| *role == Role::ControlPlane);
        found.founders = control_planes.map(|(machine, _)| machine.name.clone()).collect();
        // Where its routers run is not known, and the balancer's probes will tell.
        (found.stage, found.is_compact, found.remote) = (Stage::Finishing, true, remote(site));
        let record = ClusterRecord { installation: Some(found), ..ClusterRecord::default() };
        let batch = Batch::editing(&cluster.name, |old| *old = record);
        site.store(site.machines().iter().fold(batch, |batch, it| batch.with(it, Input::Seat(SeatInput::Recalled))))
            .await?;
        return Ok(vec![format!("cluster {} runs, and is taken up as it is", cluster.name)]);
    }
    Err(Error::Running { cluster: cluster.name.clone(), machine: running.name.clone() })
}

fn remote(Site { settings, .. }: Site) -> Option<Remote> {
    let on_hub = settings.hub.as_ref().map(|hub| Remote::HubNamespace(hub.namespace.clone()));
    on_hub.or(settings.provisioner.as_ref().map(|it| Remote::Provisioner(it.machine.clone())))
}

async fn begin(site @ Site { app, cluster, settings }: Site<'_>, options: Options) -> Result<Vec<String>, Error> {
    if options.no_power && settings.provisioner.is_some() {
        return Err(Error::NeedsPower);
    }
    let survey = Survey::of(site, None)?;
    orders(site, &survey, options)?;
    check_bmcs(site, &survey, options).await?;

    let old = site.installation();
    let mut new = Installation::new(random::id(), settings.method, app.tracker.clock().now);
    new.founders = survey.plan.members().map(|(machine, _)| machine.name.clone()).collect();
    (new.bootstrap, new.is_compact, new.remote) =
        (settings.bootstrap.clone(), survey.plan.workers.is_empty(), remote(site));
    new.replaces = old.iter().flat_map(|old| old.replaces.iter().chain([&old.id])).copied().collect();
    if old.as_ref().is_some_and(|old| old.remote.is_some() && old.remote != new.remote) {
        return Err(Error::Moved(cluster.name.clone()));
    }
    let told = async {
        make(site, &survey, &mut new).await?;
        check_keys_are_new(site, old.as_ref(), &new).await?;
        // Two installers would switch the same machines.
        if let Some(old) = old.as_ref().filter(|_| !options.dry_run) {
            provisioner::remove(site, old).await?;
        }
        launch(site, &survey, &new, options).await
    };
    let told = told.await;
    match old {
        _ if told.is_err() || options.dry_run => discard(site, &new).await,
        Some(old) if old.method != Method::Hub => discard(site, &old).await,
        _ => {}
    }
    told
}

async fn check_keys_are_new(site: Site<'_>, old: Option<&Installation>, new: &Installation) -> Result<(), Error> {
    let Some((folder, kubeconfig)) = site.settings.install_dir.as_ref().zip(new.kubeconfig.as_ref()) else {
        return Ok(());
    };
    let is_known = old.and_then(|old| old.kubeconfig.as_ref()).is_some_and(|old| has_same_login(old, kubeconfig));
    if is_known || ControlPlane::connect_as(site.app, site.cluster, kubeconfig).await.is_ok() {
        let why = "it has the old cluster's keys, so that one would pass for the new; make it anew, from an empty one";
        return Err(Error::unusable(folder, why));
    }
    Ok(())
}

/// The rest of a kubeconfig is written anew once its cluster is ready.
fn has_same_login(one: &Secret, other: &Secret) -> bool {
    let certificate = |kubeconfig: &Secret| {
        let users = Kubeconfig::from_yaml(kubeconfig.expose()).ok()?.auth_infos;
        users.into_iter().find_map(|user| user.auth_info?.client_certificate_data)
    };
    one == other || certificate(one).is_some_and(|it| Some(it) == certificate(other))
}

async fn launch(
    site @ Site { app, cluster, settings }: Site<'_>,
    survey: &Survey,
    new: &Installation,
    options: Options,
) -> Result<Vec<String>, Error> {
    let name = &cluster.name;
    let mut told = survey.doubts.clone();
    if new.version.as_ref().is_some_and(|version| install_config::is_preview(survey, version)) {
        told.push("before 4.22, two nodes need TechPreviewNoUpgrade, so this cluster can never be upgraded".to_owned());
    }
    // Making it may have taken long, and a machine may have been removed or protected meanwhile.
    let _turn = app.reconfiguring.lock().await;
    let (survey, topology) = (Survey::of(site, Some(new))?, survey.plan.topology);
    let forecasts = orders(site, &survey, options)?;
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (machine, forecast) in &forecasts {
        alike.entry(forecast.in_words(options.wipe, false)).or_default().push(machine.name.as_str());
    }
    told.extend(alike.iter().map(|(words, names)| format!("{}: {words}", names.join(", "))));
    if options.dry_run {
        return Ok([told, vec![format!("dry run: {topology} can be made, and nothing is ordered")]].concat());
    }
    let starts = |machine: &Machine| machine.bmc.is_some() && !options.no_power && settings.provisioner.is_none();
    let batch = forecasts.iter().fold(giving_up(site, Some(new.clone())), |batch, (machine, _)| {
        let start = if starts(machine) { PowerInput::Start } else { PowerInput::NoStart };
        let wipe = options.wipe || app.tracker.record(&machine.name).order.as_ref().is_some_and(|order| order.wipe);
        batch.with(machine, Input::Order { wipe }).with(machine, Input::Power(start))
    });
    site.store(batch).await?;
    info!(cluster = %name, stage = "openshift", "cluster {name} is begun: {topology}, by the method {}", settings.method);
    let by_hand = forecasts.iter().filter(|(machine, _)| !starts(machine) && settings.provisioner.is_none());
    let by_hand = Vec::from_iter(by_hand.map(|(machine, _)| machine.name.as_str())).join(", ");
    let when = if settings.hub.is_some() { ", once the cluster is past `preparing`" } else { "" };
    told.extend((!by_hand.is_empty()).then(|| format!("start these from the network yourself{when}: {by_hand}")));
    told.push(format!("cluster {name} is begun, with {topology}; `muster cluster status {name} --follow` follows it"));
    Ok(told)
}

/// What would come of each machine's order.
fn orders(site: Site, survey: &Survey, options: Options) -> Result<Vec<(Arc<Machine>, Forecast)>, Error> {
    let (tracker, method) = (&site.app.tracker, site.settings.method);
    let needs_wipe = |why| Error::NeedsWipe { cluster: site.cluster.name.clone(), why };
    let forecast = |machine: &Arc<Machine>| {
        let name = machine.name.clone();
        let wipe = options.wipe || tracker.record(&name).order.as_ref().is_some_and(|order| order.wipe);
        if method.is_unguarded() && !wipe {
            return Err(needs_wipe(format!("with the method \"{method}\", OpenShift's installer writes to any disk")));
        }
        let part = if method.is_unguarded() { Part::Agent } else { Part::Node };
        let before = [BerthInput::Withdrawn, BerthInput::Granted(part)].map(Input::Berth).into();
        match tracker.forecast_after(machine, before, Input::Order { wipe }) {
            Err(Refusal::Written(_)) => Err(needs_wipe(format!("{name} has been installed"))),
            Ok(Forecast::WritesNothing(why)) => Err(Error::WouldNotInstall { name, why }),
            forecast => Ok((machine.clone(), forecast.map_err(ApplyError::from)?)),
        }
    };
    survey.plan.machines().map(forecast).collect()
}

/// A password that is wrong would otherwise show only when a node must be fenced.
async fn check_bmcs(site: Site<'_>, survey: &Survey, options: Options) -> Result<(), Error> {
    let is_used = |it: &&Arc<Machine>| it.bmc.is_some() && (!options.no_power || survey.bmcs.contains_key(&it.name));
    let answers = join_all(survey.plan.machines().filter(is_used).map(async |machine| {
        let why = |error| Error::WouldNotInstall { name: machine.name.clone(), why: format!("its BMC fails: {error}") };
        power::read(site.app, machine).await.map(drop).map_err(why)
    }));
    answers.await.into_iter().collect()
}

async fn make(
    site @ Site { app, cluster, settings }: Site<'_>,
    survey: &Survey,
    new: &mut Installation,
) -> Result<(), Error> {
    let (work, manifests) = (settings.folder.work(new.id), cluster::load_manifests(cluster, &app.images).await?);
    files::make_folder(&work)?;
    match settings.method {
        Method::UserProvisioned => user_provisioned::make(site, survey, &manifests, new).await?,
        Method::Agent => return agent::make(site, survey, &manifests, new).await,
        Method::Hub => return hub::check(site, survey, &manifests, new).await,
        Method::InstallerProvisioned => return provisioner::make(site, survey, &manifests, new).await,
    }
    let mut seen = HashSet::new();
    for image in
        survey.plan.machines().filter_map(|it| Some(&it.profile.as_ref()?.image)).filter(|it| seen.insert(&it.name))
    {
        let coming =
            settings.is_own_stream(image).then(|| Image::of_stream(image.name.clone(), &work.join(STREAM)).into());
        app.images.pull(coming.as_ref().unwrap_or(image), Some(settings.arch)).await?;
    }
    Ok(())
}

/// Of one that is not needed any more. What cannot be removed does no harm.
async fn discard(site: Site<'_>, installation: &Installation) {
    let _ = provisioner::remove(site, installation).await;
    let _ = files::remove(&site.settings.folder.work(installation.id));
    let _ = std::fs::remove_dir(site.settings.folder.path());
}

fn giving_up(site: Site, next: Option<Installation>) -> Batch {
    let record = ClusterRecord { destroyed: next.is_none(), installation: next, founded: None };
    let batch = cluster::giving_up(site.app, site.cluster, record);
    site.machines().iter().fold(batch, |batch, machine| batch.with(machine, Input::Berth(BerthInput::Withdrawn)))
}

/// Returns what is removed, or with `dry_run` what would be. No member is contacted.
pub async fn destroy(app: &App, cluster: &Cluster, options: Options) -> Result<Vec<String>, Error> {
    let (site, name) = (site(app, cluster)?, &cluster.name);
    let _turn = app.openshift.of(name).take_over().await;
    let mut removed = Vec::new();
    if let Some(installation) = site.installation() {
        let elsewhere = match &installation.remote {
            Some(Remote::HubNamespace(_)) => hub::remove(site, &installation, options.dry_run).await,
            Some(Remote::Provisioner(machine)) => {
                let outcome = if options.dry_run { Ok(()) } else { provisioner::remove(site, &installation).await };
                outcome.map(|()| vec![format!("its installer, bootstrap VM and directory on {machine}")])
            }
            None => Ok(Vec::new()),
        };
        removed = match elsewhere {
            Err(error) if !options.force => return Err(Error::LeftBehind(chain(&error))),
            elsewhere => elsewhere.unwrap_or_default(),
        };
    }
    let folder = site.settings.folder.path();
    removed.extend(folder.exists().then(|| folder.display().to_string()));
    if !options.dry_run {
        let ordered = site.machines().into_iter().filter(|machine| app.tracker.record(&machine.name).order.is_some());
        site.store(ordered.fold(giving_up(site, None), |batch, machine| batch.with(&machine, Input::Cancel))).await?;
        files::remove(folder)?;
        info!(cluster = %name, stage = "openshift", "cluster {name} is destroyed; its machines and their disks are as they were");
    }
    Ok(removed)
}
