//! From two blank machines to a cluster that runs pods: a real `kubeadm init`, and a real join through the balancer.

mod kubectl;

use std::time::Duration;

use anyhow::{Result, bail};
use muster_lab::{
    CommandExt, Daemon, Firmware, Guest, Hardware, Lab, NODE, NODE_IP, NODE_MAC, Registry, Site, Vm,
    skip_unless_enabled, wait_until,
};
use serde_json::json;

use self::kubectl::Kubectl;
use crate::story::*;

const WORKER: &str = NODE;
const FOUNDER: &str = "cp1";
const FOUNDER_MAC: &str = "52:54:00:12:34:57";
const API_VIP: &str = "192.168.25.2";

/// A whole control plane starts on one emulated CPU.
const LONG_PATIENCE: Duration = Duration::from_secs(3600);

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vm/full/new_cluster");

fn site(registry: &Registry) -> Site {
    let tables = format!(
        r#"
[cluster.prod]
kind = "kubeadm"
version = "1.34"
network = "lab"
api_vip = "{API_VIP}"
image_repository = "images.example.com"
kubeadm_config = "{FILES}/kubeadm.yaml"
cni = "{FILES}/network.yaml"
manifests = ["{FILES}/greeter.yaml"]

[machine.{FOUNDER}]
mac = "{FOUNDER_MAC}"
ip = "192.168.25.10"
profile = "node"
cluster = "prod"
role = "control-plane"
"#
    );
    Site::new(Guest::Node)
        .profile(&format!(r#"steps = [{{ script = "{FILES}/suit-the-lab.sh" }}]"#))
        .profile(&format!(r#"registry_mirrors = {{ "images.example.com" = ["http://{}"] }}"#, registry.host()))
        .profile(&format!(r#"timeouts = {{ join = "{}s" }}"#, LONG_PATIENCE.as_secs()))
        .machine(r#"cluster = "prod""#)
        .machine(r#"labels = { "example.com/rack" = "r1" }"#)
        .machine(r#"taints = ["dedicated=shop:NoSchedule"]"#)
        .table(&tables)
}

#[test]
fn two_blank_machines_become_a_cluster_that_runs_a_pod_and_a_reinstall_drains_it() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run_alone(|lab| {
        let registry = lab.registry()?;
        let daemon = lab.muster(muster(), &site(&registry))?;

        let worker = switch_on(lab, WORKER, NODE_MAC)?;
        wait_for_state(&daemon, "awaiting-install")?;
        let founder = switch_on(lab, FOUNDER, FOUNDER_MAC)?;
        the_worker_waits_for_the_founder(&daemon)?;
        daemon.cli(&["wait", FOUNDER, WORKER, "--for", "joined", "--timeout", &LONG_PATIENCE.as_secs().to_string()])?;

        let kubectl = Kubectl::new(lab, &daemon.cli(&["cluster", "kubeconfig", "prod"])?)?;
        both_nodes_are_as_declared(&kubectl)?;
        kubeadms_output_is_kept(&daemon)?;
        the_manifests_pod_serves(lab, &kubectl)?;
        a_reinstall_drains_the_worker(&daemon, &kubectl)?;
        worker.stop()?;
        founder.stop()
    })
}

fn switch_on(lab: &Lab, name: &str, mac: &str) -> Result<Vm> {
    lab.power_on(&Hardware::new(Firmware::Bios, mac, &[&lab.blank_disk(name, 8192)?]))
}

fn the_worker_waits_for_the_founder(daemon: &Daemon) -> Result<()> {
    let reason = format!("waiting for its turn: {FOUNDER} is making the cluster");
    wait_until(&format!("{reason:?}"), LONG_PATIENCE, || {
        let machines = [daemon.machine(WORKER)?, daemon.machine(FOUNDER)?];
        if let Some(ended) = machines.iter().find(|it| it["state"] == "failed" || it["state"] == "joined") {
            bail!("{ended:#}");
        }
        Ok(machines[0]["status"].to_string().contains(&reason))
    })
}

fn both_nodes_are_as_declared(kubectl: &Kubectl) -> Result<()> {
    let server = kubectl.run("config view --output=jsonpath={..server}")?;
    assert_eq!(server, format!("https://{API_VIP}:6443"));

    let table = kubectl.run("get nodes --no-headers")?;
    let rows: Vec<Vec<&str>> = table.lines().map(|row| row.split_whitespace().take(3).collect()).collect();
    assert_eq!(rows, [[FOUNDER, "Ready", "control-plane"], [WORKER, "Ready", "<none>"]]);

    let worker = kubectl.get(&format!("node {WORKER}"))?;
    assert_eq!(worker["metadata"]["labels"]["example.com/rack"], "r1");
    let taint = json!({"key": "dedicated", "value": "shop", "effect": "NoSchedule"});
    assert!(worker["spec"]["taints"].as_array().is_some_and(|all| all.contains(&taint)), "{:#}", worker["spec"]);
    Ok(())
}

fn kubeadms_output_is_kept(daemon: &Daemon) -> Result<()> {
    for (machine, success) in [(FOUNDER, "control-plane has initialized"), (WORKER, "This node has joined the cluster")]
    {
        let logs = daemon.cli(&["logs", machine])?;
        assert!(logs.contains(success) && logs.contains("prepare-node"), "{logs}");
    }
    Ok(())
}

/// A kubelet serves no logs until muster has approved its certificate.
fn the_manifests_pod_serves(lab: &Lab, kubectl: &Kubectl) -> Result<()> {
    kubectl.wait_for("logs --namespace=shop deployment/greeter", "open")?;
    kubectl.wait_for(&format!("logs --namespace=kube-system kube-scheduler-{FOUNDER}"), "Serving securely")?;
    wait_until("kube-proxy to forward the service's port", PATIENCE, || {
        let mut curl = lab.namespace().command("curl");
        let page = curl.args(["--silent", "--max-time", "20", &format!("http://{NODE_IP}:30080/")]).checked();
        Ok(page.is_ok_and(|page| page == "hello\n"))
    })
}

fn a_reinstall_drains_the_worker(daemon: &Daemon, kubectl: &Kubectl) -> Result<()> {
    let pod = kubectl.run("get pods --namespace=shop --output=name")?;
    daemon.cli(&["install", WORKER, "--wipe"])?;
    wait_until("the worker's Node to go", PATIENCE, || {
        Ok(kubectl.run("get nodes --output=name")? == format!("node/{FOUNDER}"))
    })?;
    // Without a drain the pod would outlast its Node, and its kubelet would not have stopped it.
    assert_eq!(kubectl.run(&format!("get {pod} --namespace=shop --ignore-not-found"))?, "");
    kubectl.wait_for("get events --namespace=shop", "Stopping container greeter")
}
