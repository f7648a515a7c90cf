//! Commands that need no daemon.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use muster_core::{
    firmware::{Arch, Efi, LoaderChoice},
    name::MachineName,
    text::byte_size,
};

use super::{arguments::Document, output};
use crate::{
    config::{self, Installer},
    images::{
        self,
        ramdisk::{self, RamdiskOptions},
    },
    render::{Dialect, RuntimeBoot, Urls, runtime, system_files::System},
};

const KEY_PLACEHOLDER: &str = "ssh-ed25519 MUSTER-KEY muster";

pub(super) fn check(path: &Path) -> anyhow::Result<()> {
    let config = config::load(path)?;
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
    let config = config::load(path)?;
    let machine =
        config.machines.get(name).with_context(|| format!("{} declares no machine named {name}", path.display()))?;
    let profile =
        machine.profile.as_ref().with_context(|| format!("{name} has no profile, so it gets an address only"))?;
    let urls = Urls::placeholders(config.server.http_port, name);
    let through_shim = profile.loading.loader == LoaderChoice::Only(Efi::IpxeShim);
    let boot =
        RuntimeBoot { name, profile, urls: &urls, arch: Arch::default(), mac: machine.nics[0].mac, through_shim };
    output::line(&match document {
        Document::Ipxe => boot.script(Dialect::Ipxe)?,
        Document::Grub => boot.script(Dialect::Grub)?,
        _ if profile.installer == Installer::Custom => {
            bail!("{name} has a custom installer, whose only documents are `ipxe` and `grub`")
        }
        Document::Runtime => runtime::script(profile, &urls, KEY_PLACEHOLDER)?,
        Document::UserData => {
            System { machine, profile, domain: config.server.domain.as_ref(), muster_key: KEY_PLACEHOLDER }.user_data()
        }
    })
}

pub(super) fn build_ramdisk(
    path: &Path,
    kernel_version: Option<String>,
    output: Option<PathBuf>,
) -> anyhow::Result<()> {
    let output = match output {
        Some(dir) => dir,
        None => {
            let arch = Arch::from_name(std::env::consts::ARCH)
                .context("this host's architecture cannot netboot from muster")?;
            images::ramdisk_dir(&config::locate(path)?.state_dir, arch)
        }
    };
    let built = ramdisk::build(&RamdiskOptions { kernel_version, output: output.clone() })?;
    let size = byte_size(std::fs::metadata(&built.initrd)?.len());
    output::line(&format!("built a ramdisk of {size} for kernel {} in {}", built.kernel_version, output.display()))
}
