//! muster, a real control plane, and the machine `own` with a real kubeadm.

use std::{fs, net::Ipv4Addr};

use anyhow::{Context, Result};
use muster_lab::{ControlPlane, Toolbox, wait_until};
use serde_json::Value;

use super::computer::Computer;
use crate::rig::{PATIENCE, Rig};

/// It has the host of the rig's other machine.
pub const CONTROL_PLANE: Ipv4Addr = Ipv4Addr::new(192, 168, 25, 12);

pub struct Site {
    pub own: Computer,
    pub cluster: ControlPlane,
    pub rig: Rig,
    root: Toolbox,
    plain_config: String,
}

impl Site {
    /// `name` is what the control plane calls itself.
    pub fn new(name: &str) -> Result<Self> {
        let rig = Rig::new()?;
        let (cluster, root) = std::thread::scope(|scope| {
            let root = scope.spawn(Toolbox::installed_system);
            (ControlPlane::start(&rig.node.namespace, CONTROL_PLANE, name, &rig.path("")), root.join().unwrap())
        });
        let (cluster, root) = (cluster?, root?);
        // kubeadm insists on one.
        rig.own.namespace.ip("route add default via 192.168.25.1")?;
        let own = Computer::boot(&rig, &root, &rig.own.namespace, &[], &[])?;
        Ok(Self { own, cluster, plain_config: fs::read_to_string(rig.path("muster.toml"))?, rig, root })
    }

    /// The control plane's own system, with a new host key. `ops` may use sudo and `guest` may not.
    pub fn boot_control_host(&self, own_key: &str, options: &[&str]) -> Result<Computer> {
        let admin = fs::read_to_string(self.cluster.kubeconfig())?;
        let files = [("admin.conf", admin.as_str()), ("own.pub", own_key)];
        Computer::boot(&self.rig, &self.root, &self.rig.node.namespace, &files, options)
    }

    pub fn by_kubeconfig(&self) -> String {
        format!("kubeconfig = {:?}", self.cluster.kubeconfig())
    }

    /// Writes the configuration anew, with `own` in a cluster that has these keys.
    pub fn write_config(&self, cluster_keys: &str) -> Result<()> {
        let config = self.plain_config.replace("[machine.own]", "[machine.own]\ncluster = 'prod'");
        Ok(fs::write(
            self.rig.path("muster.toml"),
            format!("{config}[cluster.prod]\nkind = 'kubeadm'\n{cluster_keys}\n"),
        )?)
    }

    pub fn declare(&self, cluster_keys: &str) -> Result<()> {
        self.write_config(cluster_keys)?;
        self.cli("reload").map(drop)
    }

    /// What the daemon finds in the way of a cluster with these keys.
    pub fn obstacle(&self, cluster_keys: &str) -> Result<Option<String>> {
        self.declare(cluster_keys)?;
        let answer = self.rig.admin_get("/v1/cluster-checks")?;
        let checks: Value = serde_json::from_str(answer.split_once("\r\n\r\n").context("no answer")?.1)?;
        assert_eq!(checks[0]["name"], "prod");
        Ok(checks[0]["obstacle"].as_str().map(str::to_owned))
    }

    pub fn cli(&self, words: &str) -> Result<String> {
        self.rig.daemon.cli(&Vec::from_iter(words.split(' ')))
    }

    pub fn kubectl(&self, words: &str) -> Result<String> {
        self.cluster.kubectl(&Vec::from_iter(words.split(' ')))
    }

    pub fn on_own(&self, command: &str) -> Result<String> {
        self.rig.daemon.cli(&["ssh", "own", command])
    }

    pub fn install(&self) -> Result<()> {
        let token = self.rig.own.netboot()?;
        ["install-start", "completed"].iter().try_for_each(|stage| self.rig.own.stage(&token, stage))
    }

    /// What `machine show` says once the join has failed.
    pub fn failure(&self) -> Result<String> {
        self.rig.refusal(&["wait", "own", "--for", "joined", "--timeout", "1m"])?;
        assert_eq!(self.rig.daemon.state("own")?, "failed");
        self.cli("machine show own")
    }

    pub fn wait_until_joined(&self) -> Result<()> {
        self.cli("wait own --for joined --timeout 1m")?;
        assert!(self.cluster.is_ready("own")?);
        Ok(())
    }

    /// The names of the secrets of muster's tokens.
    pub fn tokens(&self) -> Result<Vec<String>> {
        let listed = self.kubectl("get secrets --namespace=kube-system --output=json")?;
        let listed: Value = serde_json::from_str(&listed)?;
        // "made by", in base64.
        let is_musters = |it: &&Value| it["data"]["description"].as_str().is_some_and(|it| it.starts_with("bWFkZSBi"));
        let secrets = listed["items"].as_array().context("no list")?.iter().filter(is_musters);
        Ok(secrets.filter_map(|secret| Some(secret["metadata"]["name"].as_str()?.to_owned())).collect())
    }

    /// Has `begin` start a join, and kubectl spoil its token before kubeadm uses it.
    pub fn spoil_token(&self, begin: impl FnOnce() -> Result<String>, spoil: &str) -> Result<()> {
        fs::write(self.own.file("hold"), "")?;
        begin()?;
        wait_until("kubeadm to be started", PATIENCE, || Ok(self.own.file("held").exists()))?;
        let [token] = &self.tokens()?[..] else { panic!("there is not one token") };
        self.kubectl(&format!("{} --namespace=kube-system", spoil.replace("TOKEN", token)))?;
        wait_until("its signature to go", PATIENCE, || {
            let info = self.kubectl("get configmap cluster-info --namespace=kube-public --output=json")?;
            Ok(!info.contains(&token.replace("bootstrap-token", "jws-kubeconfig")))
        })?;
        fs::write(self.own.file("go"), "")?;
        self.rig.daemon.wait_for_log("own: not yet: its join token has expired or was deleted")
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // Shown only if the test fails.
        for log in [self.rig.daemon.log_path(), self.own.file("kubelet.log")] {
            println!("{}", fs::read_to_string(log).unwrap_or_default());
        }
    }
}

#[track_caller]
pub fn assert_has(text: impl Into<Option<String>>, parts: &[&str]) {
    let text = text.into().unwrap_or_default();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
