//! The boot port's URLs, as one machine is to use them.

use std::{fmt, net::SocketAddrV4, str::FromStr};

use muster_core::{digest::Sha256, firmware::Arch, name::MachineName, secret::Secret};

use super::Document;
use crate::config::{Image, ImageFiles, Source};

pub struct Urls {
    host: String,
    port: u16,
    origin: String,
    machine: MachineName,
    token: Secret,
}

impl Urls {
    /// `server` is the address at which the machine reaches muster.
    pub fn new(server: SocketAddrV4, machine: &MachineName, token: &Secret) -> Self {
        Self::at(server.ip().to_string(), server.port(), machine, token.clone())
    }

    /// With placeholders for what only the daemon knows.
    pub fn placeholders(port: u16, machine: &MachineName) -> Self {
        Self::at("SERVER".to_owned(), port, machine, Secret::new("TOKEN".into()))
    }

    fn at(host: String, port: u16, machine: &MachineName, token: Secret) -> Self {
        Self { origin: format!("http://{host}:{port}"), host, port, machine: machine.clone(), token }
    }

    pub fn script(&self, arch: Arch) -> String {
        self.script_of(&self.machine, arch)
    }

    pub fn script_of(&self, whose: &MachineName, arch: Arch) -> String {
        format!("{}/_/boot/{}{whose}.ipxe", self.origin, folder(arch))
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The same by HTTP and by TFTP.
    pub fn ramdisk_path(arch: Arch, file: BootFile) -> String {
        format!("/_/ramdisk/{}{file}", folder(arch))
    }

    pub fn rescue_runtime(&self) -> String {
        format!("{}/_/machines/{}/rescue.sh?token={}", self.origin, self.machine, self.token.expose())
    }

    pub fn shim(&self, arch: Arch) -> String {
        format!("{}/_/machines/{}/boot/{}shim", self.origin, self.machine, folder(arch))
    }

    pub fn boot_file(&self, arch: Arch, file: BootFile) -> String {
        format!("{}{}", self.origin, self.boot_path(arch, file))
    }

    /// The same by HTTP and by TFTP.
    pub fn boot_path(&self, arch: Arch, file: BootFile) -> String {
        format!("/_/machines/{}/boot/{}{file}", self.machine, folder(arch))
    }

    /// What GRUB puts before a path, the faster first.
    pub fn grub_devices(&self) -> [String; 2] {
        [format!("(http,{}:{})", self.host, self.port), format!("(tftp,{})", self.host)]
    }

    pub fn token_query(&self) -> String {
        format!("?token={}", self.token.expose())
    }

    /// For a VM that is a clone of CoreOS.
    pub fn clone_ignition(&self) -> String {
        format!("{}/_/machines/{}/clone.ign{}", self.origin, self.machine, self.token_query())
    }

    pub fn status(&self) -> String {
        format!("{}/{}/status?token={}", self.origin, self.machine, self.token.expose())
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn document(&self, document: Document) -> String {
        format!("{}/_/machines/{}/{document}?token={}", self.origin, self.machine, self.token.expose())
    }

    pub fn runtime(&self) -> String {
        self.document(Document::Runtime)
    }

    pub fn order(&self) -> String {
        format!("{}/_/machines/{}/order?token={}", self.origin, self.machine, self.token.expose())
    }

    /// Where an installer finds the image's packages, without a final slash.
    pub fn repository(&self, image: &Image) -> Option<String> {
        match &image.files {
            ImageFiles::Tree { source: Source::Url(url), .. } if !crate::images::has_credentials(url) => {
                Some(url.as_str().trim_end_matches('/').to_owned())
            }
            ImageFiles::Iso { .. } | ImageFiles::Tree { .. } => Some(format!("{}/_/repo/{}", self.origin, image.name)),
            ImageFiles::Disk { .. } | ImageFiles::Kernel { .. } | ImageFiles::Stream { .. } => None,
        }
    }

    /// The whole ISO. Ubuntu's casper takes only a URL that ends in `.iso`.
    pub fn iso(&self, image: &Image) -> Option<String> {
        matches!(image.files, ImageFiles::Iso { .. }).then(|| format!("{}/_/repo/{}.iso", self.origin, image.name))
    }

    pub fn stored(&self, sha256: Sha256) -> String {
        format!("{}/_/images/{sha256}", self.origin)
    }
}

fn folder(arch: Arch) -> String {
    if arch == Arch::default() { String::new() } else { format!("{arch}/") }
}

/// A file that a machine's script names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BootFile {
    Kernel,
    Initrd(usize),
    /// What a live CoreOS fetches once its initrd runs.
    Rootfs,
}

impl fmt::Display for BootFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel => write!(out, "kernel"),
            Self::Initrd(index) => write!(out, "initrd{index}"),
            Self::Rootfs => write!(out, "rootfs"),
        }
    }
}

impl FromStr for BootFile {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        match name {
            "kernel" => Ok(Self::Kernel),
            "rootfs" => Ok(Self::Rootfs),
            _ => name.strip_prefix("initrd").and_then(|index| index.parse().ok()).map(Self::Initrd).ok_or(()),
        }
    }
}
