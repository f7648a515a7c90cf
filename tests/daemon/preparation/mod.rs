//! `prepare-node`, on a Debian with a real apt, dnf, containerd and kubeadm. Its kernel and systemd are stand-ins.

mod firewalls;
mod packages;
mod runtimes;
mod system;

use std::fs;

use anyhow::{Context, Result, ensure};
use muster_lab::{CommandExt, Process, Toolbox, artefacts, tethered, wait_until};
use serde_json::Value;

use crate::rig::{PATIENCE, Rig};

const NOTHING: &str = "nothing needed changing\n";

/// The machine `own`, which muster did not install.
struct Node {
    boot: Process,
    system: Toolbox,
    rig: Rig,
    config: String,
}

impl Node {
    fn boot(system: Toolbox, firewalls: Option<&Toolbox>) -> Result<Self> {
        let rig = Rig::new()?;
        system.write("/root/.ssh/authorized_keys", 0o600, rig.own.get("/_/ssh-key.pub")?.body)?;
        system.write("/lab/stand-in", 0o755, include_str!("stand_in.sh"))?;
        system.write("/lab/mirror.sh", 0o755, include_str!("mirror.sh"))?;
        let mut command = rig.own.namespace.command("unshare");
        command.args(["--mount", "--pid", "--kill-child", "sh", "-c", include_str!("boot.sh"), "boot"]);
        command.arg(system.path("/")).arg(artefacts::kubernetes()?).args(firewalls.map(|it| it.path("/")));
        let mut boot = Process::spawn_logged(&mut command, &rig.path("system.log"))?;
        wait_until("the system to listen", PATIENCE, || {
            boot.ensure_running()?;
            Ok(!rig.own.namespace.command("ss").arg("-Htl").checked()?.is_empty())
        })?;
        Ok(Self { boot, system, config: fs::read_to_string(rig.path("muster.toml"))?, rig })
    }

    /// As an image has them, without packages.
    fn with_kubernetes(self) -> Result<Self> {
        let unit = "[Service]\nExecStart=/usr/bin/kubelet\n[Install]\nWantedBy=multi-user.target\n";
        self.system.write("/etc/systemd/system/kubelet.service", 0o644, unit)?;
        self.shell("ln -s /lab/kubernetes/kubeadm /lab/kubernetes/kubelet /usr/local/bin").map(|_| self)
    }

    /// Beside the step: in its namespaces, and with as few rights.
    fn shell(&self, script: &str) -> Result<String> {
        let init = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.boot.id()))?;
        let mut command = tethered("nsenter");
        command.args(["--mount", "--net", "--pid", "--root", "--wd", "--target", init.trim()]);
        command.args(["/usr/bin/env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"]);
        command.args(["setpriv", "--bounding-set=-sys_admin,-sys_time,-sys_module", "sh", "-ec", script]);
        Ok(command.checked()?.trim().to_owned())
    }

    /// Runs the step with `options`. `keys` are the machine's, and `cluster` the cluster's.
    fn attempt(&self, keys: &str, cluster: &str, options: &str) -> Result<(bool, String)> {
        // The last step keeps it from joining.
        let steps = format!("steps = [{{ {options} builtin = 'prepare-node', retries = 0 }}, {{ run = 'false' }}]");
        let config = self.config.replace("[machine.own]", &format!("[machine.own]\ncluster = 'c'\n{keys}"));
        fs::write(self.rig.path("muster.toml"), format!("{config}[cluster.c]\nkind = 'kubeadm'\n{cluster}\n{steps}"))?;
        self.rig.daemon.cli(&["reload"])?;
        self.rig.daemon.cli(&["resume", "own", "--from", "setup"])?;
        self.rig.refusal(&["wait", "own", "--for", "done", "--timeout", "2m"])?;
        let tries: Vec<Value> = serde_json::from_str(&self.rig.daemon.cli(&["logs", "own", "--json"])?)?;
        let last = tries.iter().rfind(|it| it["step"] == "cluster.prepare-node").context("the step did not run")?;
        Ok((last["end"] == "succeeded", last["output"].as_str().unwrap_or_default().to_owned()))
    }

    fn prepare(&self, keys: &str, cluster: &str, options: &str) -> Result<String> {
        let (succeeded, output) = self.attempt(keys, cluster, options)?;
        ensure!(succeeded, "the step failed:\n{output}");
        Ok(output)
    }

    /// Fails unless the step does, with `words` in its last line.
    fn refuses(&self, cluster: &str, options: &str, words: &str) -> Result<String> {
        let (succeeded, output) = self.attempt("", cluster, options)?;
        let last = output.lines().last().unwrap_or_default();
        ensure!(!succeeded && last.starts_with("error: ") && last.contains(words), "{words:?} does not end:\n{output}");
        Ok(output)
    }

    fn expect(&self, answers: &[(&str, &str)]) -> Result<()> {
        for (question, answer) in answers {
            assert_eq!(self.shell(question)?, *answer, "{question}");
        }
        Ok(())
    }

    /// Tells whether a file was written, or a stand-in asked to act.
    fn fingerprint(&self) -> Result<String> {
        self.shell("find /etc /opt /var/lib/dpkg/status /lab/calls /lab/sys -printf '%p %i %T@\\n'")
    }
}
