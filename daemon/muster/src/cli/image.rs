//! `muster image list`, `pull` and `remove`, which work on the store itself and need no daemon.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{bail, ensure};
use muster_core::{firmware::Arch, name::ImageName, text::byte_size};

use super::{
    output::{self, or_dash},
    owner::become_owner,
};
use crate::{
    config::{self, Distribution, spelling::did_you_mean},
    error::chain,
    images::{self, ImageStore, Presence},
};

pub(super) fn list(path: &Path) -> anyhow::Result<()> {
    let config = config::preview(path)?;
    let state_dir = &config.server.state_dir;
    if fs::metadata(state_dir.join("images/files")).is_err_and(|it| it.kind() == std::io::ErrorKind::PermissionDenied) {
        bail!("cannot read {}; run as root or as its owner", state_dir.display());
    }
    let rows = images::listing(&config);
    if output::is_json() {
        return output::json(&rows);
    }
    let cells = rows.iter().map(|row| {
        let profiles: Vec<&str> = row.profiles.iter().map(|name| name.as_str()).collect();
        [
            row.name.to_string(),
            or_dash(row.kind),
            or_dash(row.distribution.map(Distribution::word)),
            or_dash(row.version.as_ref()),
            or_dash(row.arch),
            or_dash((row.holding.bytes > 0).then(|| byte_size(row.holding.bytes))),
            row.holding.state.to_string(),
            or_dash((!profiles.is_empty()).then(|| profiles.join(","))),
        ]
    });
    output::table(["NAME", "KIND", "DISTRIBUTION", "VERSION", "ARCH", "SIZE", "STATE", "PROFILES"], cells)?;
    let mut problems = rows.iter().filter_map(|row| Some(format!("\n{}: {}", row.name, row.holding.problem.as_ref()?)));
    problems.try_for_each(|problem| output::line(&problem))
}

pub(super) async fn pull(path: &Path, names: &[ImageName], arch: Option<Arch>) -> anyhow::Result<()> {
    let config = config::preview(path)?;
    require_known(names, config.images.keys().cloned().collect())?;
    let store = open_as_owner(&config.server.state_dir)?;
    let mut failed = Vec::new();
    for image in config.images.values().filter(|image| names.is_empty() || names.contains(&image.name)) {
        let name = &image.name;
        match store.pull(image, arch).await.and_then(|()| store.release_old_builds(name, &config.images)) {
            Ok(()) => {
                let release = images::known_release(&config.server.state_dir, image);
                let release = release.map(|it| format!(": {} {}", it.distribution, it.version)).unwrap_or_default();
                output::line(&format!("{name} is ready{release}"))?;
            }
            Err(error) => {
                eprintln!("muster: {name}: {}", chain(&error));
                failed.push(name.as_str());
            }
        }
    }
    ensure!(failed.is_empty(), "could not pull {}", failed.join(", "));
    Ok(())
}

pub(super) fn remove(path: &Path, names: &[ImageName]) -> anyhow::Result<()> {
    let config = config::preview(path)?;
    let store = open_as_owner(&config.server.state_dir)?;
    let holdings = images::holdings(&config.server.state_dir, &config.images);
    require_known(names, holdings.keys().cloned().collect())?;
    let removal = store.remove(&names.iter().cloned().collect(), &config.images)?;
    output::line(&format!("freed {}", byte_size(removal.freed)))?;
    if removal.kept > 0 {
        output::line(&format!("kept {} that is still needed elsewhere", byte_size(removal.kept)))?;
    }
    let mut declared = names.iter().filter(|name| holdings[name].state != Presence::Undeclared);
    declared.try_for_each(|name| output::line(&format!("{name} is still declared, and is fetched again when needed")))
}

fn require_known(names: &[ImageName], known: BTreeSet<ImageName>) -> anyhow::Result<()> {
    match names.iter().find(|name| !known.contains(name)) {
        Some(name) => {
            let hint = did_you_mean(name.as_str(), known.iter().map(ImageName::as_str));
            bail!("there is no image named {name}; {hint}`muster image list` shows the images")
        }
        None => Ok(()),
    }
}

fn open_as_owner(state_dir: &Path) -> anyhow::Result<ImageStore> {
    become_owner(state_dir)?;
    Ok(ImageStore::share(state_dir)?)
}
