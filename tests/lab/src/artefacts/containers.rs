//! The container images of a kubeadm cluster, made of the real programs, since no public registry is in reach.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::debian::{Archive, DEBIAN_12, DEBIAN_13};
use super::kubernetes::{VERSION, kubernetes, scheduler_and_proxy};
use crate::cache::Cache;
use crate::{CommandExt, files, tethered};

/// An emulated CPU would hash and unpack it.
const BALLAST: [&str; 4] = ["usr/share/doc", "usr/share/man", "usr/share/locale", "usr/lib/x86_64-linux-gnu/gconv"];

pub(crate) struct ContainerImage {
    pub(crate) name: &'static str,
    pub(crate) tag: String,
    /// Tar files, from the bottom up. They are not compressed, which spares an emulated CPU.
    pub(crate) layers: Vec<PathBuf>,
}

pub(crate) fn registry_program() -> Result<PathBuf> {
    let name = "docker-registry";
    Ok(DEBIAN_12.files_of(name, &[name], &[("usr/bin/docker-registry", name)])?.join(name))
}

/// All that kubeadm pulls but CoreDNS, and `busybox:1`. etcd has the tag `3.5.16-0`, and kube-proxy has nftables only.
pub(crate) fn container_images() -> Result<Vec<ContainerImage>> {
    let (most, rest, release) = (kubernetes()?, scheduler_and_proxy()?, format!("v{VERSION}"));
    let programs = [
        ("kube-apiserver", release.as_str(), most.join("kube-apiserver")),
        ("kube-controller-manager", &release, most.join("kube-controller-manager")),
        ("kube-scheduler", &release, rest.join("kube-scheduler")),
        ("kube-proxy", &release, rest.join("kube-proxy")),
        ("etcd", "3.5.16-0", super::etcd()?),
    ];
    let layers = Cache::open()?.get("container-layers", (include_str!("containers.rs"), &programs), |out| {
        base_layer(&out.join("base"))?;
        programs.iter().try_for_each(|(name, _, program)| program_layer(name, program, &out.join(name)))
    })?;
    let image = |name, tag: &str, own: Option<PathBuf>| ContainerImage {
        name,
        tag: tag.to_owned(),
        layers: [layers.join("base")].into_iter().chain(own).collect(),
    };
    let images = programs.iter().map(|(name, tag, _)| image(*name, tag, Some(layers.join(name))));
    Ok(images.chain([image("pause", "3.10.1", None), image("busybox", "1", None)]).collect())
}

/// The C library, busybox, and nft for kube-proxy.
fn base_layer(layer: &Path) -> Result<()> {
    let scratch = files::scratch_directory()?;
    let root = scratch.path().join("root");
    Archive::open(DEBIAN_13)?.extract(&["nftables", "busybox-static"], &root)?;
    tethered("rm").arg("-rf").args(BALLAST).current_dir(&root).checked()?;
    // Only what the packages hold is packed, and these links come with a whole system.
    for directory in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{directory}"), scratch.path().join(directory))?;
    }
    let mut tar = tethered("tar");
    tar.current_dir(scratch.path()).arg("-cf").arg(layer).args(["bin", "lib", "lib64", "-C", "root", "usr"]);
    tar.checked().map(drop)
}

fn program_layer(name: &str, program: &Path, layer: &Path) -> Result<()> {
    let scratch = files::scratch_directory()?;
    files::copy(program, &scratch.path().join("usr/local/bin").join(name))?;
    tethered("tar").current_dir(&scratch).arg("-cf").arg(layer).arg("usr").checked().map(drop)
}
