//! The runtime script, and the orders that it obeys.

use std::time::Duration;

use muster_core::{
    digest::Sha256,
    facts::{Disk, InstallId},
    lifecycle::BootId,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    RenderError, Setup, Urls, autoinstall, ignition, kickstart,
    language::{Language, Template, code, shell_word},
    preseed,
    system_files::{Layer, SystemFile, lines},
};
use crate::{
    config::{Installer, OwnFile, Profile},
    images::Compression,
};

const HEARTBEAT: Duration = Duration::from_secs(10);

const SETTINGS: Template = Template {
    name: "runtime-settings.sh",
    language: Language::Shell,
    source: include_str!("../../../../templates/runtime-settings.sh.j2"),
};
const ORDER: Template =
    Template { name: "order.sh", language: Language::Shell, source: include_str!("../../../../templates/order.sh.j2") };
const SHARED: [&str; 6] = [
    include_str!("../../../../templates/runtime.sh"),
    include_str!("../../../../templates/facts.sh"),
    include_str!("../../../../templates/disks.sh"),
    include_str!("../../../../templates/system.sh"),
    include_str!("../../../../templates/additions.sh"),
    include_str!("../../../../templates/boot.sh"),
];
const DISK_IMAGE_INSTALLER: &str = include_str!("../../../../templates/disk-image.sh");

/// `muster_key` is muster's public key: the runtime lets nobody else in.
pub fn script(profile: &Profile, urls: &Urls, muster_key: &str) -> Result<String, RenderError> {
    let settings = settings(urls, profile.http_order_after, muster_key)?;
    let installer = match profile.installer {
        Installer::Kickstart => kickstart::HOOKS,
        Installer::Ignition => ignition::HOOKS,
        Installer::Preseed => &preseed::hooks(&profile.system),
        Installer::Autoinstall => &autoinstall::hooks(&profile.system),
        Installer::DiskImage => DISK_IMAGE_INSTALLER,
        Installer::Custom => "",
    };
    Ok(format!("{settings}\n{}\n{installer}\nmain \"$@\"\n", SHARED.join("\n")))
}

/// The handshake alone: it has no installer, and asks for no order.
pub fn rescue_script(urls: &Urls, muster_key: &str) -> Result<String, RenderError> {
    let [handshake, facts, ..] = SHARED;
    Ok(format!("{}\n{handshake}\n{facts}\nmain\n", settings(urls, None, muster_key)?))
}

fn settings(urls: &Urls, http_order_after: Option<Duration>, muster_key: &str) -> Result<String, RenderError> {
    SETTINGS.render(&json!({
        "status_url": urls.status(),
        "order_url": http_order_after.map(|_| urls.order()).unwrap_or_default(),
        "order_fallback_seconds": http_order_after.unwrap_or_default().as_secs(),
        "heartbeat_seconds": HEARTBEAT.as_secs(),
        "authorized_keys": muster_key,
    }))
}

pub enum Action<'a> {
    Install(&'a Setup<'a>, &'a InstallDetails<'a>),
    Reboot,
    Refresh,
}

#[derive(Serialize)]
pub struct InstallDetails<'a> {
    pub id: InstallId,
    pub wipe: bool,
    pub disk: &'a Disk,
    pub wipe_disks: &'a [Disk],
    pub image: Option<DiskImage>,
}

#[derive(Serialize)]
pub struct DiskImage {
    pub url: String,
    pub sha256: Sha256,
    pub bytes: u64,
    pub compression: Compression,
}

pub fn order(boot: &BootId, action: &Action<'_>) -> Result<String, RenderError> {
    let (action, install, system) = match action {
        Action::Install(setup, details) => ("install", Some(details), system(setup, details)?),
        Action::Reboot => ("reboot", None, Value::Null),
        Action::Refresh => ("refresh", None, Value::Null),
    };
    ORDER.render(&json!({"action": action, "boot_id": boot, "install": install, "system": system}))
}

/// What the runtime's `configure_system` is to do.
fn system(setup: &Setup, details: &InstallDetails) -> Result<Value, RenderError> {
    let system = &setup.profile.system;
    let grub_args = Vec::from_iter(setup.kernel_args().iter().map(|word| shell_word(word))).join(" ");
    let mut settings = json!({
        "MACHINE_NAME": setup.machine.name,
        "SYSTEM_LANGUAGE": system.language.as_deref().unwrap_or_default(),
        "TIME_ZONE": system.timezone.as_deref().unwrap_or_default(),
        "NTP_SERVERS": system.ntp.join(" "),
        "PACKAGES": system.packages.join(" "),
        "PROXY_URL": setup.proxy().unwrap_or_default(),
        "NO_PROXY_HOSTS": setup.no_proxy().join(","),
        "CA_CERTIFICATES": String::from_iter(system.ca_certificates.iter().map(|certificate| &*certificate.0)),
        "SIZED_MIB": system.partitions.iter().filter_map(|partition| partition.size_mib).sum::<u64>(),
        "HAS_MIRRORS": if system.registry_mirrors.is_empty() { "no" } else { "yes" },
        "KERNEL_ARGS": setup.kernel_args().join(" "),
        "GRUB_KERNEL_ARGS": grub_args,
        "GRUB_DEFAULTS": format!("GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX \"{}\n", shell_word(&grub_args)),
    });
    if setup.profile.installer == Installer::Ignition {
        for (name, value) in ignition::order_settings(setup, details)? {
            settings[name] = value.into();
        }
    }
    let users = setup.accounts().map(|(account, keys)| {
        let hash = account.password.as_ref().map_or("", |password| password.hash().expose());
        [&account.name, hash, account.shell.as_deref().unwrap_or_default(), &account.groups.join(" "), &lines(keys)]
            .map(str::to_owned)
    });
    Ok(json!({
        "settings": settings,
        "root_password_hash": system.root_password.as_ref().map_or("", |password| password.hash().expose()),
        "users": Vec::from_iter(users),
        "files": Vec::from_iter(setup.system_files(details.id)?.iter().map(system_file)),
        "own_files": Vec::from_iter(system.files.iter().map(own_file)),
        "scripts": setup.scripts()?,
    }))
}

fn system_file(file: &SystemFile) -> Value {
    let SystemFile { layer, mode, path, content, is_addition } = file;
    let function = code(if *is_addition { "system_append" } else { "system_file" });
    json!({"function": function, "layer": layer, "mode": format!("{mode:04o}"), "path": path, "content": content, "owner": null})
}

fn own_file(file: &OwnFile) -> Value {
    let OwnFile { path, content, mode, owner } = file;
    let (function, content) = match str::from_utf8(content) {
        Ok(text) if !text.contains('\0') => ("system_file", text.to_owned()),
        _ => ("system_bytes", content.iter().map(|byte| format!("\\{byte:03o}")).collect()),
    };
    let mode = format!("{mode:04o}");
    json!({"function": code(function), "layer": Layer::Always, "mode": mode, "path": path, "content": content, "owner": owner})
}
