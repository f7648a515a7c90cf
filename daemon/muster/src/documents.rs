//! What the daemon gives a running installer, with the parts that only the daemon knows.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    path::PathBuf,
};

use jiff::Timestamp;
use muster_core::{
    lifecycle::{Delivery, Instruction, Part},
    name::ClusterName,
    secret::Secret,
};

use crate::{
    app::App,
    config::{Config, ImageFiles, Machine, Profile, ignition::IgnitionFile},
    images::ImageError,
    render::{
        self, Document, RenderError, Setup, Urls,
        network::Surroundings,
        runtime::{self, Action, DiskImage, InstallDetails},
    },
    tracker::declared,
};

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error("its profile no longer has an installer that takes this")]
    NotItsInstaller,
    #[error("cannot use its cluster's {}: {why}", path.display())]
    RoleConfig { path: PathBuf, why: String },
    #[error(
        "the certificates in its cluster's Ignition expired at {at:.0}; run `muster cluster rebuild {cluster} --wipe`"
    )]
    Expired { cluster: ClusterName, at: Timestamp },
}

/// `server` is the address at which the machine reaches muster.
pub async fn document(
    app: &App,
    machine: &Machine,
    server: Ipv4Addr,
    document: Document,
) -> Result<String, DocumentError> {
    let profile = machine.profile.as_ref().filter(|profile| Document::of(profile.installer).contains(&document));
    let config = app.config();
    let setup = setup(app, &config, machine, profile.ok_or(DocumentError::NotItsInstaller)?, server).await?;
    Ok(document.render(&setup)?)
}

/// The order as the runtime reads it, whether it travels by SSH or by HTTP. A disk image is
/// checked here, so that a bad one costs no disk.
pub async fn order(app: &App, machine: &Machine, delivery: &Delivery) -> Result<String, DocumentError> {
    let Delivery { boot, instruction, server, .. } = delivery;
    let (id, disk, wipe, wipe_disks) = match instruction {
        Instruction::Reboot => return Ok(runtime::order(boot, &Action::Reboot)?),
        Instruction::Refresh => return Ok(runtime::order(boot, &Action::Refresh)?),
        Instruction::Install { id, disk, wipe, wipe_disks } => (*id, disk, *wipe, wipe_disks),
    };
    let (config, profile) = (app.config(), machine.profile.as_ref().ok_or(DocumentError::NotItsInstaller)?);
    let role_config = role_config(app, machine, app.tracker.record(&machine.name).part(&declared(machine))).await?;
    let setup = Setup { role_config, ..setup(app, &config, machine, profile, *server).await? };
    let mut image = None;
    if let ImageFiles::Disk { source, sha256 } = &profile.image.files {
        let (stored, compression) = app.images.fetch_disk_image(source, *sha256).await?;
        let url = setup.urls.stored(stored.sha256);
        image = Some(DiskImage { url, sha256: stored.sha256, bytes: stored.bytes, compression });
    }
    Ok(runtime::order(boot, &Action::Install(&setup, &InstallDetails { id, wipe, disk, wipe_disks, image }))?)
}

/// For a VM that is a clone of CoreOS, and whose berth has just been used for it.
pub async fn for_clone(app: &App, machine: &Machine, server: Ipv4Addr) -> Result<String, DocumentError> {
    let (config, record) = (app.config(), app.tracker.record(&machine.name));
    let made = machine.profile.as_ref().zip(record.install.as_ref().and_then(|install| install.id));
    let (profile, install) = made.ok_or(DocumentError::NotItsInstaller)?;
    let role_config = role_config(app, machine, record.written_as.as_ref().map(|berth| berth.part)).await?;
    Ok(render::for_clone(&Setup { role_config, ..setup(app, &config, machine, profile, server).await? }, install)?)
}

/// Whether the Ignition of its next write could be served.
pub async fn check_role(app: &App, machine: &Machine) -> Result<(), DocumentError> {
    role_config(app, machine, app.tracker.record(&machine.name).berth.as_ref().map(|it| it.part)).await.map(drop)
}

async fn role_config(app: &App, machine: &Machine, part: Option<Part>) -> Result<Option<IgnitionFile>, DocumentError> {
    let Some((cluster, settings)) = machine.openshift() else { return Ok(None) };
    let record = app.tracker.cluster(&cluster.name);
    if let Some(at) = record.installation.as_ref().and_then(|it| it.expired(app.tracker.clock().now)) {
        return Err(DocumentError::Expired { cluster: cluster.name.clone(), at });
    }
    let path = match (part, &machine.membership) {
        (Some(Part::Bootstrap { .. }), _) => settings.folder.ignition(None),
        (Some(Part::Node), Some(membership)) => settings.folder.ignition(Some(membership.role)),
        _ => return Err(DocumentError::NotItsInstaller),
    };
    let text = tokio::fs::read_to_string(&path).await.map_err(|error| error.to_string());
    let parsed = text.and_then(|text| IgnitionFile::parse(&text).map_err(|flaw| flaw.to_string()));
    parsed.map(Some).map_err(|why| DocumentError::RoleConfig { path, why })
}

async fn setup<'a>(
    app: &'a App,
    config: &'a Config,
    machine: &'a Machine,
    profile: &'a Profile,
    server: Ipv4Addr,
) -> Result<Setup<'a>, ImageError> {
    let release = match profile.image.files {
        ImageFiles::Disk { .. } => None,
        _ => app.images.release(&profile.image).await?,
    };
    let record = app.tracker.record(&machine.name);
    let token = record.attempt.as_ref().map_or_else(|| Secret::new(String::new()), |attempt| attempt.token.clone());
    let urls = Urls::new(SocketAddrV4::new(server, config.server.http_port), &machine.name, &token);
    let surroundings = Surroundings::new(&app.layout.borrow(), server);
    Ok(Setup {
        config,
        machine,
        profile,
        urls,
        muster_key: app.ssh_key.public_line(),
        release,
        surroundings,
        role_config: None,
    })
}
