//! The runtime script, and the orders that it obeys.

use std::time::Duration;

use muster_core::{
    digest::Sha256,
    facts::{Disk, InstallId},
    lifecycle::BootId,
};
use serde::Serialize;
use serde_json::json;

use super::{
    RenderError, Urls,
    language::{Language, Template},
    system_files::SystemFile,
};
use crate::{config::Profile, images::Compression};

const HEARTBEAT: Duration = Duration::from_secs(10);

const SETTINGS: Template = Template {
    name: "runtime-settings.sh",
    language: Language::Shell,
    source: include_str!("../../../../templates/runtime-settings.sh.j2"),
};
const ORDER: Template =
    Template { name: "order.sh", language: Language::Shell, source: include_str!("../../../../templates/order.sh.j2") };
const HANDSHAKE: &str = include_str!("../../../../templates/runtime.sh");
const FACTS: &str = include_str!("../../../../templates/facts.sh");
const DISKS: &str = include_str!("../../../../templates/disks.sh");
const DISK_IMAGE_INSTALLER: &str = include_str!("../../../../templates/disk-image.sh");

/// `muster_key` is muster's public key: the runtime lets nobody else in.
pub fn script(profile: &Profile, urls: &Urls, muster_key: &str) -> Result<String, RenderError> {
    let settings = SETTINGS.render(&json!({
        "status_url": urls.status(),
        "order_url": profile.http_order_after.map(|_| urls.order()).unwrap_or_default(),
        "order_fallback_seconds": profile.http_order_after.unwrap_or_default().as_secs(),
        "heartbeat_seconds": HEARTBEAT.as_secs(),
        "authorized_keys": muster_key,
    }))?;
    Ok(format!("{settings}\n{HANDSHAKE}\n{FACTS}\n{DISKS}\n{DISK_IMAGE_INSTALLER}\nmain\n"))
}

pub enum Action<'a> {
    Install(&'a InstallDetails<'a>),
    Reboot,
    Refresh,
}

#[derive(Serialize)]
pub struct InstallDetails<'a> {
    pub id: InstallId,
    pub wipe: bool,
    pub disk: &'a Disk,
    pub wipe_disks: &'a [Disk],
    pub image_url: String,
    pub image_sha256: Sha256,
    pub image_bytes: u64,
    pub compression: Compression,
    pub files: Vec<SystemFile>,
}

pub fn order(boot: &BootId, action: &Action<'_>) -> Result<String, RenderError> {
    let (action, install) = match action {
        Action::Install(details) => ("install", Some(details)),
        Action::Reboot => ("reboot", None),
        Action::Refresh => ("refresh", None),
    };
    ORDER.render(&json!({"action": action, "boot_id": boot, "install": install}))
}
