//! `muster init`: a first configuration, from flags and from questions.

mod destination;
mod draft;
mod keys;
mod network;

use std::{fs, net::Ipv4Addr, path::Path};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempfile::NamedTempFile;

use super::{doctor, output, questions};
use crate::{
    config::{self, Config, Distribution, Image, Source},
    doctor::{Patient, first_obstacles},
    images,
    net::LinkWatcher,
    render,
};
use destination::Destination;
use draft::{Draft, ImageFile};

const ISO_INSTALLERS: [&str; 4] = ["kickstart", "preseed", "autoinstall", "ignition"];

#[derive(Args)]
pub(super) struct Flags {
    /// The interface that the machines are on
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
    /// The addresses to hand out [default: a part of the interface's subnet]
    #[arg(long, value_name = "FIRST-LAST")]
    range: Option<String>,
    /// The network's router
    #[arg(long, value_name = "ADDRESS")]
    gateway: Option<Ipv4Addr>,
    /// The network has a DHCP server already: only add to its answers
    #[arg(long, conflicts_with_all = ["range", "gateway"])]
    proxy: bool,
    /// Hand out addresses without looking for another DHCP server
    #[arg(long, conflicts_with = "proxy")]
    ignore_other_dhcp: bool,
    /// The machines' DNS domain
    #[arg(long)]
    domain: Option<String>,
    /// A distribution's ISO to install from
    #[arg(long, value_name = "PATH|URL")]
    iso: Option<String>,
    /// The ISO's installer [default: what the ISO holds]
    #[arg(long, requires = "iso", conflicts_with = "disk_image", value_parser = ISO_INSTALLERS)]
    installer: Option<String>,
    /// A raw disk image to install
    #[arg(long, value_name = "PATH|URL", conflicts_with = "iso")]
    disk_image: Option<String>,
    /// Replace the file even if it has been edited
    #[arg(long)]
    force: bool,
}

pub(super) async fn run(path: &Path, flags: Flags) -> Result<()> {
    let new_folders: Vec<&Path> = path.ancestors().skip(1).take_while(|it| it.symlink_metadata().is_err()).collect();
    // Only an empty one goes.
    write(path, flags).await.inspect_err(|_| new_folders.iter().for_each(|folder| drop(fs::remove_dir(folder))))
}

async fn write(path: &Path, flags: Flags) -> Result<()> {
    // Before any question, so that nobody answers them all in vain. Not kept, as Ctrl-C would leave its draft behind.
    Destination::claim(path, flags.force)?;

    let links = LinkWatcher::open()?.links().await?;
    let mut draft = Draft {
        network: network::settle(&flags, &links).await?,
        domain: questions::unless_given(flags.domain, "DNS domain of the machines", None)?,
        image: image(flags.iso, flags.disk_image)?,
        installer: None,
        ssh_keys: keys::of_invoking_user(),
    };
    let destination = Destination::claim(path, flags.force)?;
    let file = destination.draft();
    if draft.has_credentials() {
        destination.close_to_others()?;
    }
    let without_profile = try_out(&draft, file)?;
    network::check_fit(&without_profile, &links)?;
    if let Some(image) = own_image(&without_profile).filter(|image| matches!(image.files.source(), Source::Path(_))) {
        images::check_readable(&without_profile.server.state_dir, image)?;
    }
    draft.installer = match &draft.image {
        None => None,
        Some(ImageFile::Disk(_)) => Some("disk-image".to_owned()),
        Some(ImageFile::Iso(_)) => Some(flags.installer.map_or_else(|| iso_installer(&without_profile), Ok)?),
    };
    render::check(&try_out(&draft, file)?).inspect_err(|_| {
        eprintln!("muster: wrote nothing; give another image, or give none and add it to the file with these mends:");
    })?;

    destination.commit()?;
    output::line(&format!("wrote {}", path.display()))?;
    draft.notes().iter().try_for_each(|note| output::line(note))?;
    tell_what_is_next(&draft, &Patient::admit(path).await?)
}

fn tell_what_is_next(draft: &Draft, patient: &Patient) -> Result<()> {
    let obstacles: String = first_obstacles(patient).iter().map(doctor::text).collect();
    if !obstacles.is_empty() {
        output::line(&format!("\nthese are in the way:\n{obstacles}"))?;
    }
    let ramdisk = matches!(draft.image, Some(ImageFile::Disk(_))).then(|| patient.muster("image ramdisk"));
    let commands = ramdisk.into_iter().chain([patient.muster("doctor"), patient.start_command()]);
    let commands: String = commands.map(|command| format!("    {}{command}\n", doctor::sudo())).collect();
    let image = if draft.image.is_none() { "name an image and " } else { "" };
    output::line(&format!("\nnext, {image}declare your machines in the file, and run:\n{commands}"))
}

fn try_out(draft: &Draft, file: &NamedTempFile) -> Result<Config> {
    fs::write(file, draft.to_string()).with_context(|| format!("cannot write {}", file.path().display()))?;
    Ok(config::load(file.path()).map_err(|problems| problems.without_file(file.path(), draft::flag_of))?)
}

fn image(iso: Option<String>, disk_image: Option<String>) -> Result<Option<ImageFile>> {
    let is_iso = iso.is_some();
    let is_asked = !is_iso && disk_image.is_none();
    let question = "ISO or raw disk image to install, as a path or URL";
    questions::until_good(iso.or(disk_image), question, |given| {
        let Some(given) = given else { return Ok(None) };
        let is_iso =
            is_iso || (is_asked && given.split('?').next().is_some_and(|it| it.to_lowercase().ends_with(".iso")));
        let source = if given.contains("://") { given } else { existing_file(&given)? };
        Ok(Some(if is_iso { ImageFile::Iso(source) } else { ImageFile::Disk(source) }))
    })
}

/// Absolute, since the configuration would start a relative path at its own folder.
fn existing_file(given: &str) -> Result<String> {
    // No shell has expanded the answer to a question.
    let at_home = given.strip_prefix("~/").and_then(|rest| Some(keys::invoking_home()?.join(rest)));
    let path = std::path::absolute(at_home.unwrap_or(given.into())).context("the image's path is empty")?;
    let found = path.metadata().with_context(|| format!("cannot read the image {}", path.display()))?;
    ensure!(!found.is_dir(), "{} is a folder; give the image's file", path.display());
    path.into_os_string().into_string().ok().context("the image's path is not UTF-8; move it to one that is")
}

fn own_image(config: &Config) -> Option<&Image> {
    config.images.values().find(|image| image.name.to_string() == draft::IMAGE).map(AsRef::as_ref)
}

fn iso_installer(config: &Config) -> Result<String> {
    let image = own_image(config);
    let Some(release) = image.and_then(|image| images::known_release(&config.server.state_dir, image)) else {
        let question = format!("The ISO's installer ({})", ISO_INSTALLERS.join(", "));
        return questions::ask(&question, None)?.with_context(|| {
            format!(
                "cannot tell which system the ISO holds, as it is a URL or of no known distribution; \
                 add --installer with one of {}",
                ISO_INSTALLERS.join(", ")
            )
        });
    };
    let installer = match release.distribution {
        Distribution::Debian => "preseed",
        Distribution::Ubuntu => "autoinstall",
        coreos if coreos.is_coreos() => "ignition",
        _ => "kickstart",
    };
    Ok(installer.to_owned())
}
