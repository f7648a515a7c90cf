//! A validated configuration. Every name in it refers to something that exists.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    net::{Ipv4Addr, SocketAddr},
    ops::RangeInclusive,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use hickory_proto::rr::{Name, RData};
use ipnet::Ipv4Net;
use muster_core::{
    cluster::{HostPort, Marks, Role},
    dhcp::{Extras, Services},
    digest::Sha256,
    disk::DiskHint,
    firmware::{DiskBoot, Efi, LoaderChoice},
    lifecycle::Timeouts,
    mac::MacAddr,
    name::{ClusterName, ImageName, MachineName, NetworkName, ProfileName, WebhookName},
    power::PowerState,
};
use russh::keys::PublicKey;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Installer, Networking, Server, System, Templates, ignition::IgnitionFile};

#[derive(Debug, Clone)]
pub struct Config {
    /// The main one.
    pub file: PathBuf,
    pub server: Server,
    pub dns: Dns,
    pub pace: super::Pace,
    pub host_leases: Option<super::HostLeases>,
    pub face: Option<super::Face>,
    pub api: Option<super::Api>,
    pub webhooks: BTreeMap<WebhookName, Arc<super::Webhook>>,
    pub networks: BTreeMap<NetworkName, Arc<Network>>,
    pub images: BTreeMap<ImageName, Arc<Image>>,
    pub profiles: BTreeMap<ProfileName, Arc<Profile>>,
    pub clusters: BTreeMap<ClusterName, Arc<Cluster>>,
    pub machines: BTreeMap<MachineName, Arc<Machine>>,
    pub machines_by_mac: HashMap<MacAddr, Arc<Machine>>,
}

/// Its names are all fully qualified and in lower case.
#[derive(Debug, Clone)]
pub struct Dns {
    /// `None` without `server.domain`.
    pub zone: Option<Zone>,
    /// In seconds.
    pub ttl: u32,
    pub forwarders: Forwarders,
    /// Inside the zone or not. A CNAME is alone under its name.
    pub records: BTreeMap<Name, Vec<RData>>,
}

#[derive(Debug, Clone)]
pub struct Zone {
    pub domain: Name,
    pub name_server: Name,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Forwarders {
    None,
    Listed(Vec<SocketAddr>),
    /// Those of a file in the format of resolv.conf.
    File(PathBuf),
}

#[derive(Debug, Clone)]
pub struct Network {
    pub name: NetworkName,
    /// `None` for a network behind a relay, which then has a `subnet`.
    pub interface: Option<String>,
    /// Where it is not given, the interface's address tells.
    pub subnet: Option<Ipv4Net>,
    pub dhcp: DhcpMode,
    /// Without a range, only reservations are answered.
    pub range: Option<RangeInclusive<Ipv4Addr>>,
    pub gateway: Option<Ipv4Addr>,
    /// The resolvers that DHCP names. `None` names muster, where it serves DNS.
    pub dns: Option<Vec<Ipv4Addr>>,
    pub lease_time: Duration,
    pub dhcp_options: Extras,
    pub probe: bool,
    /// Whether undeclared machines are given our ramdisk.
    pub discovery: bool,
    pub services: Services,
    /// Nobody asked for DNS by name, so muster does without if another program has the port.
    pub dns_is_optional: bool,
    pub tftp_block_size: Option<u16>,
    /// A web server or cache that sends its machines the large files.
    pub mirror: Option<Url>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DhcpMode {
    Server,
    Proxy,
    Off,
}

#[derive(Debug)]
pub struct Image {
    pub name: ImageName,
    /// It and `version` win over what the image tells of itself.
    pub distribution: Option<super::Distribution>,
    pub version: Option<String>,
    pub files: ImageFiles,
    pub signed: SignedLoaders,
}

impl Image {
    /// How many initrds its kernel is started with.
    pub fn initrd_count(&self) -> usize {
        match &self.files {
            ImageFiles::Kernel { initrds, .. } => initrds.len(),
            ImageFiles::Iso { own, .. } | ImageFiles::Tree { own, .. } => own.initrds.len().max(1),
            ImageFiles::Disk { .. } | ImageFiles::Stream { .. } => 1,
        }
    }
}

/// What Secure Boot starts a kernel through, in place of the host's own.
#[derive(Debug, Clone, Default)]
pub struct SignedLoaders {
    pub shim: Option<Source>,
    pub grub: Option<Source>,
}

#[derive(Debug)]
pub enum ImageFiles {
    /// `sha256` is that of the file as it lies, compressed or not.
    Disk {
        source: Source,
        sha256: Option<Sha256>,
    },
    Kernel {
        kernel: Source,
        initrds: Vec<Source>,
        /// The root file system of a live CoreOS.
        rootfs: Option<Source>,
    },
    Iso {
        source: Source,
        sha256: Option<Sha256>,
        own: OwnBootFiles,
    },
    /// What an ISO holds, as a folder or on a web server.
    Tree {
        source: Source,
        own: OwnBootFiles,
    },
    /// CoreOS stream metadata.
    Stream {
        source: Source,
    },
}

impl ImageFiles {
    /// The key that gives this kind of image.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Disk { .. } => "disk_image",
            Self::Kernel { .. } => "kernel",
            Self::Iso { .. } => "iso",
            Self::Tree { .. } => "tree",
            Self::Stream { .. } => "stream",
        }
    }

    /// The value of that key.
    pub fn source(&self) -> &Source {
        match self {
            Self::Kernel { kernel, .. } => kernel,
            Self::Disk { source, .. }
            | Self::Iso { source, .. }
            | Self::Tree { source, .. }
            | Self::Stream { source } => source,
        }
    }
}

/// What boots in place of the kernel or initrd of an ISO or tree.
#[derive(Debug, Default)]
pub struct OwnBootFiles {
    pub kernel: Option<Source>,
    pub initrds: Vec<Source>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// Always absolute.
    Path(PathBuf),
    /// HTTP or HTTPS.
    Url(Url),
}

/// It never repeats the URL, which may hold credentials.
#[derive(Debug, thiserror::Error)]
pub enum BadUrl {
    #[error("muster does not fetch {0} URLs")]
    Scheme(String),
    #[error("this is not a valid URL: {0}")]
    Syntax(url::ParseError),
}

impl Source {
    pub const HOW_TO_WRITE: &str = "give a path, or a URL that starts with http:// or https://";

    /// `None` where `text` is meant as a path.
    pub fn url(text: &str) -> Result<Option<Self>, BadUrl> {
        let lower = text.to_ascii_lowercase();
        if !(text.contains("://") || lower.starts_with("http:") || lower.starts_with("https:")) {
            return Ok(None);
        }
        match Url::parse(text).map_err(BadUrl::Syntax)? {
            url if matches!(url.scheme(), "http" | "https") => Ok(Some(Self::Url(url))),
            url => Err(BadUrl::Scheme(url.scheme().to_owned())),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(out),
            // The user name, password and query may be credentials.
            Self::Url(url) => write!(out, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

/// A profile, with one machine's overrides applied.
#[derive(Debug, Clone)]
pub struct Profile {
    /// `None` for a machine that gives `installer` and `image` itself.
    pub name: Option<ProfileName>,
    pub installer: Installer,
    pub image: Arc<Image>,
    pub ssh_keys: Vec<PublicKey>,
    /// One word each, free of white space and of anything that iPXE would interpret.
    pub kernel_args: Vec<String>,
    /// The same, for the installer alone.
    pub installer_args: Vec<String>,
    pub disk: Option<DiskHint>,
    pub wipe_disks: Vec<DiskHint>,
    /// Refuses every order to install.
    pub protected: bool,
    /// How long the runtime waits for its order by SSH before it asks over HTTP. `None`: never.
    pub http_order_after: Option<Duration>,
    pub timeouts: Timeouts,
    pub loading: Loading,
    pub foreign: super::Foreign,
    pub networking: Networking,
    pub ignition_files: Vec<IgnitionFile>,
    pub system: System,
    pub templates: Templates,
    pub steps: super::Steps,
}

/// How a machine gets from its firmware to its kernel, or to its disk.
#[derive(Debug, Clone)]
pub struct Loading {
    pub loader: LoaderChoice,
    pub signed: SignedLoaders,
    pub disk_boot: DiskBoot,
    pub exit_code: u8,
    pub offer_delay: Duration,
}

impl Profile {
    /// Where the profile or its image has a loader of its own.
    pub fn own_loader(&self, program: Efi) -> Option<&Source> {
        [&self.loading.signed, &self.image.signed].into_iter().find_map(|signed| match program {
            Efi::Shim => signed.shim.as_ref(),
            Efi::Grub => signed.grub.as_ref(),
            _ => None,
        })
    }
}

#[derive(Debug)]
pub struct Cluster {
    pub name: ClusterName,
    pub version: Option<String>,
    /// Where nodes talk to each other.
    pub network: Option<NetworkName>,
    pub access: super::Access,
    /// Where nodes reach the API server, in place of what the cluster says.
    pub api_endpoint: Option<HostPort>,
    /// Every node has a proxy for the API server on its loopback.
    pub node_local_proxy: bool,
    pub balancing: super::Balancing,
    pub blueprint: super::Blueprint,
    /// `None` for kubeadm.
    pub openshift: Option<super::Openshift>,
    pub steps: super::Steps,
}

#[derive(Debug)]
pub struct Machine {
    pub name: MachineName,
    /// Where it is declared.
    pub file: PathBuf,
    /// Never empty.
    pub nics: Vec<Nic>,
    pub profile: Option<Arc<Profile>>,
    /// Its profile's key, or its own where it has no profile.
    pub is_protected: bool,
    pub membership: Option<Membership>,
    /// The cluster that names it as its `bootstrap`.
    pub bootstraps: Option<Arc<Cluster>>,
    pub bmc: Option<Arc<super::Bmc>>,
    /// What muster keeps its power at. It and `vm` come only with a `bmc`.
    pub power: Option<PowerState>,
    pub vm: Option<super::Vm>,
    pub dhcp_options: Extras,
}

#[derive(Debug, Clone)]
pub struct Nic {
    pub mac: MacAddr,
    /// The reserved address.
    pub ip: Option<Ipv4Addr>,
    pub network: Option<NetworkName>,
    /// Whether DHCP gives this card the gateway: true for all, unless one card claims it.
    pub default_route: bool,
}

#[derive(Debug, Clone)]
pub struct Membership {
    pub cluster: Arc<Cluster>,
    pub role: Role,
    pub marks: Marks,
}
