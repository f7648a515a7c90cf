//! The script that iPXE or GRUB runs.

use muster_core::{firmware::Arch, mac::MacAddr, name::MachineName};
use serde_json::json;

use super::{
    BootFile, RenderError, Urls,
    language::{Language, Template},
};
use crate::config::{Installer, Loading, Profile};

macro_rules! template {
    ($name:literal, $language:expr) => {
        Template { name: $name, language: $language, source: include_str!(concat!("../../../../ipxe/", $name, ".j2")) }
    };
}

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
    pub profile: &'a Profile,
    pub urls: &'a Urls,
    pub arch: Arch,
    /// The card that is booting.
    pub mac: MacAddr,
    /// A signed iPXE starts only what Microsoft signed, unless it is given the distribution's shim.
    pub through_shim: bool,
}

impl RuntimeBoot<'_> {
    pub fn script(&self, dialect: Dialect) -> Result<String, RenderError> {
        match dialect {
            Dialect::Ipxe => self.ipxe(),
            Dialect::Grub => self.grub(),
        }
    }

    fn initrds(&self) -> impl Iterator<Item = BootFile> {
        (0..self.profile.image.initrd_count()).map(BootFile::Initrd)
    }

    fn runtime_url(&self) -> Option<String> {
        (self.profile.installer == Installer::DiskImage).then(|| self.urls.runtime())
    }

    fn ipxe(&self) -> Result<String, RenderError> {
        let Self { name, urls, arch, .. } = *self;
        // On UEFI the kernel finds an initrd only by a name that `initrd=` repeats.
        let initrds: Vec<_> =
            self.initrds().map(|file| json!({"name": file.to_string(), "url": urls.boot_file(arch, file)})).collect();
        template!("runtime.ipxe", Language::Ipxe).render(&json!({
            "name": name,
            "kernel_url": urls.boot_file(arch, BootFile::Kernel),
            "initrds": initrds,
            "status_url": urls.status(),
            "runtime_url": self.runtime_url(),
            "script_url": urls.script(arch),
            "shim_url": self.through_shim.then(|| urls.shim(arch)),
            "kernel_args": self.profile.kernel_args,
        }))
    }

    fn grub(&self) -> Result<String, RenderError> {
        let Self { name, urls, arch, mac, .. } = *self;
        let ways = urls.grub_devices().map(|device| {
            let path = |file| format!("{device}{}", urls.boot_path(arch, file));
            json!({"kernel": path(BootFile::Kernel), "initrds": self.initrds().map(path).collect::<Vec<_>>()})
        });
        let mut arguments = vec![format!("muster.status={}", urls.status())];
        if let Some(url) = self.runtime_url() {
            arguments
                .extend([format!("muster.runtime={url}"), format!("BOOTIF=01-{}", mac.to_string().replace(':', "-"))]);
        }
        arguments.extend(self.profile.kernel_args.iter().cloned());
        template!("runtime.grub", Language::Grub).render(&json!({"name": name, "ways": ways, "arguments": arguments}))
    }
}
