//! What an operator asks of one machine.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::JsonRejection},
};
use futures_util::future::OptionFuture;
use muster_core::{
    firmware::Arch,
    lifecycle::{self, Input, Note, Part, PowerInput, ResumeFrom, Seat, SeatInput},
    mac::MacAddr,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, MachineView, error::to_its_end, machines::declared_machine, power::check_answers};
use crate::{
    app::App,
    cluster::{self, Leaving, Life},
    config::Machine,
    error::chain,
    power, reload,
    render::BootFile,
    tracker::{Applied, ApplyError, Batch},
};

/// What came of a command.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Done {
    pub notes: Vec<String>,
    pub machine: MachineView,
    /// The command takes it out of its cluster, which may be worth waiting for.
    #[serde(default)]
    pub is_to_leave: bool,
}

impl Done {
    /// The first note of a dry run begins so.
    pub const DRY_RUN: &str = "dry run, nothing is changed: ";

    pub(super) fn new(app: &App, machine: &Machine, notes: Vec<String>) -> Self {
        Self { notes, machine: MachineView::of(app, machine), is_to_leave: false }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct InstallOptions {
    /// Erase its install disk, whatever that holds.
    wipe: bool,
    /// Boot the installer and wait there.
    hold: bool,
    /// Say what would be written, and change nothing.
    dry_run: bool,
    /// Take it out of its cluster without a drain.
    force: bool,
    /// Do not switch it on or restart it.
    no_power: bool,
}

pub(super) async fn install(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(options): Query<InstallOptions>,
) -> Result<Json<Done>, ApiError> {
    let order = if options.hold { Input::Hold } else { Input::Order { wipe: options.wipe } };
    let machine = declared_machine(&app, name).await?;
    to_its_end(give(app, machine, order, options)).await.map(Json)
}

async fn give(app: App, machine: Arc<Machine>, order: Input, options: InstallOptions) -> Result<Done, ApiError> {
    let forecast = app.tracker.forecast(&machine, order.clone()).map_err(ApplyError::from)?;
    let is_wiped = options.wipe && !options.hold;
    let takes_turn = is_wiped && cluster::may_be_control_plane(&app, &machine);
    let _turn = OptionFuture::from(takes_turn.then(|| app.clusters.ordering.lock())).await;
    let leaving = match is_wiped {
        true => cluster::check_may_leave(&app, &machine, Life::MayBeUp, options.force).await?,
        false => None,
    };
    // Its cluster's own installer switches it, until that has made the cluster.
    let is_left_to_ironic = machine.openshift().is_some_and(|(cluster, settings)| {
        let record = app.tracker.cluster(&cluster.name);
        settings.provisioner.is_some() && !record.installation.as_ref().is_some_and(|it| it.is_past_bootstrap())
    });
    let is_started = machine.bmc.is_some() && !options.no_power && !is_left_to_ironic;
    if is_started && options.hold {
        check_may_interrupt(&app, &machine)?;
    }
    if is_started && leaving.is_some() {
        check_answers(&app, [machine.clone()].into_iter()).await?;
    }
    if options.dry_run {
        let start = is_started.then(|| "it would be switched on or restarted, unless its installer is up".to_owned());
        let leaving = leaving.map(|leaving| format!("it would first leave cluster {}", leaving.cluster));
        let note = format!("{}{}", Done::DRY_RUN, forecast.in_words(options.wipe, options.hold));
        return Ok(Done::new(&app, &machine, [note].into_iter().chain(leaving).chain(start).collect()));
    }
    let mut batch = seating(&machine, leaving.as_ref()).with(&machine, order);
    batch = batch.with(&machine, Input::Power(if is_started { PowerInput::Start } else { PowerInput::NoStart }));
    if options.force {
        batch = batch.with(&machine, Input::Seat(SeatInput::SkipDrain));
    }
    let applied = app.tracker.apply_together(batch).await?;
    let is_told = |note: &&Note| !(options.force && matches!(note, Note::Leaving(_)));
    let notes = applied.iter().flat_map(|applied| &applied.notes).filter(is_told).map(Note::to_string).collect();
    Ok(Done { is_to_leave: leaving.is_some(), ..Done::new(&app, &machine, notes) })
}

/// A hold asks no question and drains nothing.
fn check_may_interrupt(app: &App, machine: &Machine) -> Result<(), ApiError> {
    let record = app.tracker.record(&machine.name);
    let is_node = record.state == lifecycle::State::Joined || record.seat.as_ref().is_some_and(Seat::is_held);
    let may_be_node = record.is_only_marked && machine.membership.is_some();
    let is_bootstrap = machine.openshift().is_some_and(|(cluster, _)| {
        matches!(record.written_part(&cluster.name), Some(Part::Bootstrap { .. }))
            && app.tracker.cluster(&cluster.name).installation.as_ref().is_some_and(|it| !it.is_past_bootstrap())
    });
    let work = power::work_under_way(app, machine)
        .or(is_node.then_some("a node of a cluster"))
        .or(may_be_node.then_some("perhaps a node of its cluster"))
        .or(is_bootstrap.then_some("bootstrapping its cluster"));
    work.map_or(Ok(()), |work| Err(ApiError::InUse { name: machine.name.clone(), work }))
}

/// Only what has a seat can be taken out.
pub(super) fn seating(machine: &Machine, leaving: Option<&Leaving>) -> Batch {
    match leaving.filter(|leaving| leaving.is_unrecorded) {
        Some(leaving) => Batch::default().with(machine, Input::Seat(SeatInput::Found(leaving.cluster.clone()))),
        None => Batch::default(),
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    /// As its file has them by now, unless this is a dry run.
    pub mac: Vec<MacAddr>,
    pub dry_run: bool,
}

pub(super) async fn replace(
    State(app): State<App>,
    Path(name): Path<String>,
    wanted: Result<Json<Replacement>, JsonRejection>,
) -> Result<Json<Done>, ApiError> {
    let Replacement { mac, dry_run } = wanted?.0;
    let has_them = move |machine: &Machine| machine.nics.iter().map(|nic| &nic.mac).eq(&mac);
    let replacing = async move {
        let _turn = app.clusters.ordering.lock().await;
        let mut machine = declared_machine(&app, name.clone()).await?;
        let record = app.tracker.record(&machine.name);
        let is_as_installed =
            machine.nics.iter().any(|nic| record.cards.contains(&nic.mac)) && !record.installed_under_other_cards;
        if has_them(&machine) && (is_as_installed || record.install.is_none()) {
            return Ok(Done::new(&app, &machine, Vec::new()));
        }
        let leaving = cluster::check_may_leave(&app, &machine, Life::Dead, false).await?;
        if dry_run {
            return Ok(Done::new(&app, &machine, Vec::new()));
        }
        if !has_them(&machine) {
            reload::reload(app.clone()).await?;
            machine = declared_machine(&app, name).await?;
        }
        if !has_them(&machine) {
            return Err(ApiError::OtherCards(machine.name.clone()));
        }
        let has_a_past = record.install.is_some() || leaving.is_some();
        let input = if has_a_past { Input::Seat(SeatInput::Replaced) } else { Input::Tick };
        let mut notes =
            told(app.tracker.apply_together(seating(&machine, leaving.as_ref()).with(&machine, input)).await?);
        notes.push("the new computer installs when it netboots, if its disks are blank".to_owned());
        Ok(Done { is_to_leave: true, ..Done::new(&app, &machine, notes) })
    };
    to_its_end(replacing).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ResumeOptions {
    from: Option<ResumeFrom>,
    #[serde(default)]
    accept_new_key: bool,
}

pub(super) async fn resume(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(options): Query<ResumeOptions>,
) -> Result<Json<Done>, ApiError> {
    let machine = declared_machine(&app, name).await?;
    let address = app.all_addresses(&machine).first().copied();
    let input = options.from.map_or(Input::Resume, |from| Input::ResumeFrom { from, address });
    let mut batch = Batch::default();
    if options.accept_new_key && options.from.is_some() {
        batch = batch.with(&machine, Input::ForgetSystem);
    }
    let notes = told(app.tracker.apply_together(batch.with(&machine, input)).await?);
    Ok(Json(Done::new(&app, &machine, notes)))
}

fn told(applied: Vec<Applied>) -> Vec<String> {
    applied.iter().flat_map(|applied| &applied.notes).map(Note::to_string).collect()
}

pub(super) async fn rescue(State(app): State<App>, name: Path<String>) -> Result<Json<Done>, ApiError> {
    let mut done = command(State(app.clone()), name, Input::Rescue).await?;
    let arch = done.machine.facts.as_ref().and_then(|facts| Arch::from_name(&facts.arch));
    let arch = arch.or(Arch::from_name(std::env::consts::ARCH)).unwrap_or_default();
    let kernel = app.images.ramdisk_file(arch, BootFile::Kernel).await;
    done.notes.extend(kernel.and_then(Result::err).map(|error| chain(&error)));
    Ok(done)
}

pub(super) async fn cancel(app: State<App>, name: Path<String>) -> Result<Json<Done>, ApiError> {
    command(app, name, Input::Cancel).await
}

async fn command(State(app): State<App>, Path(name): Path<String>, input: Input) -> Result<Json<Done>, ApiError> {
    let machine = declared_machine(&app, name).await?;
    let notes = app.tracker.apply(&machine, input).await?.notes.iter().map(ToString::to_string).collect();
    Ok(Json(Done::new(&app, &machine, notes)))
}
