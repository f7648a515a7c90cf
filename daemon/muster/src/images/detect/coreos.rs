//! Fedora CoreOS, RHCOS and SCOS.

use std::collections::BTreeMap;

use muster_core::digest::Sha256;
use serde::Deserialize;

use super::{Build, Layout, Member, Probe, plain, pxeboot};
use crate::config::Distribution;

/// What the names of a build's files, and its volume id, begin with.
const PREFIXES: [(&str, Distribution); 3] =
    [("fedora-coreos-", Distribution::Fcos), ("rhcos-", Distribution::Rhcos), ("scos-", Distribution::Scos)];

pub(super) fn live(files: &dyn Probe) -> Option<Layout> {
    // The kernel arguments repeat the volume id, which an unpacked ISO has lost.
    let arguments = files.text("coreos/kargs.json").unwrap_or_default();
    let repeated = arguments.split([' ', '"']).find_map(|word| word.strip_prefix("coreos.liveiso="));
    let (distribution, version) = named(files.label()).or_else(|| named(repeated?)).unzip();
    let rootfs = files.member("images/pxeboot/rootfs.img");
    (distribution.is_some() || rootfs.is_some()).then(|| Layout {
        distribution,
        version: version.and_then(plain),
        builds: vec![Build { rootfs, ..pxeboot(files, None) }],
        ..Layout::default()
    })
}

fn named(name: &str) -> Option<(Distribution, &str)> {
    PREFIXES.into_iter().find_map(|(prefix, distribution)| Some((distribution, name.strip_prefix(prefix)?)))
}

#[derive(Deserialize)]
struct Stream {
    architectures: BTreeMap<String, Architecture>,
}

#[derive(Deserialize)]
struct Architecture {
    artifacts: Platforms,
}

#[derive(Deserialize)]
struct Platforms {
    metal: Option<Metal>,
}

#[derive(Deserialize)]
struct Metal {
    release: String,
    formats: Formats,
}

#[derive(Deserialize)]
struct Formats {
    pxe: Option<Pxe>,
}

#[derive(Deserialize)]
struct Pxe {
    kernel: Artifact,
    initramfs: Artifact,
    rootfs: Artifact,
}

#[derive(Deserialize)]
struct Artifact {
    location: String,
    sha256: Sha256,
}

/// Reads stream metadata. The version is that of x86_64, where architectures differ.
pub(in crate::images) fn stream(json: &[u8]) -> Result<Layout, String> {
    let stream: Stream = serde_json::from_slice(json).map_err(|error| error.to_string())?;
    let mut layout = Layout::default();
    for (arch, Architecture { artifacts }) in stream.architectures {
        let Some(Metal { release, formats: Formats { pxe: Some(pxe) } }) = artifacts.metal else { continue };
        let Some(arch) = plain(&arch) else { continue };
        if layout.builds.is_empty() || arch == "x86_64" {
            layout.distribution = pxe.kernel.location.rsplit('/').next().and_then(named).map(|(it, _)| it);
            layout.version = plain(&release);
        }
        let [kernel, initrd, rootfs] = [pxe.kernel, pxe.initramfs, pxe.rootfs]
            .map(|artifact| Some(Member { path: artifact.location, sha256: Some(artifact.sha256) }));
        layout.builds.push(Build { arch: Some(arch), kernel, initrd, rootfs, shim: None, grub: None });
    }
    if layout.builds.is_empty() {
        return Err("it lists no `pxe` files".to_owned());
    }
    Ok(layout)
}
