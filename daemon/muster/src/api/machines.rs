//! Which machines there are: the declared and the discovered.

use std::{net::SocketAddrV4, path::PathBuf, sync::Arc};

use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
};
use muster_core::{
    discovery::Discovered,
    lifecycle::{self, SshTarget},
    secret::Secret,
};
use serde::{Deserialize, Serialize};

use super::{ApiError, Done, MachineView};
use crate::{
    app::App,
    config::{Machine, NewMachine},
    render::{self, Setup, Urls},
    roster,
    ssh::Login,
    store::{
        StoreError,
        step_logs::{self, StepLog},
    },
    tracker::declared,
};

pub(super) enum Known {
    Declared(Arc<Machine>),
    Discovered(Box<Discovered>),
}

/// By its name, or by the MAC of any of its cards.
pub(super) async fn find(app: &App, who: String) -> Result<Known, ApiError> {
    match app.machine_by_name_or_mac(&who) {
        Some(machine) => Ok(Known::Declared(machine)),
        None => app.discovery.find(&who).await.map(Box::new).map(Known::Discovered).ok_or(ApiError::NoSuchMachine(who)),
    }
}

pub(super) async fn declared_machine(app: &App, who: String) -> Result<Arc<Machine>, ApiError> {
    match find(app, who).await? {
        Known::Declared(machine) => Ok(machine),
        Known::Discovered(machine) => Err(ApiError::NotDeclared(machine.card)),
    }
}

pub(super) async fn list(State(app): State<App>) -> Json<Vec<MachineView>> {
    let (config, discovered) = (app.config(), app.discovery.list().await);
    let declared = config.machines.values().map(|machine| MachineView::of(&app, machine));
    Json(declared.chain(discovered.iter().map(|machine| MachineView::of_discovered(&app, machine))).collect())
}

pub(super) async fn show(State(app): State<App>, Path(who): Path<String>) -> Result<Json<MachineView>, ApiError> {
    Ok(Json(match find(&app, who).await? {
        Known::Declared(machine) => MachineView::of(&app, &machine),
        Known::Discovered(machine) => MachineView::of_discovered(&app, &machine),
    }))
}

/// In a task of its own, as is a removal: a caller that hangs up must not leave it half made.
pub(super) async fn add(
    State(app): State<App>,
    new: Result<Json<NewMachine>, JsonRejection>,
) -> Result<Json<Done>, ApiError> {
    let added = tokio::spawn(roster::add(app.clone(), new?.0));
    let (machine, was_discovered) = added.await.map_err(|_| StoreError::Dropped)??;
    let mut notes = vec![format!("added in {}", machine.file.display())];
    notes.extend(was_discovered.then(|| lifecycle::Note::Declared.to_string()));
    Ok(Json(Done::new(&app, &machine, notes)))
}

/// Answers with what came of it.
pub(super) async fn remove(State(app): State<App>, Path(who): Path<String>) -> Result<Json<String>, ApiError> {
    Ok(Json(match find(&app, who).await? {
        Known::Declared(machine) => {
            tokio::spawn(roster::remove(app, machine.clone())).await.map_err(|_| StoreError::Dropped)??;
            format!("{}: removed; its state stays with its name", machine.name)
        }
        Known::Discovered(machine) => {
            app.discovery.forget(machine.card).await?;
            format!("{}: forgotten until it netboots again; if it is up, it restarts", machine.name())
        }
    }))
}

/// Where and as whom `muster ssh` logs in.
#[derive(Serialize, Deserialize)]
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
            return Ok(access(machine.boot.and_then(|boot| boot.ssh).ok_or(no_ssh)?, Login::OURS));
        }
    };
    let record = app.tracker.record(&machine.name);
    let target = record.ssh_target().ok_or_else(|| ApiError::NoSsh(machine.name.clone()))?;
    let is_installed_system = record.install.as_ref().is_some_and(|install| std::ptr::eq(&install.ssh, target));
    Ok(match record.state {
        _ if record.in_rescue().is_some() => access(target.clone(), Login::OURS),
        _ if !is_installed_system => access(target.clone(), Login::to_runtime(&machine)),
        state if state.has_reached(lifecycle::State::Installed) => {
            access(app.present_address(&machine, target), Login::to_system(&machine, &record))
        }
        _ => access(target.clone(), Login::to_system(&machine, &record)),
    })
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
