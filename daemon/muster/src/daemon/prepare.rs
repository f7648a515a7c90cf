//! Fetches what machines may soon ask for, so that none waits and a mistake shows at the start or reload.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use tracing::warn;

use crate::{
    app::App,
    cluster::{self, ClusterCheck},
    config::Image,
    error::chain,
    images::ImageError,
    journal::MessageId,
};

pub(super) async fn run(app: App) {
    let mut reloads = app.reloads.subscribe();
    loop {
        // A download goes on by itself when this is dropped.
        tokio::select! {
            _ = reloads.changed() => {}
            () = prepare_all(&app) => drop(reloads.changed().await),
        }
    }
}

async fn prepare_all(app: &App) {
    tokio::join!(check_clusters(app), prepare_images(app));
}

async fn check_clusters(app: &App) {
    for ClusterCheck { name, obstacle } in cluster::check_all(app).await {
        if let Some(obstacle) = obstacle {
            warn!(cluster = %name, "cluster {name} cannot be joined yet: {obstacle}");
        }
    }
}

async fn prepare_images(app: &App) {
    let config = app.config();
    let unwritten = config.machines.values().filter(|machine| app.tracker.record(&machine.name).install.is_none());
    // OpenShift's are fetched when their cluster knows them.
    let wanted: BTreeMap<_, _> = unwritten
        .filter(|machine| machine.openshift().is_none())
        .filter_map(|machine| machine.profile.as_ref())
        .map(|it| (&it.image.name, &it.image))
        .collect();
    // Side by side, so that a DVD holds up no small image.
    join_all(wanted.into_values().map(|image| prepare(app, image))).await;
}

async fn prepare(app: &App, image: &Arc<Image>) {
    let report = |error: ImageError| warn!(id = %MessageId::ImageUnusable, "image {} cannot be installed yet: {}", image.name, chain(&error));
    app.images.prepare_ramdisk_for(image, None).await.unwrap_or_else(report);
    app.images.prepare(image).await.unwrap_or_else(report);
}
