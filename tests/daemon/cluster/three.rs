//! Three control planes and a worker, each with two cards, behind muster's balancer.

use std::fs;

use anyhow::{Context, Result};
use muster_lab::{Process, skip_unless_enabled, wait_until};
use serde_json::Value;

use super::{
    new_site::{NewSite, SLOW},
    site::assert_has,
};

const CONTROL_PLANE: &str = "role = 'control-plane'";
const CLUSTER: &str =
    "api_vip = '10.20.0.2'\npod_subnet = '172.20.0.0/16'\ncni = 'cni.yaml'\nmanifests = ['kinds.yaml']";
const CNI: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-flannel-cfg}, data: {net-conf.json: 10.244.0.0/16}}";
/// The object comes before the definition of its kind.
const KINDS: &str = "
{apiVersion: lab.test/v1, kind: Proxy, metadata: {name: front}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: proxies.lab.test}
spec:
  group: lab.test
  scope: Namespaced
  names: {kind: Proxy, plural: proxies}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";
const GUARDED_POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: db, labels: {app: db}}
spec: {nodeName: w1, terminationGracePeriodSeconds: 0, containers: [{name: db, image: db}]}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}
";

#[test]
fn three_control_planes_take_turns_through_mishaps_and_outlive_the_first() -> Result<()> {
    skip_unless_enabled!();
    let worker = "labels = { 'example.com/rack' = 'r1' }\ntaints = ['dedicated=db:NoSchedule']";
    let machines = [("cp1", CONTROL_PLANE), ("cp2", CONTROL_PLANE), ("cp3", CONTROL_PLANE), ("w1", worker)];
    let mut site = NewSite::new(CLUSTER, &machines, &[("cni.yaml", CNI), ("kinds.yaml", KINDS)])?;
    they_come_in_any_order_and_muster_is_killed_twice(&mut site)?;
    the_cluster_is_as_declared(&site)?;
    a_worker_is_drained_before_its_reinstall_and_returns_without_one(&site)?;
    the_first_control_plane_dies_and_is_replaced(&mut site)?;
    a_renamed_control_plane_is_taken_out_before_its_reinstall(&site)
}

fn they_come_in_any_order_and_muster_is_killed_twice(site: &mut NewSite) -> Result<()> {
    site.install("w1", &[])?;
    site.wait_for_status("w1", "no control plane of its cluster is ready")?;
    assert_eq!(site.rig.daemon.machine("w1")?["deadline"], Value::Null);
    site.rig.daemon.wait_for_log("balancing 10.20.0.2:6443")?;
    assert_has(site.refusal("cluster kubeconfig prod")?, &["has no kubeconfig now", "cp1 is pending"]);

    site.install("cp2", &["hold"])?;
    wait_until("kubeadm init", SLOW, || Ok(site.computer("cp2").file("held").exists()))?;
    site.install("cp3", &["preflight"])?;
    site.wait_for_status("cp3", "cp2 is making the cluster")?;
    site.install("cp1", &["hold"])?;
    site.wait_for_status("cp1", "cp2 is making the cluster")?;
    site.rig.restart()?;
    fs::write(site.computer("cp2").file("go"), "")?;

    site.wait_for_status("cp3", "`kubeadm join` exited with status 1")?;
    site.wait_for_status("cp1", "cp3 has failed halfway; run `muster resume cp3`")?;
    site.cli("wait w1 --for joined --timeout 5m")?;
    assert_eq!(site.runs("cp1")?, "");
    fs::remove_file(site.computer("cp3").file("preflight"))?;
    site.cli("resume cp3 --from join")?;

    wait_until("the last kubeadm join", SLOW, || Ok(site.computer("cp1").file("held").exists()))?;
    site.rig.restart()?;
    fs::write(site.computer("cp1").file("go"), "")?;
    site.wait_until_ready()?;
    assert_eq!(["cp1", "cp2", "cp3", "w1"].map(|name| site.runs(name).unwrap()), ["join", "init", "join join", "join"]);
    assert_has(site.cli("logs cp2")?, &["kubeadm-init, try 1, succeeded", "initialized successfully"]);
    assert_has(site.cli("logs cp3")?, &["kubeadm-join, try 1, exited with status 1", "kubeadm-join, try 2, succeeded"]);
    Ok(())
}

fn the_cluster_is_as_declared(site: &NewSite) -> Result<()> {
    assert_has(fs::read_to_string(site.rig.path("admin.conf"))?, &["server: https://10.20.0.2:6443"]);
    assert_has(
        site.kubectl("get nodes --tls-server-name=api.prod.lab.test")?,
        &["cp1    Ready    control-plane", "w1     Ready"],
    );
    assert_has(
        site.cli("cluster status prod")?,
        &["api on 10.20.0.2:6443: cp1 is", "cp3   control-plane  joined  Ready"],
    );
    assert_eq!(
        etcd_members(site, "cp1")?,
        ["cp1 https://10.20.0.13:2380", "cp2 https://10.20.0.14:2380", "cp3 https://10.20.0.15:2380"]
    );
    assert_has(
        site.cli("ssh cp3 cat /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/config.yaml")?,
        &["--node-ip=10.20.0.15", "serverTLSBootstrap: true"],
    );

    assert_has(
        site.kubectl("get configmap/kube-flannel-cfg proxies/front --output=yaml")?,
        &["172.20.0.0/16", "kind: Proxy"],
    );
    let log = site.rig.daemon.log()?;
    let applied =
        Vec::from_iter(log.lines().filter_map(|line| line.split_once("applied the manifest ")?.1.rsplit('/').next()));
    assert_eq!(applied, ["cni.yaml", "kinds.yaml"]);

    let marks = || site.kubectl("get node w1 --output=jsonpath={.metadata.labels}{.spec.taints[*].key}");
    assert_has(marks()?, &[r#""example.com/rack":"r1""#, "dedicated"]);
    site.kubectl("taint node w1 by-hand:NoSchedule")?;
    site.rig.edit("'example.com/rack' = 'r1' }\ntaints = ['dedicated=db:NoSchedule']", "row = 'b' }")?;
    site.rig.edit("172.20.0.0/16", "172.21.0.0/16")?;
    site.rig.edit("'10.20.0.2'", "'10.20.0.3'")?;
    site.cli("reload")?;
    site.rig.daemon.wait_for_log("was made with the endpoint 10.20.0.2:6443, and keeps that until")?;
    wait_until("the new label", SLOW, || Ok(marks()?.contains(r#""row":"b""#)))?;
    let now = marks()?;
    assert!(now.contains("by-hand") && !now.contains("dedicated") && !now.contains("rack"), "{now}");
    assert_has(site.kubectl("get configmap/kube-flannel-cfg --output=yaml")?, &["172.20.0.0/16"]);
    assert_eq!(site.status()?["balancer"][0]["address"], "10.20.0.2:6443");
    site.rig.edit("172.21.0.0/16", "172.20.0.0/16")?;
    site.rig.edit("'10.20.0.3'", "'10.20.0.2'")?;
    site.cli("reload")?;
    Ok(())
}

fn a_worker_is_drained_before_its_reinstall_and_returns_without_one(site: &NewSite) -> Result<()> {
    fs::write(site.rig.path("db.yaml"), GUARDED_POD)?;
    site.kubectl("create --filename=db.yaml")?;
    let running = r#"{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}"#;
    site.kubectl(&format!("patch pod db --subresource=status --type=merge --patch={running}"))?;
    site.kubectl("wait pdb/db --for=jsonpath={.status.currentHealthy}=1")?;
    let order =
        |log| Process::spawn_logged(&mut site.rig.daemon.command(&["install", "w1", "--wipe"]), &site.rig.path(log));
    let is_cordoned = || site.kubectl("get node w1").map(|listed| listed.contains("SchedulingDisabled"));

    let mut first = order("first.log")?;
    site.wait_for_status("w1", "cannot evict the pod default/db: Cannot evict pod as it would violate")?;
    assert!(is_cordoned()? && site.hosts["w1"].boots_its_disk()?);
    site.cli("cancel w1")?;
    assert_eq!(first.wait(SLOW)?.code(), Some(1));
    site.cli("wait w1 --for joined --timeout 1m")?;
    assert!(!is_cordoned()? && site.runs("w1")? == "join");

    let mut second = order("second.log")?;
    site.wait_for_status("w1", "cannot evict the pod")?;
    // A pod that tolerates the cordon comes after it, and is not waited for.
    let began = site.kubectl("get node w1 --output=jsonpath={.metadata.annotations.muster/drained-since}")?;
    wait_until("the next second", SLOW, || Ok(format!("{:.0}", jiff::Timestamp::now()) > began))?;
    site.kubectl(r#"run late --image=late --overrides={"spec":{"nodeName":"w1"}}"#)?;
    site.kubectl("delete pdb db")?;
    assert!(second.wait(SLOW)?.success());
    assert_eq!(site.kubectl("get pod late --output=jsonpath={.metadata.deletionTimestamp}")?, "");
    assert_has(fs::read_to_string(site.rig.path("second.log"))?, &["draining its node", "has left its cluster"]);
    assert_eq!(site.kubectl("get node/w1 pod/db --ignore-not-found")?, "");
    site.cli("cancel w1")?;
    site.cli("wait w1 --for joined --timeout 5m")?;
    assert_eq!(site.runs("w1")?, "join join");
    Ok(())
}

fn the_first_control_plane_dies_and_is_replaced(site: &mut NewSite) -> Result<()> {
    site.switch_off("cp2")?;
    wait_until("the others to elect a leader", SLOW, || {
        let refusal = site.refusal("install cp1 --wipe --force")?;
        Ok(refusal.contains("cannot spare cp1: etcd would lose its quorum: of its 3 members, cp2 is not healthy"))
    })?;
    assert_eq!(site.rig.daemon.state("cp1")?, "joined");

    let replace = "machine replace cp2 --mac 52:54:00:00:00:44,52:54:00:00:01:44";
    assert_has(site.refusal("machine replace cp2 --mac 52:54:00:00:00:44")?, &["once for each card"]);
    assert_has(site.cli(replace)?, &["its MACs are changed in", "has left its cluster"]);
    assert_has(fs::read_to_string(site.rig.path("muster.toml"))?, &["mac = \"52:54:00:00:01:44\", ip = '10.20.0.14'"]);
    assert_eq!(etcd_members(site, "cp1")?.len(), 2);
    assert_eq!(site.kubectl("get node cp2 --ignore-not-found")?, "");

    site.hosts["cp2"].namespace.ip("link set eth0 address 52:54:00:00:00:44")?;
    site.rig.controller.ip("neighbour flush dev lab0")?;
    site.install("cp2", &[])?;
    site.wait_until_ready()?;
    assert_eq!((site.runs("cp2")?.as_str(), etcd_members(site, "cp2")?.len()), ("join", 3));
    assert_has(site.cli(replace)?, &["nothing to do; it is joined"]);

    Ok(())
}

/// Under its new name muster has no record of it, and finds it by its address.
fn a_renamed_control_plane_is_taken_out_before_its_reinstall(site: &NewSite) -> Result<()> {
    site.rig.edit("[machine.cp3]", "[machine.third]")?;
    site.cli("reload")?;
    assert_has(site.cli("install third --wipe")?, &["has left its cluster"]);
    wait_until("the balancer to leave it out", SLOW, || Ok(site.status()?["balancer"][0]["backends"][2].is_null()))?;
    assert_eq!(site.kubectl("get node cp3 --ignore-not-found")?, "");
    assert_eq!(etcd_members(site, "cp2")?, ["cp1 https://10.20.0.13:2380", "cp2 https://10.20.0.14:2380"]);
    site.kubectl("get proxies/front").map(drop)
}

/// As etcd on that machine lists them.
fn etcd_members(site: &NewSite, on: &str) -> Result<Vec<String>> {
    let ask = "cd /etc/kubernetes/pki/etcd; printf 'GET /members HTTP/1.0\\r\\n\\r\\n' | \
               openssl s_client -quiet -connect $(grep -o -m 1 '10[0-9.]*' ../../manifests/etcd.yaml):2380 -cert peer.crt -key peer.key 2>/dev/null; true";
    let answer = site.rig.daemon.cli(&["ssh", on, ask])?;
    let members: Vec<Value> = serde_json::from_str(answer.lines().last().context("etcd says nothing")?)?;
    let in_words = |member: &Value| format!("{} {}", member["name"], member["peerURLs"][0]).replace('"', "");
    let mut members = Vec::from_iter(members.iter().map(in_words));
    members.sort();
    Ok(members)
}
