//! The script that iPXE or GRUB runs.

use muster_core::{
    firmware::{Arch, Efi, LoaderChoice},
    mac::MacAddr,
    name::{Domain, MachineName},
};
use serde_json::{Value, json};

use super::{
    BootFile, RenderError, Setup, Urls, autoinstall, ignition, kickstart,
    language::{Language, Template, code},
    preseed,
};
use crate::config::{Installer, Loading, Profile};

macro_rules! template {
    ($name:literal, $language:expr) => {
        Template { name: $name, language: $language, source: include_str!(concat!("../../../../ipxe/", $name, ".j2")) }
    };
}

/// dracut waits 10 seconds for a link, and a port that first tries LACP can take 70.
pub(super) const DRACUT_NETWORK: [&str; 4] =
    ["ip=dhcp", "rd.neednet=1", "rd.net.timeout.carrier=120", "rd.net.timeout.dhcp=120"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Ipxe,
    Grub,
}

impl Dialect {
    /// For a loader that was not told whose it is: asks for the script of the card that booted.
    pub fn entry(self) -> &'static str {
        match self {
            Self::Ipxe => include_str!("../../../../ipxe/entry.ipxe"),
            Self::Grub => include_str!("../../../../ipxe/entry.grub"),
        }
    }

    pub fn boot_disk(self, name: &str, loading: &Loading) -> Result<String, RenderError> {
        let template = match self {
            Self::Ipxe => template!("disk.ipxe", Language::Ipxe),
            Self::Grub => template!("disk.grub", Language::Grub),
        };
        template.render(&json!({"name": name, "disk_boot": loading.disk_boot, "exit_code": loading.exit_code}))
    }
}

/// One boot of a machine's installer.
pub struct RuntimeBoot<'a> {
    pub name: &'a MachineName,
    pub domain: Option<&'a Domain>,
    pub profile: &'a Profile,
    pub urls: &'a Urls,
    pub arch: Arch,
    /// The card that is booting.
    pub mac: MacAddr,
    /// A signed iPXE starts only what Microsoft signed, unless it is given the distribution's shim.
    pub through_shim: bool,
    /// The arguments of OpenShift's agent, which then boots in place of the profile's installer.
    pub agent: Option<Vec<String>>,
}

impl<'a> RuntimeBoot<'a> {
    /// On x86-64, from the machine's first card.
    pub fn preview(setup: &'a Setup) -> Self {
        let Setup { config, machine, profile, urls, .. } = setup;
        let through_shim = profile.loading.loader == LoaderChoice::Only(Efi::IpxeShim);
        let (name, domain, mac) = (&machine.name, config.server.domain.as_ref(), machine.nics[0].mac);
        Self { name, domain, profile, urls, arch: Arch::default(), mac, through_shim, agent: None }
    }

    pub fn script(&self, dialect: Dialect) -> Result<String, RenderError> {
        match dialect {
            Dialect::Ipxe => self.ipxe(),
            Dialect::Grub => self.grub(),
        }
    }

    fn initrds(&self) -> impl Iterator<Item = BootFile> {
        (0..if self.agent.is_some() { 1 } else { self.profile.image.initrd_count() }).map(BootFile::Initrd)
    }

    /// The same by HTTP and by TFTP.
    fn path(&self, file: BootFile) -> String {
        let query = self.agent.as_ref().map(|_| self.urls.token_query());
        self.urls.boot_path(self.arch, file) + &query.unwrap_or_default()
    }

    fn url(&self, file: BootFile) -> String {
        format!("{}{}", self.urls.origin(), self.path(file))
    }

    /// All but `muster.status`, `initrd` and `BOOTIF`, which each loader writes in its own way.
    fn arguments(&self) -> Vec<String> {
        let profile = self.profile;
        let installer = match profile.installer {
            _ if let Some(agent) = &self.agent => {
                [agent.clone(), vec![format!("coreos.live.rootfs_url={}", self.url(BootFile::Rootfs))]].concat()
            }
            Installer::Kickstart => [kickstart::arguments(self), DRACUT_NETWORK.map(str::to_owned).into()].concat(),
            Installer::Ignition => [ignition::arguments(self), DRACUT_NETWORK.map(str::to_owned).into()].concat(),
            Installer::Preseed => preseed::arguments(self),
            Installer::Autoinstall => autoinstall::arguments(self),
            Installer::DiskImage => vec![format!("muster.runtime={}", self.urls.runtime())],
            Installer::Custom => Vec::new(),
        };
        let console = profile.system.serial_console.iter().flat_map(|console| console.kernel_args());
        let own = profile.kernel_args.iter().chain(&profile.installer_args).cloned();
        installer.into_iter().chain(console).chain(own).collect()
    }

    fn names_boot_card(&self) -> bool {
        self.profile.installer != Installer::Custom && self.agent.is_none()
    }

    fn render(&self, template: Template, mut values: Value) -> Result<String, RenderError> {
        let templates = &self.profile.templates;
        values["name"] = json!(self.name);
        values["vars"] = json!(templates.variables);
        template.render_own(templates.own.get(template.name), &values)
    }

    fn ipxe(&self) -> Result<String, RenderError> {
        let Self { urls, arch, .. } = *self;
        // On UEFI the kernel finds an initrd only by a name that `initrd=` repeats.
        let initrds: Vec<_> =
            self.initrds().map(|file| json!({"name": file.to_string(), "url": self.url(file)})).collect();
        let boot_card = self.names_boot_card().then(|| code("BOOTIF=01-${netX/mac:hexhyp}"));
        let ours = [json!(format!("muster.status={}", urls.status()))].into_iter().chain(boot_card);
        let values = json!({
            "kernel_url": self.url(BootFile::Kernel),
            "initrds": initrds,
            "arguments": Vec::from_iter(ours.chain(self.arguments().into_iter().map(Value::from))),
            "script_url": urls.script(arch),
            "shim_url": self.through_shim.then(|| urls.shim(arch)),
        });
        self.render(Template { name: "ipxe", ..template!("runtime.ipxe", Language::Ipxe) }, values)
    }

    fn grub(&self) -> Result<String, RenderError> {
        let Self { urls, mac, .. } = *self;
        let ways = urls.grub_devices().map(|device| {
            let path = |file| format!("{device}{}", self.path(file));
            json!({"kernel": path(BootFile::Kernel), "initrds": self.initrds().map(path).collect::<Vec<_>>()})
        });
        let boot_card = self.names_boot_card().then(|| format!("BOOTIF=01-{}", mac.to_string().replace(':', "-")));
        let ours = [format!("muster.status={}", urls.status())].into_iter().chain(boot_card);
        let values = json!({"ways": ways, "arguments": Vec::from_iter(ours.chain(self.arguments()))});
        self.render(Template { name: "grub", ..template!("runtime.grub", Language::Grub) }, values)
    }
}
