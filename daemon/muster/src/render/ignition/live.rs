//! The live system, which only runs the runtime. Nothing of the operator's is in its config.

use serde_json::json;

use super::{SPEC, file, unit};
use crate::{
    config::ImageFiles,
    render::{BootFile, Document, RenderError, RuntimeBoot, Setup, runtime},
};

const UNIT: &str = include_str!("../../../../../templates/ignition-live.service");
/// The system's own sshd is used, since SELinux lets none read keys under /run/muster. Its whole configuration is
/// replaced: RHCOS keeps root out, and the login of `core` is not wanted.
const SSHD_CONFIG: &str = "AllowUsers root\nPermitRootLogin prohibit-password\nAuthenticationMethods publickey\n\
    PasswordAuthentication no\nAuthorizedKeysFile /etc/ssh/muster_authorized_keys\nUsePAM yes\n";

pub(in crate::render) fn arguments(boot: &RuntimeBoot) -> Vec<String> {
    let RuntimeBoot { profile, urls, arch, .. } = *boot;
    // Then it is one of the initrds, or the operator's arguments name it.
    let lacks_rootfs = matches!(profile.image.files, ImageFiles::Kernel { rootfs: None, .. });
    let rootfs = (!lacks_rootfs).then(|| format!("coreos.live.rootfs_url={}", urls.boot_file(arch, BootFile::Rootfs)));
    let config = format!("ignition.config.url={}", urls.document(Document::LiveIgnition));
    rootfs.into_iter().chain(["ignition.firstboot".into(), "ignition.platform.id=metal".into(), config]).collect()
}

pub(in crate::render) fn live(setup: &Setup) -> Result<String, RenderError> {
    let files = [
        file("/etc/muster/runtime.sh", 0o600, runtime::script(setup.profile, &setup.urls, setup.muster_key)?),
        file("/etc/ssh/sshd_config", 0o600, SSHD_CONFIG),
        file("/etc/ssh/muster_authorized_keys", 0o644, format!("{}\n", setup.muster_key)),
    ];
    let config = json!({
        "ignition": {"version": SPEC},
        "storage": {"files": files},
        "systemd": {"units": [unit("muster-runtime.service", UNIT)]},
    });
    Ok(format!("{config:#}\n"))
}
