//! The script that iPXE runs.

use muster_core::name::MachineName;
use serde_json::json;

use super::{
    BootFile, RenderError, Urls,
    language::{Language, Template},
};
use crate::config::{ImageFiles, Installer, Profile};

const RUNTIME: Template = Template {
    name: "runtime.ipxe",
    language: Language::Ipxe,
    source: include_str!("../../../../ipxe/runtime.ipxe.j2"),
};
const DISK: Template =
    Template { name: "disk.ipxe", language: Language::Ipxe, source: include_str!("../../../../ipxe/disk.ipxe.j2") };

pub fn boot_runtime(name: &MachineName, profile: &Profile, urls: &Urls) -> Result<String, RenderError> {
    let initrd_count = match &profile.image.files {
        ImageFiles::Kernel { initrds, .. } => initrds.len(),
        ImageFiles::Disk { .. } => 1,
    };
    // On UEFI the kernel finds an initrd only by a name that `initrd=` repeats.
    let initrds: Vec<_> = (0..initrd_count)
        .map(BootFile::Initrd)
        .map(|file| json!({"name": file.to_string(), "url": urls.boot_file(file)}))
        .collect();
    RUNTIME.render(&json!({
        "name": name,
        "kernel_url": urls.boot_file(BootFile::Kernel),
        "initrds": initrds,
        "status_url": urls.status(),
        "runtime_url": (profile.installer == Installer::DiskImage).then(|| urls.runtime()),
        "script_url": urls.script(),
        "kernel_args": profile.kernel_args,
    }))
}

pub fn boot_disk(name: &MachineName) -> Result<String, RenderError> {
    DISK.render(&json!({"name": name}))
}
