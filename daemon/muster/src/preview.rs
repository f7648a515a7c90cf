//! A machine's documents, with placeholders for what only a boot decides.

use muster_core::{
    facts::{Disk, InstallId},
    lifecycle::BootId,
    name::MachineName,
};

use crate::{
    config::{Config, Installer, Machine},
    net::Layout,
    render::{
        self, Dialect, RenderError, RuntimeBoot, Setup,
        runtime::{self, Action, InstallDetails},
    },
};

#[derive(Clone, Copy, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Document {
    /// The script with which iPXE boots its installer
    Ipxe,
    /// The same for GRUB, under Secure Boot
    Grub,
    /// The answers for Anaconda
    Kickstart,
    /// The Ignition config of an installed CoreOS
    Ignition,
    /// That of the live CoreOS which installs it
    LiveIgnition,
    /// The answers for debian-installer
    Preseed,
    /// The script that does the handshake in its installer
    Runtime,
    /// What that script is told to do, with every file that the system gets
    Order,
    /// The answers for Ubuntu's installer, or what an image with cloud-init is given
    UserData,
    /// The properties of a clone of CoreOS on vSphere, for a machine of OpenShift's
    Guestinfo,
}

#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error("{0} has no profile, so it gets an address only")]
    NoProfile(MachineName),
    #[error("{0} has a custom installer, whose only documents are `ipxe` and `grub`")]
    Custom(MachineName),
    #[error("{name} is installed by {installer}, which takes `{its_own}` and no {wanted}")]
    OtherInstaller { name: MachineName, installer: Installer, its_own: render::Document, wanted: render::Document },
    #[error(transparent)]
    Render(#[from] RenderError),
}

pub fn preview(config: &Config, machine: &Machine, document: Document) -> Result<String, PreviewError> {
    let name = machine.name.clone();
    let Some(profile) = &machine.profile else { return Err(PreviewError::NoProfile(name)) };
    let (setup, installer) = (Setup::preview(config, machine, profile), profile.installer);
    let wanted = match document {
        Document::Ipxe => return Ok(RuntimeBoot::preview(&setup).script(Dialect::Ipxe)?),
        Document::Grub => return Ok(RuntimeBoot::preview(&setup).script(Dialect::Grub)?),
        _ if installer == Installer::Custom => return Err(PreviewError::Custom(name)),
        Document::Guestinfo => return Ok(render::guestinfo(&setup, &Layout::new(config, &[]))),
        Document::Order => return Ok(sample_order(&setup)?),
        Document::Runtime => render::Document::Runtime,
        Document::Kickstart => render::Document::Kickstart,
        Document::Ignition => render::Document::Ignition,
        Document::LiveIgnition => render::Document::LiveIgnition,
        Document::Preseed => render::Document::Preseed,
        Document::UserData => render::Document::UserData,
    };
    let its_own = render::Document::of(installer);
    if !its_own.contains(&wanted) {
        return Err(PreviewError::OtherInstaller { name, installer, its_own: its_own[0], wanted });
    }
    Ok(wanted.render(&setup)?)
}

fn sample_order(setup: &Setup) -> Result<String, RenderError> {
    let disk = Disk { path: "/dev/DISK".to_owned(), bytes: 1 << 40, ..Disk::default() };
    let details = InstallDetails { id: InstallId(0), wipe: false, disk: &disk, wipe_disks: &[], image: None };
    runtime::order(&BootId("BOOT".to_owned()), &Action::Install(setup, &details))
}
