//! The files that tell apt and dnf where a node's packages are. Every one is checked by its signature.

use url::Url;

use super::Settings;
use crate::config::Origin;

const KUBERNETES: &str = "https://pkgs.k8s.io";
const DOCKER: &str = "https://download.docker.com";
const APT_SOURCES_FILE: &str = "/etc/apt/sources.list.d/muster-kubernetes.sources";
const APT_KEY_FILE: &str = "/etc/apt/keyrings/muster-kubernetes.asc";
/// Stands for the minor version in a mirror that is laid out otherwise than upstream.
const MINOR: &str = "$minor";

pub(super) fn kubernetes(origin: &Origin, version: &str) -> Settings {
    // Each minor version has repositories of its own.
    let minor = version.split('.').take(2).collect::<Vec<_>>().join(".");
    let folder = |root: String| match root.contains(MINOR) {
        true => root.replace(MINOR, &minor),
        false => format!("{root}/core:/stable:/v{minor}"),
    };
    let site = Site::of(origin, KUBERNETES);
    let (url, shown) = (folder(site.url), folder(site.shown));
    let dnf =
        dnf_file("muster-kubernetes", origin, &format!("{url}/rpm/"), &format!("{url}/rpm/repodata/repomd.xml.key"));
    vec![
        ("SOURCES_MODE", site.mode.to_owned()),
        ("PACKAGE_KEY", origin.key.as_deref().unwrap_or_default().to_owned()),
        ("APT_KEY_URL", format!("{shown}/deb/Release.key")),
        ("APT_KEY_FILE", APT_KEY_FILE.to_owned()),
        ("APT_SOURCES_FILE", APT_SOURCES_FILE.to_owned()),
        ("APT_SOURCES", format!("Types: deb\nURIs: {url}/deb/\nSuites: /\nSigned-By: {APT_KEY_FILE}")),
        ("DNF_KUBERNETES", dnf),
        ("DNF_HELD", "kubeadm kubelet kubectl cri-tools kubernetes-cni".to_owned()),
        ("PACKAGE_SOURCE", shown),
    ]
}

pub(super) fn containerd(origin: &Origin) -> Settings {
    let Site { url, shown, mode } = Site::of(origin, DOCKER);
    let packages = format!("{url}/linux/centos/$releasever/$basearch/stable");
    let dnf = dnf_file("muster-containerd", origin, &packages, &format!("{url}/linux/centos/gpg"));
    vec![
        ("CONTAINERD_MODE", mode.to_owned()),
        ("CONTAINERD_KEY", origin.key.as_deref().unwrap_or_default().to_owned()),
        ("CONTAINERD_SOURCE", shown),
        ("DNF_CONTAINERD", format!("{dnf}\nincludepkgs=containerd.io")),
    ]
}

struct Site {
    url: String,
    /// Without its login.
    shown: String,
    /// Of the file that names it.
    mode: &'static str,
}

impl Site {
    fn of(origin: &Origin, upstream: &str) -> Self {
        let bare = |text: &str| text.trim_end_matches('/').to_owned();
        let without_login = |url: &Url| format!("{}{}", url.origin().ascii_serialization(), url.path());
        let url = bare(origin.mirror.as_ref().map_or(upstream, Url::as_str));
        let shown = origin.mirror.as_ref().map_or_else(|| url.clone(), |mirror| bare(&without_login(mirror)));
        Self { mode: if url == shown { "644" } else { "600" }, url, shown }
    }
}

fn dnf_file(id: &str, origin: &Origin, packages: &str, published_key: &str) -> String {
    let key = match origin.key {
        Some(_) => &format!("file:///etc/pki/rpm-gpg/{id}.asc"),
        None => published_key,
    };
    format!("[{id}]\nname={id}\nbaseurl={packages}\nenabled=1\ngpgcheck=1\ngpgkey={key}")
}
