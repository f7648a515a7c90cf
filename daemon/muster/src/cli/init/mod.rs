//! `muster init`: a first configuration, from flags and from questions.

mod draft;
mod keys;
mod network;
mod questions;

use std::{
    fs::{self, Permissions},
    net::Ipv4Addr,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempfile::NamedTempFile;

use super::output;
use crate::{
    config::{self, Config, Distribution, Image, Source},
    images,
    net::LinkWatcher,
    render,
};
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
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

pub(super) async fn run(path: &Path, flags: Flags) -> Result<()> {
    let new_folders: Vec<&Path> = path.ancestors().skip(1).take_while(|it| it.symlink_metadata().is_err()).collect();
    // Only an empty one goes.
    write(path, flags).await.inspect_err(|_| new_folders.iter().for_each(|folder| drop(fs::remove_dir(folder))))
}

async fn write(path: &Path, flags: Flags) -> Result<()> {
    let shown = path.display();
    ensure!(flags.force || path.symlink_metadata().is_err(), "{shown} exists already; to replace it, add --force");
    // Before any question, so that nobody answers them all in vain.
    let file = file_beside(path).with_context(|| format!("cannot write {shown}; use sudo, or give --config FILE"))?;

    let links = LinkWatcher::open()?.links().await?;
    let mut draft = Draft {
        network: network::settle(&flags, &links)?,
        domain: questions::unless_given(flags.domain, "DNS domain of the machines", None)?,
        image: image(flags.iso, flags.disk_image)?,
        installer: None,
        ssh_keys: keys::of_invoking_user(),
    };
    if draft.has_credentials() {
        let mode = file.as_file().metadata()?.permissions().mode();
        file.as_file().set_permissions(Permissions::from_mode(mode & 0o640))?;
    }
    let without_profile = try_out(&draft, &file)?;
    network::check_fit(&without_profile, &links)?;
    if let Some(image) = own_image(&without_profile).filter(|image| matches!(image.files.source(), Source::Path(_))) {
        images::check_readable(&without_profile.server.state_dir, image)?;
    }
    draft.installer = match &draft.image {
        None => None,
        Some(ImageFile::Disk(_)) => Some("disk-image".to_owned()),
        Some(ImageFile::Iso(_)) => Some(flags.installer.map_or_else(|| iso_installer(&without_profile), Ok)?),
    };
    render::check(&try_out(&draft, &file)?).inspect_err(|_| {
        eprintln!("muster: wrote nothing; give another image, or give none and add it to the file with these mends:");
    })?;

    file.as_file().sync_all()?;
    if flags.force { file.persist(path) } else { file.persist_noclobber(path) }
        .map_err(|failed| failed.error)
        .with_context(|| format!("cannot write {shown}"))?;
    output::line(&format!("wrote {shown}\n{}", draft.next_steps()))
}

/// In the same folder, so that it is read with the same `conf.d` and takes the file's place in one step.
fn file_beside(path: &Path) -> Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("it is not the name of a file")?;
    fs::create_dir_all(folder)?;
    let permissions = path.metadata().map_or(Permissions::from_mode(0o644), |old| old.permissions());
    Ok(tempfile::Builder::new().prefix("draft-").permissions(permissions).tempfile_in(folder)?)
}

fn try_out(draft: &Draft, file: &NamedTempFile) -> Result<Config> {
    fs::write(file, draft.to_string()).with_context(|| format!("cannot write {}", file.path().display()))?;
    Ok(config::load(file.path()).map_err(|problems| problems.without_file(file.path(), draft::flag_of))?)
}

fn image(iso: Option<String>, disk_image: Option<String>) -> Result<Option<ImageFile>> {
    let is_iso = iso.is_some();
    let is_asked = !is_iso && disk_image.is_none();
    let question = "ISO or raw disk image to install, as a path or URL";
    let Some(given) = questions::unless_given(iso.or(disk_image), question, None)? else { return Ok(None) };
    let is_iso = is_iso || (is_asked && given.split('?').next().is_some_and(|it| it.to_lowercase().ends_with(".iso")));
    let source = if given.contains("://") { given } else { existing_file(&given)? };
    Ok(Some(if is_iso { ImageFile::Iso(source) } else { ImageFile::Disk(source) }))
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
