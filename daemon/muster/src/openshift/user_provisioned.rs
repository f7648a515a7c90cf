//! The method in which muster writes every machine itself, with the Ignition that the installer makes.

use std::path::Path;

use data_encoding::BASE64;
use jiff::Timestamp;
use muster_core::cluster::{Installation, Role};
use serde_json::Value;
use x509_parser::pem::Pem;

use super::{Error, Site, files, install_config, installer::Installer, preflight::Survey};
use crate::config::{ignition::IgnitionFile, openshift::ignition_name};

pub const ROLES: [Option<Role>; 3] = [None, Some(Role::ControlPlane), Some(Role::Worker)];
/// With these, the cluster would try to make machines of its own.
const MACHINE_MANIFESTS: [&str; 3] = [
    "99_openshift-cluster-api_master-machines-",
    "99_openshift-cluster-api_worker-machineset-",
    "99_openshift-machine-api_master-control-plane-machine-set",
];

pub(super) async fn make(
    site: Site<'_>,
    survey: &Survey,
    manifests: &[Value],
    new: &mut Installation,
) -> Result<(), Error> {
    let work = &site.settings.folder.work(new.id);
    let installer = Installer::new(site, work, Some(survey));
    let needs_stream =
        survey.plan.machines().filter_map(|it| it.profile.as_ref()).any(|it| site.settings.is_own_stream(&it.image));
    new.version = match site.settings.install_dir.is_none() || needs_stream {
        true => Some(installer.version().await?),
        false => site.cluster.version.clone(),
    };
    if let (None, Some(version)) = (&site.settings.install_dir, &new.version) {
        files::write(&work.join("install-config.yaml"), install_config::render(site, survey, version).expose())?;
        installer.run("create manifests").await?;
        let folder = work.join("openshift");
        for entry in folder.read_dir().map_err(Error::file("read", &folder))?.flatten() {
            if MACHINE_MANIFESTS.iter().any(|start| entry.file_name().to_string_lossy().starts_with(start)) {
                files::remove(&entry.path())?;
            }
        }
        files::of_manifests(manifests).try_for_each(|(name, text)| files::write(&folder.join(name), text))?;
        installer.run("create ignition-configs").await?;
    }
    let made = site.settings.install_dir.as_deref().unwrap_or(work);
    for role in ROLES {
        let path = made.join(ignition_name(role));
        let text = files::read(&path)?;
        IgnitionFile::parse(&text).map_err(|flaw| Error::unusable(&path, flaw))?;
        match role {
            None => new.expires = check_certificates(&path, &text, site.app.tracker.clock().now)?,
            Some(_) => check_pointer(site, &path, &text)?,
        }
        files::write(&work.join(ignition_name(role)), text)?;
    }
    if needs_stream {
        installer.save_stream().await?;
    }
    files::take_credentials(made, new)
}

/// Returns when the first of them ends.
fn check_certificates(path: &Path, bootstrap: &str, now: Timestamp) -> Result<Option<Timestamp>, Error> {
    let config: Value = serde_json::from_str(bootstrap).unwrap_or_default();
    let is_certificate = |file: &&Value| {
        file["path"].as_str().is_some_and(|it| it.starts_with("/opt/openshift/tls/") && it.ends_with(".crt"))
    };
    let bundles =
        config["storage"]["files"].as_array().into_iter().flatten().filter(is_certificate).filter_map(|file| {
            BASE64.decode(file["contents"]["source"].as_str()?.split_once("base64,")?.1.as_bytes()).ok()
        });
    let end = |pem: Pem| Timestamp::from_second(pem.parse_x509().ok()?.validity().not_after.timestamp()).ok();
    match bundles.filter_map(|bundle| Pem::iter_from_buffer(&bundle).map_while(Result::ok).filter_map(end).min()).min()
    {
        Some(at) if at <= now => Err(Error::Expired { path: path.to_owned(), at }),
        first => Ok(first),
    }
}

fn check_pointer(Site { cluster, settings, .. }: Site, path: &Path, text: &str) -> Result<(), Error> {
    let config: Value = serde_json::from_str(text).unwrap_or_default();
    let source = config["ignition"]["config"]["merge"][0]["source"].as_str().and_then(|it| url::Url::parse(it).ok());
    let ours = [
        format!("api-int.{}", settings.domain),
        cluster.balancing.api_vip.map(|it| it.to_string()).unwrap_or_default(),
    ];
    match source.as_ref().and_then(url::Url::host_str) {
        Some(host) if !ours.iter().any(|it| it == host) => {
            let why =
                format!("it points to {host}, and not to {}; correct the cluster's name or `base_domain`", ours[0]);
            Err(Error::unusable(path, why))
        }
        _ => Ok(()),
    }
}
