//! muster, and machines of which it makes a cluster: a real kubeadm, etcd, API server and controller manager on each.

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::Result;
use muster_lab::{CommandExt, Toolbox, artefacts, wait_until};
use serde_json::Value;

use super::computer::Computer;
use crate::rig::{Host, Rig};

pub const SLOW: Duration = Duration::from_mins(6);

/// The stand-in for kubelet sends no heartbeats, and the lab's etcd is older than kubeadm's default.
const KUBEADM: &str = "
kind: ClusterConfiguration
encryptionAlgorithm: ECDSA-P256
certificateValidityPeriod: 720h
etcd: {local: {imageTag: 3.5.16-0, extraArgs: [{name: unsafe-no-fsync, value: 'true'}]}}
controllerManager:
  extraArgs:
  - {name: node-monitor-grace-period, value: 1h}
  - {name: leader-elect, value: 'false'}
  - {name: controllers, value: 'bootstrapsigner,csrapproving,csrsigning,serviceaccount,serviceaccount-token,disruption'}
";

pub struct NewSite {
    computers: BTreeMap<&'static str, Computer>,
    pub hosts: BTreeMap<&'static str, Host>,
    pub rig: Rig,
    root: Toolbox,
}

impl NewSite {
    /// Machine number N, from 3 on, has a card at 192.168.25.1N and one on the cluster's network at 10.20.0.1N.
    pub fn new(cluster_keys: &str, machines: &[(&'static str, &str)], files: &[(&str, &str)]) -> Result<Self> {
        let (rig, mut hosts) = (Rig::new()?, BTreeMap::new());
        rig.controller.add_bridge("data0", "10.20.0.1/24")?;
        let mut config = format!(
            "{}[network.data]\ninterface = 'data0'\ndhcp = 'off'\n[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\n\
             network = 'data'\nsteps = []\nkubeadm_config = 'kubeadm.yaml'\n{cluster_keys}\n",
            fs::read_to_string(rig.path("muster.toml"))?.replace("[server]", "[server]\ndomain = 'lab.test'")
        );
        for (number, (name, keys)) in (3..).zip(machines) {
            let host = Host::new(&rig.controller, name, number)?;
            rig.controller.add_veth("data0", &host.namespace, "eth1", &format!("52:54:00:00:01:0{number}"))?;
            host.namespace.ip(&format!("address add 10.20.0.1{number}/24 dev eth1"))?;
            host.namespace.ip("route add default via 192.168.25.1")?;
            hosts.insert(*name, host);
            config += &format!(
                "[machine.{name}]\nnics = [{{ mac = '52:54:00:00:00:0{number}', ip = '192.168.25.1{number}' }}, \
                 {{ mac = '52:54:00:00:01:0{number}', ip = '10.20.0.1{number}' }}]\n\
                 installer = 'custom'\nimage = 'own'\ncluster = 'prod'\n{keys}\n"
            );
        }
        let always = [("muster.toml", config.as_str()), ("kubeadm.yaml", KUBEADM)];
        always.iter().chain(files).try_for_each(|(name, text)| fs::write(rig.path(name), text))?;
        let site = Self { computers: BTreeMap::new(), hosts, rig, root: Toolbox::installed_system()? };
        site.cli("reload")?;
        Ok(site)
    }

    /// Restarts the machine into its installer, and then into a new system that has these empty files in /lab.
    pub fn install(&mut self, name: &'static str, files: &[&str]) -> Result<()> {
        self.switch_off(name)?;
        let host = &self.hosts[name];
        let token = host.netboot()?;
        host.stage(&token, "install-start")?;
        let files = Vec::from_iter(files.iter().map(|file| (*file, "")).chain([("name", name), ("runs", "")]));
        self.computers.insert(name, Computer::boot(&self.rig, &self.root, &host.namespace, &files, &[])?);
        host.stage(&token, "completed")
    }

    pub fn switch_off(&mut self, name: &str) -> Result<()> {
        self.computers.remove(name);
        let listening = || self.hosts[name].namespace.command("ss").arg("-Htln").checked();
        wait_until("its programs to end", SLOW, || Ok(listening()?.is_empty()))
    }

    pub fn computer(&self, name: &str) -> &Computer {
        &self.computers[name]
    }

    /// The verbs with which kubeadm has been started on its present system.
    pub fn runs(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.computer(name).file("runs"))?.trim().replace('\n', " "))
    }

    pub fn cli(&self, words: &str) -> Result<String> {
        self.rig.daemon.cli(&Vec::from_iter(words.split(' ')))
    }

    pub fn refusal(&self, words: &str) -> Result<String> {
        self.rig.refusal(&Vec::from_iter(words.split(' ')))
    }

    pub fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.cli("cluster status prod --json")?)?)
    }

    pub fn wait_for_status(&self, name: &str, text: &str) -> Result<()> {
        wait_until(&format!("the status {text:?} of {name}"), SLOW, || {
            let machine = self.rig.daemon.machine(name)?;
            let has_it = machine["status"].as_str().is_some_and(|status| status.contains(text));
            anyhow::ensure!(has_it || machine["state"] != "failed", "{name} has failed: {}", machine["failure"]);
            Ok(has_it)
        })
    }

    /// And saves the kubeconfig for [`Self::kubectl`].
    pub fn wait_until_ready(&self) -> Result<()> {
        let names = Vec::from_iter(self.hosts.keys().copied()).join(" ");
        self.cli(&format!("wait {names} --for joined --timeout {}s", SLOW.as_secs()))?;
        wait_until("the cluster to be ready", SLOW, || Ok(self.cli("cluster list")?.contains(" ready ")))?;
        fs::write(self.rig.path("admin.conf"), self.cli("cluster kubeconfig prod")?)?;
        wait_until("its endpoint", SLOW, || Ok(self.kubectl("get --raw=/readyz").is_ok()))
    }

    pub fn kubectl(&self, words: &str) -> Result<String> {
        let mut kubectl = self.rig.controller.command(artefacts::kubernetes()?.join("kubectl"));
        kubectl.current_dir(self.rig.path("")).env("HOME", self.rig.path(""));
        kubectl.args(["--kubeconfig=admin.conf", "--request-timeout=30s"]).args(words.split(' ')).checked()
    }
}

impl Drop for NewSite {
    fn drop(&mut self) {
        // Shown only if the test fails.
        println!("{}", self.rig.daemon.log().unwrap_or_default());
        for (name, computer) in &self.computers {
            for log in ["kubelet.log", "etcd.log", "kube-apiserver.log", "kube-controller-manager.log"] {
                let text = fs::read_to_string(computer.file(log)).unwrap_or_default();
                text.lines().rev().take(4).for_each(|line| println!("{name} {log}: {line:.300}"));
            }
        }
    }
}
