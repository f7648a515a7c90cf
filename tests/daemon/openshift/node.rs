//! A machine's own side: its live system, and a real SSH server as the installed one.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Process, tethered, wait_for};
use serde_json::{Value, json};

use super::site::Site;
use crate::rig::{Host, PATIENCE};

/// Its `systemctl` only notes what it is asked.
const BOOT: &str = r#"
mkdir -p etc/muster work home/.ssh bin
echo "root:x:0:0::$PWD/home:/bin/sh" >etc/passwd
printf '#!/bin/sh\necho "$*" >>%s/systemctl\n' "$PWD" >bin/systemctl
chmod 755 bin/systemctl
mount -t overlay -o "lowerdir=/etc,upperdir=etc,workdir=work" overlay /etc
mount -t overlay -o ro,lowerdir=bin:/usr/bin overlay /usr/bin
dropbearkey -t ed25519 -f host-key
exec dropbear -F -E -s -r "$PWD/host-key" -P "$PWD/pid"
"#;

pub struct System {
    _process: Process,
    pub folder: PathBuf,
}

pub struct Written {
    pub ignition: Value,
    pub install_id: String,
}

/// Netboots, takes its order, and says that it has carried it out.
pub fn write(site: &Site, host: &Host, name: &str, contents: &str) -> Result<Written> {
    let token = wait_for("its installer", PATIENCE, || Ok(host.netboot().ok()))?;
    let disk = json!({"path": "/dev/sda", "bytes": 200_u64 << 30, "serial": name, "contents": contents});
    host.post(&token, &json!({"stage": "ssh-ready", "boot_id": token, "facts": {"disks": [disk]}}))?;
    let order = host.order(&token)?;
    assert_eq!(order.status, 200, "{}", site.cli(&format!("machine show {name}"))?);
    site.write("order", &order.body)?;
    let read = |variable| {
        tethered("sh").arg("-c").arg(format!(". \"$0\"; printf %s \"${variable}\"")).arg(site.path("order")).checked()
    };
    let written =
        Written { ignition: serde_json::from_str(&read("IGNITION_CONFIG")?)?, install_id: read("INSTALL_ID")? };
    for stage in ["install-start", "completed"] {
        let event = json!({"stage": stage, "boot_id": token, "install_id": written.install_id});
        assert_eq!(host.post(&token, &event)?.status, 200);
    }
    Ok(written)
}

impl Written {
    /// The config of its role, which muster's own merges.
    pub fn role_config(&self) -> Result<String> {
        let source = self.ignition["ignition"]["config"]["merge"][0]["source"].as_str().context("it merges nothing")?;
        Ok(String::from_utf8(data_encoding::BASE64.decode(source.trim_start_matches("data:;base64,").as_bytes())?)?)
    }
}

impl System {
    pub fn boot(site: &Site, host: &Host, install_id: &str) -> Result<Self> {
        let folder = tempfile::tempdir_in(site.path(""))?.keep();
        for (name, text) in
            [("etc/muster/install-id", install_id), ("home/.ssh/authorized_keys", &host.get("/_/ssh-key.pub")?.body)]
        {
            fs::create_dir_all(folder.join(name).with_file_name(""))?;
            fs::write(folder.join(name), text)?;
        }
        let mut boot = host.namespace.command("unshare");
        boot.args(["--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", BOOT]).current_dir(&folder);
        Ok(Self { _process: site.listening(&host.namespace, 22, &mut boot)?, folder })
    }

    pub fn wait_for_systemctl(&self) -> Result<String> {
        wait_for("systemctl", PATIENCE, || {
            Ok(fs::read_to_string(self.folder.join("systemctl")).ok().filter(|it| !it.is_empty()))
        })
    }
}
