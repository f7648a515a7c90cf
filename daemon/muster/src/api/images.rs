//! The images.

use axum::{
    Json,
    extract::{Path, State},
};
use muster_core::{name::ImageName, text::printable};
use tokio::task::block_in_place;

use super::{ApiError, error::to_its_end};
use crate::{
    app::App,
    config::spelling::did_you_mean,
    images::{self, ImageView, Removal},
};

pub(super) async fn list(State(app): State<App>) -> Json<Vec<ImageView>> {
    Json(block_in_place(|| images::listing(&app.config())))
}

fn find(app: &App, name: &str) -> Result<ImageView, ApiError> {
    let mut all = block_in_place(|| images::listing(&app.config()));
    match all.iter().position(|image| image.name.as_str().eq_ignore_ascii_case(name)) {
        Some(index) => Ok(all.swap_remove(index)),
        None => Err(unknown(name, all.iter().map(|image| &image.name))),
    }
}

fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a ImageName>) -> ApiError {
    let hint = did_you_mean(name, known.map(ImageName::as_str));
    ApiError::NoSuch { what: "image", name: printable(name, 100), hint, list: "`muster image list` shows the images" }
}

/// Answers once it is there. The download goes on if the caller hangs up.
pub(super) async fn pull(State(app): State<App>, Path(name): Path<String>) -> Result<Json<ImageView>, ApiError> {
    let (config, store) = (app.config(), app.images.clone());
    let image = name.parse().ok().and_then(|name| config.images.get(&name).cloned());
    let image = image.ok_or_else(|| unknown(&name, config.images.keys()))?;
    to_its_end(async move {
        store.pull(&image, None).await?;
        block_in_place(|| store.release_old_builds(&image.name, &config.images))
    })
    .await?;
    find(&app, &name).map(Json)
}

pub(super) async fn remove(State(app): State<App>, Path(name): Path<String>) -> Result<Json<Removal>, ApiError> {
    let doomed = [find(&app, &name)?.name].into();
    Ok(Json(block_in_place(|| app.images.remove(&doomed, &app.config().images))?))
}
