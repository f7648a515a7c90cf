//! Changing which machines there are.

use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
};
use muster_core::{lifecycle::Note, name::MachineName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ApiError, Done,
    error::to_its_end,
    machines::{declared_machine, find},
    selector::Known,
};
use crate::{
    app::App,
    config::NewMachine,
    import::{Import, Imported, import_machines},
    roster,
};

pub(super) async fn add(
    State(app): State<App>,
    new: Result<Json<NewMachine>, JsonRejection>,
) -> Result<Json<Done>, ApiError> {
    let (machine, was_discovered) = to_its_end(roster::add(app.clone(), new?.0)).await?;
    let mut notes = vec![format!("added in {}", machine.file.display())];
    notes.extend(was_discovered.then(|| Note::Declared.to_string()));
    Ok(Json(Done::new(&app, &machine, notes)))
}

/// Answers with what came of it.
pub(super) async fn remove(State(app): State<App>, Path(who): Path<String>) -> Result<Json<String>, ApiError> {
    Ok(Json(match find(&app, who).await? {
        Known::Declared(machine) => {
            to_its_end(roster::remove(app, machine.clone())).await?;
            format!("{}: removed; its state stays with its name", machine.name)
        }
        Known::Discovered(machine) => {
            app.discovery.forget(machine.card).await?;
            format!("{}: forgotten until it netboots again; if it is up, it restarts", machine.name())
        }
    }))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Renaming {
    /// A file outside `machines.d` must have it already.
    pub to: MachineName,
    #[serde(default)]
    pub dry_run: bool,
}

pub(super) async fn rename(
    State(app): State<App>,
    Path(who): Path<String>,
    renaming: Result<Json<Renaming>, JsonRejection>,
) -> Result<Json<Done>, ApiError> {
    let (old, Renaming { to, dry_run }) = (declared_machine(&app, who).await?, renaming?.0);
    let new = to_its_end(roster::rename(app.clone(), old.clone(), to, dry_run)).await?;
    let notes = [
        (!dry_run, format!("was {} until now", old.name)),
        (
            app.tracker.record(&new.name).install.is_some(),
            "its installed system keeps the host name that it has".to_owned(),
        ),
        (new.bmc != old.bmc, format!("if its `bmc` knows it by name, give that `name = \"{}\"`", old.name)),
    ];
    Ok(Json(Done::new(&app, &new, notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect())))
}

pub(super) async fn import(
    State(app): State<App>,
    import: Result<Json<Import>, JsonRejection>,
) -> Result<Json<Imported>, ApiError> {
    to_its_end(import_machines(app, import?.0)).await.map(Json)
}
