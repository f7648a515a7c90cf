//! What belongs to the whole site: its leases, profiles, loaders and configuration.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{State, rejection::JsonRejection},
};
use jiff::Timestamp;
use muster_core::{
    digest::Sha256,
    firmware::Loader,
    name::{ImageName, ProfileName},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{ApiError, error::to_its_end};
use crate::{
    app::App,
    import::{self, LeaseImport, LeasesImported},
    reload::{self, Reloaded},
    store::leases::{self, Lease},
};

pub(super) async fn leases(State(app): State<App>) -> Result<Json<Vec<Lease>>, ApiError> {
    Ok(Json(app.store.run(|db| leases::list(db, Timestamp::now())).await?))
}

pub(super) async fn import_leases(
    State(app): State<App>,
    wanted: Result<Json<LeaseImport>, JsonRejection>,
) -> Result<Json<LeasesImported>, ApiError> {
    to_its_end(import::import_leases(app, wanted?.0)).await.map(Json)
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ProfileView {
    name: ProfileName,
    installer: &'static str,
    image: ImageName,
}

pub(super) async fn profiles(State(app): State<App>) -> Json<Vec<ProfileView>> {
    let config = app.config();
    let views = config.profiles.iter().map(|(name, profile)| ProfileView {
        name: name.clone(),
        installer: profile.installer.word(),
        image: profile.image.name.clone(),
    });
    Json(views.collect())
}

/// The checksum of each loader that is served, by its name.
pub type ServedLoaders = BTreeMap<String, Sha256>;

pub(super) async fn refresh_loaders(State(app): State<App>) -> Result<Json<ServedLoaders>, ApiError> {
    app.loaders.refresh(&app.config().server).await?;
    Ok(Json(Loader::all().filter_map(|loader| Some((loader.to_string(), app.loaders.get(loader)?.sha256))).collect()))
}

pub(super) async fn reload(State(app): State<App>) -> Result<Json<Reloaded>, ApiError> {
    to_its_end(reload::reload(app)).await.map(Json)
}
