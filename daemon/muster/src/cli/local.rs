//! Commands that need no daemon.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use muster_core::{firmware::Arch, name::MachineName, secret::Secret, text::byte_size};

use super::{
    client::{Client, ClientError},
    output,
    owner::become_owner,
};
use crate::{
    config::{self, spelling::did_you_mean},
    images::{self, ramdisk},
    openshift,
    preview::{Document, preview},
    render,
};

pub(super) fn check(path: &Path) -> anyhow::Result<()> {
    let config = config::preview(path)?;
    render::check(&config)?;
    crate::cluster::check_local_manifests(&config)?;
    config::cloud::check(&config)?.iter().for_each(|doubt| eprintln!("warning: {doubt}"));
    for cluster in config.clusters.values() {
        for obstacle in openshift::obstacles(&config, cluster) {
            eprintln!("warning: cluster {} cannot be created yet: {obstacle}", cluster.name);
        }
    }
    let counts = [
        ("network", config.networks.len()),
        ("image", config.images.len()),
        ("cluster", config.clusters.len()),
        ("machine", config.machines.len()),
    ];
    let counts = counts.map(|(kind, count)| format!("{count} {kind}{}", if count == 1 { "" } else { "s" }));
    output::line(&format!("{} is valid: {}", path.display(), counts.join(", ")))
}

pub(super) fn render(path: &Path, name: &MachineName, document: Document) -> anyhow::Result<()> {
    let config = config::preview(path)?;
    let machine = config.machines.get(name).with_context(|| {
        let hint = did_you_mean(name.as_str(), config.machines.keys().map(MachineName::as_str));
        format!("{} declares no machine named {name}; {hint}`muster machine list` shows the machines", path.display())
    })?;
    output::line(&preview(&config, machine, document)?)
}

/// Only the daemon knows its address and the token, so it is asked if it runs.
pub(super) async fn guestinfo(path: &Path, name: &MachineName) -> anyhow::Result<()> {
    let config = config::preview(path)?;
    let is_other = config.machines.get(name).is_some_and(|machine| machine.openshift().is_none());
    ensure!(!is_other, "{name} is in no OpenShift cluster, so it has no Ignition to point to");
    match Client::new(config.server.socket).get::<Secret>(&format!("/v1/machines/{name}/guestinfo")).await {
        Err(ClientError::Down(_)) => render(path, name, Document::Guestinfo),
        answer => output::line(answer?.expose()),
    }
}

pub(super) fn build_ramdisk(
    path: &Path,
    kernel_version: Option<String>,
    output: Option<PathBuf>,
) -> anyhow::Result<()> {
    let (output, state_dir) = match output {
        Some(dir) => (dir, None),
        None => {
            let arch = Arch::from_name(std::env::consts::ARCH)
                .context("this host's architecture cannot netboot from muster")?;
            let state_dir = config::locate(path)?.state_dir;
            (images::ramdisk_dir(&state_dir, arch), Some(state_dir))
        }
    };
    let mut built = ramdisk::build(kernel_version.as_deref())?;
    // Only now, since some distributions let only root read the kernel.
    state_dir.as_deref().map_or(Ok(()), become_owner)?;
    let size = byte_size(built.publish(&output)?);
    output::line(&format!("built a ramdisk of {size} for kernel {} in {}", built.kernel_version, output.display()))
}
