//! Reading the configuration again. It is taken whole or not at all.

use std::{path::PathBuf, sync::Arc};

use futures_util::future::try_join_all;
use muster_core::{lifecycle::State, name::MachineName, text::printable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::{error, info, warn};

use crate::{
    api,
    app::App,
    config::{self, Config, Problems},
    error::chain,
    face::FaceError,
    journal::MessageId,
    listeners::ListenError,
    metrics,
    net::PortError,
    render::{self, Mistakes},
    roster,
};

pub const REFUSED: &str = "reload refused, the old configuration stays";
const CUT_OFF: &str = "was removed while it installs; it is not heard until it is declared again";

#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error(transparent)]
    Invalid(#[from] Problems),
    #[error(transparent)]
    Templates(#[from] Mistakes),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Port(#[from] PortError),
    #[error(transparent)]
    Face(#[from] FaceError),
    #[error("`{key}` cannot change while muster runs; restart muster, or set it back to {}", now.display())]
    NeedsRestart { key: &'static str, now: PathBuf },
}

impl ReloadError {
    fn in_one_line(&self) -> String {
        match self {
            Self::Invalid(problems) => problems.in_one_line(),
            other => printable(&other.to_string().replace('\n', "; "), 600),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reloaded {
    pub file: PathBuf,
    pub machines: usize,
    pub added: Vec<MachineName>,
    pub removed: Vec<MachineName>,
    /// What the operator may not have meant, or must still see to.
    pub warnings: Vec<String>,
}

impl std::fmt::Display for Reloaded {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (file, machines, added, removed) =
            (self.file.display(), self.machines, self.added.len(), self.removed.len());
        write!(out, "reloaded {file}; machines declared: {machines} ({added} added, {removed} removed)")
    }
}

/// Tells the log how it went. Run it in a task of its own, so that it is not left half done.
pub async fn reload(app: App) -> Result<Reloaded, ReloadError> {
    let _turn = app.reconfiguring.lock().await;
    let old = app.config();
    if let Err(error) = read_and_swap(&app, &old).await {
        let cause = error.in_one_line();
        error!(id = %MessageId::ReloadRefused, "{REFUSED}: {cause}");
        app.refused_reload.send_replace(Some(cause));
        return Err(error);
    }
    let new = app.config();
    let only_in = |one: &Config, other: &Config| -> Vec<MachineName> {
        one.machines.keys().filter(|name| !other.machines.contains_key(*name)).cloned().collect()
    };
    let (added, removed) = (only_in(&new, &old), only_in(&old, &new));
    let mut cut_off = Vec::new();
    for machine in &removed {
        let mac = old.machines[machine].nics[0].mac;
        if app.tracker.record(machine).state == State::Installing {
            warn!(%machine, %mac, stage = "removed", "{CUT_OFF}");
            cut_off.push(format!("{machine}: {CUT_OFF}"));
        } else {
            info!(%machine, %mac, stage = "removed", anew = true, "removed by a reload");
        }
    }
    added.iter().for_each(|machine| info!(%machine, stage = "added", anew = true, "added by a reload"));
    let settled = async {
        app.webhooks.follow(&app).await?;
        roster::settle(&app).await?;
        try_join_all(removed.iter().map(|name| roster::withdraw_orders(&app, &old.machines[name]))).await
    };
    let mut warnings =
        Vec::from_iter(settled.await.err().map(|error| format!("cannot update the stored machines: {error}")));
    warnings.extend(app.loaders.refresh(&new.server).await.err().map(|error| chain(&error)));
    warnings.extend(new.clusters.values().filter_map(|cluster| crate::cluster::awaits_rebuild(&app, cluster)));
    app.refused_reload.send_replace(None);
    app.reloads.send_replace(());

    warnings.iter().for_each(|warning| warn!("{warning}"));
    warnings.extend(cut_off);
    let reloaded = Reloaded { file: new.file.clone(), machines: new.machines.len(), added, removed, warnings };
    info!(id = %MessageId::Reloaded, "{reloaded}");
    Ok(reloaded)
}

async fn read_and_swap(app: &App, old: &Arc<Config>) -> Result<(), ReloadError> {
    let new = tokio::task::block_in_place(|| {
        let new = config::load(&old.file)?;
        let fixed = [
            ("state_dir", &old.server.state_dir, &new.server.state_dir),
            ("socket", &old.server.socket, &new.server.socket),
        ];
        if let Some((key, now, _)) = fixed.into_iter().find(|(_, now, wanted)| now != wanted) {
            return Err(ReloadError::NeedsRestart { key, now: now.clone() });
        }
        render::check_quickly(&new)?;
        Ok(new)
    })?;
    app.former_images.hold(app, old);
    let swapped = async {
        open_side_ports(app, &new).await?;
        Ok(app.listeners.reconfigure(new).await?)
    };
    let swapped = swapped.await;
    if swapped.is_err() {
        open_side_ports(app, old).await.unwrap_or_else(|error| error!("{error}"));
    }
    swapped
}

/// Each is tried, so that taking a reload back leaves none at the refused address.
async fn open_side_ports(app: &App, config: &Config) -> Result<(), ReloadError> {
    let metrics = metrics::listen(app, config).await;
    let api = api::listen(app, config).await;
    app.face.follow(app, config).await?;
    Ok(metrics.and(api)?)
}
