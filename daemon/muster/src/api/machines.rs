//! Which machines there are: the declared and the discovered.

use std::{net::SocketAddrV4, path::PathBuf, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State},
};
use muster_core::{
    lifecycle::{self, SshTarget},
    secret::Secret,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, MachineView, Selector, selector::Known};
use crate::{
    app::App,
    config::Machine,
    preview::{Document, preview},
    render::{self, Setup, Urls},
    ssh::Login,
    store::step_logs::{self, StepLog},
    tracker::declared,
};

/// By its name, or by the MAC of any of its cards.
pub(super) async fn find(app: &App, who: String) -> Result<Known, ApiError> {
    if let Some(machine) = app.machine_by_name_or_mac(&who) {
        return Ok(Known::Declared(machine));
    }
    let discovered = app.discovery.find(&who).await.ok_or_else(|| ApiError::no_such_machine(app, &who))?;
    Ok(Known::Discovered(discovered.into()))
}

pub(super) async fn declared_machine(app: &App, who: String) -> Result<Arc<Machine>, ApiError> {
    match find(app, who).await? {
        Known::Declared(machine) => Ok(machine),
        Known::Discovered(machine) => Err(ApiError::NotDeclared(machine.card)),
    }
}

pub(super) async fn list(
    State(app): State<App>,
    Query(selector): Query<Selector>,
) -> Result<Json<Vec<MachineView>>, ApiError> {
    Ok(Json(selector.pick(&app).await?.iter().map(|machine| machine.view(&app)).collect()))
}

pub(super) async fn show(State(app): State<App>, Path(who): Path<String>) -> Result<Json<MachineView>, ApiError> {
    Ok(Json(find(&app, who).await?.view(&app)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    document: Document,
}

pub(super) async fn render(
    State(app): State<App>,
    Path(who): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Result<Json<Secret>, ApiError> {
    let machine = declared_machine(&app, who).await?;
    Ok(Json(Secret::new(preview(&app.config(), &machine, wanted.document)?)))
}

/// Where and as whom `muster ssh` logs in.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SshAccess {
    #[serde(flatten)]
    pub target: SshTarget,
    pub user: String,
    /// Beside muster's own key.
    pub identity_file: Option<PathBuf>,
}

pub(super) async fn ssh_access(State(app): State<App>, Path(who): Path<String>) -> Result<Json<SshAccess>, ApiError> {
    let access = |target, login: Login| {
        Json(SshAccess { target, user: login.user.to_owned(), identity_file: login.identity_file.map(Into::into) })
    };
    let machine = match find(&app, who).await? {
        Known::Declared(machine) => machine,
        Known::Discovered(machine) => {
            let no_ssh = ApiError::NoSsh(machine.name());
            return Ok(access(machine.boot.as_ref().and_then(|boot| boot.ssh.clone()).ok_or(no_ssh)?, Login::OURS));
        }
    };
    let record = app.tracker.record(&machine.name);
    let target = record.ssh_target().ok_or_else(|| ApiError::NoSsh(machine.name.clone()))?;
    let is_installed_system = record.install.as_ref().is_some_and(|install| std::ptr::eq(&install.ssh, target));
    let found = match record.state {
        _ if record.in_rescue().is_some() => access(target.clone(), Login::OURS),
        _ if !is_installed_system => access(target.clone(), Login::to_runtime(&machine)),
        state if state.has_reached(lifecycle::State::Installed) => {
            access(app.present_address(&machine, target), Login::to_system(&machine, &record))
        }
        _ => access(target.clone(), Login::to_system(&machine, &record)),
    };
    if found.target.address.is_unspecified() { Err(ApiError::NoAddress(machine.name.clone())) } else { Ok(found) }
}

pub(super) async fn logs(State(app): State<App>, Path(who): Path<String>) -> Result<Json<Vec<StepLog>>, ApiError> {
    let name = declared_machine(&app, who).await?.name.clone();
    Ok(Json(app.store.run(move |db| step_logs::of(db, &name)).await?))
}

/// With the token of its berth.
pub(super) async fn guestinfo(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Secret>, ApiError> {
    let machine = declared_machine(&app, name).await?;
    let (config, record, layout) = (app.config(), app.tracker.record(&machine.name), app.layout.borrow().clone());
    let berth = record.berth.as_ref().filter(|berth| !berth.part.is_handed_over());
    let beside = app.addresses(&machine).into_iter().find_map(|address| layout.endpoint_beside(address));
    let (Some(berth), Some(profile), Some(at)) = (berth, &machine.profile, beside.or(layout.endpoints.first())) else {
        let why = match record.install {
            Some(_) if record.order.is_none() => {
                format!("it has been installed; run `muster install {} --wipe --no-power` first", machine.name)
            }
            _ => record.status(&declared(&machine)),
        };
        return Err(ApiError::NoBerth(machine.name.clone(), why));
    };
    let urls = Urls::new(SocketAddrV4::new(at.address, config.server.http_port), &machine.name, &berth.token);
    Ok(Json(Secret::new(render::guestinfo(&Setup { urls, ..Setup::preview(&config, &machine, profile) }, &layout))))
}
