//! The script that boots our ramdisk with nothing to install: for a rescue, or for discovery.

use muster_core::{firmware::Arch, mac::MacAddr, name::MachineName};
use serde_json::json;

use super::{
    BootFile, Dialect, RenderError, Urls,
    language::{Language, Template},
};
use crate::config::{Installer, Profile};

const IPXE: Template =
    Template { name: "rescue.ipxe", language: Language::Ipxe, source: include_str!("../../../../ipxe/rescue.ipxe.j2") };
const GRUB: Template =
    Template { name: "rescue.grub", language: Language::Grub, source: include_str!("../../../../ipxe/rescue.grub.j2") };

pub struct RescueBoot<'a> {
    pub name: &'a MachineName,
    pub profile: Option<&'a Profile>,
    pub urls: &'a Urls,
    pub arch: Arch,
    /// The card that is booting.
    pub mac: MacAddr,
    pub through_shim: bool,
}

impl RescueBoot<'_> {
    pub fn script(&self, dialect: Dialect) -> Result<String, RenderError> {
        let Self { name, urls, arch, mac, .. } = *self;
        let [kernel, initrd] = [BootFile::Kernel, BootFile::Initrd(0)].map(|file| Urls::ramdisk_path(arch, file));
        let card = MachineName::of_card(mac);
        let mut arguments =
            vec![format!("muster.status={}", urls.status()), format!("muster.runtime={}", urls.rescue_runtime())];
        arguments.extend(self.profile.into_iter().flat_map(kernel_args));
        match dialect {
            Dialect::Ipxe => IPXE.render(&json!({
                "name": name,
                "origin": urls.origin(),
                "kernel": kernel,
                "initrd": initrd,
                "arguments": arguments,
                "shim_url": self.through_shim.then(|| urls.shim(arch)),
                "script_url": urls.script_of(&card, arch),
            })),
            Dialect::Grub => {
                let way =
                    |device| json!({"kernel": format!("{device}{kernel}"), "initrd": format!("{device}{initrd}")});
                let (ways, bootif) = (urls.grub_devices().map(way), format!("BOOTIF=01-{card}"));
                GRUB.render(&json!({"name": name, "ways": ways, "bootif": bootif, "arguments": arguments}))
            }
        }
    }
}

/// What is meant for another system could keep ours from starting, or have it write.
fn kernel_args(profile: &Profile) -> impl Iterator<Item = String> {
    let is_for_us = |argument: &&String| profile.installer == Installer::DiskImage || argument.starts_with("console=");
    let console = profile.system.serial_console.iter().flat_map(|console| console.kernel_args());
    console.chain(profile.kernel_args.iter().chain(&profile.installer_args).filter(is_for_us).cloned())
}
