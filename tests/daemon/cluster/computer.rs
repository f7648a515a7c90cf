//! An installed system in namespaces of its own, with a real SSH server and a real kubeadm.

use std::{fs, path::PathBuf};

use anyhow::Result;
use muster_lab::{CommandExt, Namespace, Process, Toolbox, artefacts, wait_until};

use crate::rig::{PATIENCE, Rig};

pub struct Computer {
    _system: Process,
    lab: PathBuf,
}

impl Computer {
    /// `files` are put in its /lab.
    pub fn boot(rig: &Rig, root: &Toolbox, host: &Namespace, files: &[(&str, &str)], options: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir_in(rig.path(""))?.keep();
        let lab = folder.join("lab");
        fs::create_dir(&lab)?;
        let musters_key = rig.own.get("/_/ssh-key.pub")?.body;
        let always = [
            ("boot.sh", include_str!("boot.sh")),
            ("stand_in.sh", include_str!("stand_in.sh")),
            ("static_pods.sh", include_str!("static_pods.sh")),
            ("root.pub", &musters_key),
        ];
        always.iter().chain(files).try_for_each(|(name, text)| fs::write(lab.join(name), text))?;

        let is_listening = || host.command("ss").args(["-Htln", "sport = 22"]).checked().map(|it| !it.is_empty());
        wait_until("the last system to end", PATIENCE, || Ok(!is_listening()?))?;
        let mut boot = host.command("unshare");
        boot.args(["--mount", "--pid", "--uts", "--kill-child", "sh", "lab/boot.sh"]).current_dir(&folder);
        boot.arg(root.path("/")).arg(artefacts::kubernetes()?).arg(artefacts::etcd()?).args(options);
        let mut system = Process::spawn_logged(&mut boot, &folder.join("system.log"))?;
        wait_until("the system to listen", PATIENCE, || system.ensure_running().and_then(|()| is_listening()))?;
        Ok(Self { _system: system, lab })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.lab.join(name)
    }
}
