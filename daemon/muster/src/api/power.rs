//! A machine's power.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use muster_core::schema::Time;
use muster_core::{
    lifecycle::{Action, HeldOff, Switcher},
    power::{Boot, Condition, PowerState, Reading},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, machines::declared_machine};
use crate::{
    app::App,
    config::Machine,
    power::{self, Command},
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PowerView {
    pub driver: String,
    pub address: String,
    /// What its BMC said when it was last `checked`.
    pub state: Option<Reading>,
    #[schemars(with = "Option<Time>")]
    pub checked: Option<Timestamp>,
    pub wanted: Option<PowerState>,
    /// Who wants that: `configuration`, or a lease.
    pub owner: Option<String>,
    pub held_off: Option<HeldOff>,
    /// Why its BMC last failed, until it works again.
    pub fault: Option<String>,
}

impl PowerView {
    pub(super) fn of(app: &App, machine: &Machine) -> Option<(Self, Vec<Condition>)> {
        let (bmc, status) = (machine.bmc.as_ref()?, power::status(app, &machine.name));
        let configured = machine.power.map(|wanted| ("configuration".to_owned(), wanted));
        let (owner, wanted) = configured.or_else(|| app.power.claim(&machine.name)).unzip();
        let (state, checked) = status.reading.unzip();
        let view = Self {
            driver: bmc.protocol.name().to_owned(),
            address: bmc.address.clone(),
            state,
            checked,
            wanted,
            owner,
            held_off: app.tracker.record(&machine.name).power.held_off,
            fault: status.fault.map(|fault| fault.to_string()),
        };
        Some((view, Vec::from_iter(status.condition)))
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PowerRequest {
    /// `None` only asks.
    pub action: Option<Action>,
    pub netboot: bool,
    pub force: bool,
    pub retry_login: bool,
}

pub(super) async fn request(
    State(app): State<App>,
    Path(name): Path<String>,
    request: Result<Json<PowerRequest>, JsonRejection>,
) -> Result<Json<Reading>, ApiError> {
    let (machine, request) = (declared_machine(&app, name).await?, request?.0);
    if request.retry_login {
        power::retry_login(&app, &machine).await?;
    }
    let Some(action) = request.action else { return Ok(Json(power::read(&app, &machine).await?)) };
    let boot = request.netboot.then_some(Boot::NETWORK_ONCE);
    Ok(Json(
        power::command(&app, &machine, Command { action, boot, by: Switcher::Operator, force: request.force }).await?,
    ))
}

/// Before an order that takes a cluster apart, which would be for nothing if the machines cannot be restarted.
pub(super) async fn check_answers(app: &App, machines: impl Iterator<Item = Arc<Machine>>) -> Result<(), ApiError> {
    let asked = machines.filter(|machine| machine.bmc.is_some()).map(|machine| async move {
        power::read(app, &machine).await.map_err(|why| ApiError::CannotRestart { name: machine.name.clone(), why })
    });
    try_join_all(Vec::from_iter(asked)).await.map(drop)
}
