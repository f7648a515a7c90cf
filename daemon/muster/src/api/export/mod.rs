//! The declared machines in the forms that other tools read.

mod declarations;
mod inventory;
mod sheet;

use std::sync::Arc;

use axum::{
    extract::{Query, State},
    http::header,
    response::{IntoResponse, Response},
};
pub(super) use declarations::ExportError;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::{
    ApiError, Selector,
    described::{Answer, Schemas},
};
use crate::{app::App, config::Machine};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ExportFormat {
    /// For a spreadsheet, and for `machine import`
    Csv,
    /// The declarations, for conf.d
    Toml,
    /// An inventory, with groups by profile, cluster, role and state
    Ansible,
}

impl ExportFormat {
    pub fn route(self) -> &'static str {
        match self {
            Self::Csv => "/v1/export/csv",
            Self::Toml => "/v1/export/toml",
            Self::Ansible => "/v1/export/ansible",
        }
    }
}

pub(super) struct Text(String);

impl IntoResponse for Text {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], self.0).into_response()
    }
}

impl Answer for Text {
    fn describe(_: &mut Schemas) -> Value {
        json!({"description": "The file", "content": {"text/plain": {"schema": {"type": "string"}}}})
    }
}

async fn declared(app: &App, selector: Selector) -> Result<Vec<Arc<Machine>>, ApiError> {
    Ok(selector.pick(app).await?.iter().filter_map(|known| known.declared().cloned()).collect())
}

pub(super) async fn csv(State(app): State<App>, Query(selector): Query<Selector>) -> Result<Text, ApiError> {
    let machines = declared(&app, selector).await?;
    Ok(Text(block_in_place(|| sheet::of(&app, &machines))))
}

pub(super) async fn ansible(State(app): State<App>, Query(selector): Query<Selector>) -> Result<Text, ApiError> {
    let machines = declared(&app, selector).await?;
    Ok(Text(block_in_place(|| inventory::of(&app, &machines))))
}

pub(super) async fn toml(State(app): State<App>, Query(selector): Query<Selector>) -> Result<Text, ApiError> {
    let machines = declared(&app, selector).await?;
    Ok(Text(block_in_place(|| declarations::of(&machines))?))
}
