//! Fetches what machines may soon ask for, so that none waits and a mistake shows at the start.

use std::collections::BTreeMap;

use muster_core::firmware::Arch;
use tracing::warn;

use crate::{app::App, config::ImageFiles, error::chain, images::ImageError, render::BootFile};

pub(super) async fn run(app: App) {
    let config = app.config();
    for cluster in config.clusters.values() {
        if let Err(error) = tokio::fs::File::open(&cluster.kubeconfig).await {
            warn!(
                "cluster {} cannot be joined yet: cannot read {}: {error}",
                cluster.name,
                cluster.kubeconfig.display()
            );
        }
    }
    let arch = Arch::from_name(std::env::consts::ARCH).unwrap_or_default();
    let unwritten = config.machines.values().filter(|machine| app.tracker.record(&machine.name).install.is_none());
    let users: BTreeMap<_, _> =
        unwritten.filter_map(|machine| Some((&machine.profile.as_ref()?.image.name, machine))).collect();
    for (name, machine) in users {
        let report = |error: ImageError| warn!("image {name} cannot be installed yet: {}", chain(&error));
        for file in [BootFile::Kernel].into_iter().chain((0..).map(BootFile::Initrd)) {
            match app.boot_file(machine, arch, file).await {
                Some(Ok(_)) => continue,
                Some(Err(error)) => report(error),
                None => {}
            }
            break;
        }
        if let Some(ImageFiles::Disk { source, sha256 }) = config.images.get(name).map(|image| &image.files)
            && let Err(error) = app.images.fetch_disk_image(source, *sha256).await
        {
            report(error);
        }
    }
}
