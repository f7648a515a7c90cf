//! The configuration that muster gets in the lab: one network, one profile, one machine.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::lab::{BRIDGE, SERVER_IP};
use crate::{ControlPlane, Guest, artefacts};

pub const NODE: &str = "node1";
pub const NODE_MAC: &str = "52:54:00:12:34:56";
pub const NODE_IP: &str = "192.168.25.11";

/// The console, then what spares an emulated CPU time and a flaky timer check.
const QUICK_BOOT: [&str; 5] = ["console=ttyS0", "quiet", "mitigations=off", "cryptomgr.notests", "no_timer_check"];

/// What the profile installs.
enum System {
    DiskImage(Guest),
    Other { installer: String, image_lines: String },
}

pub struct Site {
    system: System,
    kubeconfig: Option<PathBuf>,
    dhcp: &'static str,
    cards: String,
    loaders: Vec<PathBuf>,
    profile_lines: Vec<String>,
    machine_lines: Vec<String>,
    tables: Vec<String>,
}

impl Site {
    /// [`NODE`] is to get `guest`, through the profile `node`.
    pub fn new(guest: Guest) -> Self {
        Self::of(System::DiskImage(guest))
    }

    /// [`NODE`] is to boot `installer` from `[image.live]`, which holds `image_lines`.
    pub fn with_installer(installer: &str, image_lines: &str) -> Self {
        Self::of(System::Other { installer: installer.to_owned(), image_lines: image_lines.to_owned() })
    }

    fn of(system: System) -> Self {
        Self {
            system,
            kubeconfig: None,
            dhcp: "server",
            cards: format!("mac = {NODE_MAC:?}\nip = {NODE_IP:?}"),
            loaders: Vec::new(),
            profile_lines: Vec::new(),
            machine_lines: Vec::new(),
            tables: Vec::new(),
        }
    }

    /// Makes the machine a worker of the cluster `demo`.
    pub fn joining(mut self, control_plane: &ControlPlane) -> Self {
        self.kubeconfig = Some(control_plane.kubeconfig());
        self.machine(r#"cluster = "demo""#).machine(r#"role = "worker""#)
    }

    pub fn dhcp(self, dhcp: &'static str) -> Self {
        Self { dhcp, ..self }
    }

    /// Replaces the machine's `mac` and `ip`.
    pub fn cards(self, lines: &str) -> Self {
        Self { cards: lines.to_owned(), ..self }
    }

    /// Adds a folder that is searched before the recent iPXE.
    pub fn loaders(mut self, folder: PathBuf) -> Self {
        self.loaders.push(folder);
        self
    }

    /// Adds a line to `[profile.node]`.
    pub fn profile(mut self, line: &str) -> Self {
        self.profile_lines.push(line.to_owned());
        self
    }

    /// Adds a line to `[machine.node1]`.
    pub fn machine(mut self, line: &str) -> Self {
        self.machine_lines.push(line.to_owned());
        self
    }

    /// Adds a whole table, such as another machine.
    pub fn table(mut self, table: &str) -> Self {
        self.tables.push(table.to_owned());
        self
    }

    pub(crate) fn to_toml(&self, state_dir: &Path, socket: &Path) -> Result<String> {
        let ipxe = artefacts::ipxe()?;
        let (installer, name, image, kernel_args) = match &self.system {
            System::DiskImage(guest) => {
                let image = guest.image()?;
                let lines = format!("disk_image = {:?}\nsha256 = {:?}", image.path, image.sha256);
                ("disk-image", guest.name(), lines, &QUICK_BOOT[..1])
            }
            System::Other { installer, image_lines } => (&installer[..], "live", image_lines.clone(), &QUICK_BOOT[..]),
        };
        let (dhcp, cards, loaders) = (self.dhcp, &self.cards, [&self.loaders[..], &[ipxe]].concat());
        let cluster = self.kubeconfig.as_ref().map_or_else(String::new, |kubeconfig| {
            format!("[cluster.demo]\nkind = \"kubeadm\"\nkubeconfig = {kubeconfig:?}\n")
        });
        let [profile, machine, tables] =
            [&self.profile_lines, &self.machine_lines, &self.tables].map(|lines| lines.join("\n"));
        Ok(format!(
            r#"[server]
domain = "lab.example.com"
state_dir = {state_dir:?}
socket = {socket:?}
ipxe_dirs = {loaders:?}

[dns]
forwarders = []

[network.lab]
interface = "{BRIDGE}"
dhcp = "{dhcp}"
range = "192.168.25.100-192.168.25.199"
gateway = "{SERVER_IP}"

[image.{name}]
{image}

[profile.node]
installer = "{installer}"
image = "{name}"
kernel_args = {kernel_args:?}
{profile}

{cluster}
[machine.{NODE}]
{cards}
profile = "node"
{machine}

{tables}
"#
        ))
    }
}
