//! The weekly job, twice, on one control plane and a worker; and a cluster that is given up and taken back.

use std::fs;

use anyhow::Result;
use muster_lab::{skip_unless_enabled, wait_until};

use super::{
    new_site::{NewSite, SLOW},
    site::assert_has,
};

const VIP: &str = "api_vip = '10.20.0.2'\n";
const KUBE_VIP: &str = "load_balancer = 'kube-vip'\n";
const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: 8675309123}}";
const MANIFEST: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: declared}}";

#[test]
fn each_rebuild_makes_a_new_cluster_and_destroy_touches_no_machine() -> Result<()> {
    skip_unless_enabled!();
    let machines = [("cp1", "role = 'control-plane'\ntaints = []"), ("w1", "")];
    let keys = format!("{VIP}cni = 'none'\nmanifests = ['own.yaml']");
    let mut site = NewSite::new(&keys, &machines, &[("own.yaml", MANIFEST)])?;
    site.install("cp1", &[])?;
    site.install("w1", &[])?;
    site.wait_until_ready()?;
    assert!(!site.kubectl("get node cp1 --output=jsonpath={.spec.taints}")?.contains("control-plane"));
    assert_has(site.refusal("install cp1 --wipe")?, &["cannot spare cp1", "cluster rebuild prod --wipe"]);
    it_is_destroyed_and_taken_up_again(&site)?;
    it_is_found_again_after_the_database_is_lost(&mut site)?;
    a_renewed_kubeconfig_is_taken_over(&site)?;
    a_refused_manifest_is_named_and_keeps_its_secret(&site)?;
    nothing_is_ordered_unless_everything_is_in_order(&site)?;

    site.rig.edit(VIP, "")?;
    site.cli("reload")?;
    rebuild(&mut site, |site| {
        // The old control plane still runs, and the new worker must not join it.
        site.install("w1", &[])?;
        site.wait_for_status("w1", "no control plane of its cluster is ready")?;
        site.rig.restart()?;
        site.install("cp1", &[])
    })?;
    assert_eq!(site.status()?["endpoint"], "10.20.0.13:6443");

    site.rig.edit("cni = ", &format!("{VIP}{KUBE_VIP}cni = "))?;
    site.cli("reload")?;
    assert_has(site.cli("cluster list")?, &["made with the endpoint 10.20.0.13:6443"]);
    site.cli(&format!("backup {}", site.rig.path("backup").display()))?;
    rebuild(&mut site, |site| ["cp1", "w1"].into_iter().try_for_each(|name| site.install(name, &[])))?;
    kube_vip_holds_the_address(&site)?;
    a_backup_from_before_the_rebuild_is_brought_up_to_date(&mut site)
}

fn it_is_destroyed_and_taken_up_again(site: &NewSite) -> Result<()> {
    site.kubectl("create configmap by-hand")?;
    assert_has(site.refusal("cluster destroy prod")?, &["--yes"]);
    site.cli("cluster destroy prod --yes")?;
    wait_until("the address to go", SLOW, || Ok(!site.rig.controller.ip("address show")?.contains("10.20.0.2/")))?;
    assert_has(site.refusal("cluster kubeconfig prod")?, &["it is destroyed"]);
    assert_eq!(site.rig.daemon.state("w1")?, "installed");
    assert!(site.hosts.values().all(|host| host.boots_its_disk().unwrap()));

    fs::rename(site.rig.path("own.yaml"), site.rig.path("aside"))?;
    assert_has(site.cli("cluster create prod")?, &["still to be mended: cannot use the manifest"]);
    fs::rename(site.rig.path("aside"), site.rig.path("own.yaml"))?;
    site.wait_until_ready()?;
    assert_eq!([site.runs("cp1")?, site.runs("w1")?], ["init", "join"]);
    site.kubectl("get configmap by-hand").map(drop)
}

fn it_is_found_again_after_the_database_is_lost(site: &mut NewSite) -> Result<()> {
    // Without this file it looks like a cluster that someone else has made.
    site.cli("ssh cp1 mv /var/lib/muster-join.seat /root")?;
    site.rig.daemon.kill()?;
    for file in ["muster.db", "muster.db-wal", "muster.db-shm"] {
        fs::remove_file(site.rig.path("state").join(file))?;
    }
    site.rig.daemon.start()?;
    assert_has(site.refusal("install cp1 --wipe")?, &["cp1 runs the API server of a cluster", "--force"]);

    // An order that is given and taken back while the cluster is unknown must not cost it its etcd.
    site.cli("resume w1 cp1 --from join")?;
    site.wait_for_status("cp1", "a cluster that muster did not make")?;
    ["install cp1 --wipe --force", "cancel cp1"].iter().try_for_each(|words| site.cli(words).map(drop))?;
    site.cli("ssh cp1 mv /root/muster-join.seat /var/lib")?;
    site.cli("resume cp1")?;
    site.wait_until_ready()?;
    assert_eq!([site.runs("cp1")?, site.runs("w1")?], ["init", "join"]);
    Ok(())
}

/// The lab's certificates last a month, which is soon enough for a warning.
fn a_renewed_kubeconfig_is_taken_over(site: &NewSite) -> Result<()> {
    site.rig.daemon.wait_for_log("`kubeadm certs renew all`")?;
    site.cli("ssh cp1 kubeadm certs renew admin.conf")?;
    site.cli("reload")?;
    site.rig.daemon.wait_for_log("took over a renewed kubeconfig")?;
    assert_eq!(site.cli("cluster kubeconfig prod")?, site.cli("ssh cp1 cat /etc/kubernetes/admin.conf")?);
    Ok(())
}

fn a_refused_manifest_is_named_and_keeps_its_secret(site: &NewSite) -> Result<()> {
    fs::write(site.rig.path("own.yaml"), SECRET)?;
    site.cli("reload")?;
    site.rig.daemon.wait_for_log("own.yaml: Secret pin: it is refused")?;
    assert_has(site.cli("cluster list")?, &["forming", "cannot apply the manifest"]);
    assert!(!site.rig.daemon.log()?.contains("8675309123"));
    Ok(fs::write(site.rig.path("own.yaml"), MANIFEST)?)
}

fn nothing_is_ordered_unless_everything_is_in_order(site: &NewSite) -> Result<()> {
    assert_has(site.cli("cluster rebuild prod --wipe --dry-run")?, &["cp1: it would", "nothing is ordered"]);
    for file in ["own.yaml", "kernel"] {
        fs::rename(site.rig.path(file), site.rig.path("aside"))?;
        assert_has(site.refusal("cluster rebuild prod --wipe")?, &["nothing was changed", file]);
        fs::rename(site.rig.path("aside"), site.rig.path(file))?;
    }
    let settings = fs::read_to_string(site.rig.path("kubeadm.yaml"))?;
    fs::write(site.rig.path("kubeadm.yaml"), format!("{settings}apiServer: {{certSans: [typo]}}"))?;
    site.cli("reload")?;
    assert_has(site.refusal("cluster rebuild prod --wipe")?, &["kubeadm on cp1 refuses", "certSans"]);
    fs::write(site.rig.path("kubeadm.yaml"), settings)?;
    site.rig.edit("[machine.w1]", "[machine.w1]\nprotected = true")?;
    site.cli("reload")?;
    assert_has(site.refusal("cluster rebuild prod --wipe")?, &["nothing was changed", "w1 is protected"]);
    site.rig.edit("protected = true", "")?;
    site.cli("cluster kubeconfig prod")?;
    assert_eq!(site.status()?["joined"], 2);
    Ok(())
}

fn rebuild(site: &mut NewSite, restart: impl FnOnce(&mut NewSite) -> Result<()>) -> Result<()> {
    let authority = |site: &NewSite| site.kubectl("config view --raw --output=jsonpath={..certificate-authority-data}");
    let old = authority(site)?;
    site.cli("cluster rebuild prod --wipe")?;
    assert_eq!(site.status()?["phase"], "pending");
    restart(site)?;
    site.wait_until_ready()?;
    assert_ne!(authority(site)?, old);
    assert_eq!([site.runs("cp1")?, site.runs("w1")?], ["init", "join"]);
    let maps = site.kubectl("get configmaps")?;
    assert!(maps.contains("declared") && !maps.contains("by-hand"), "{maps}");
    site.kubectl("create configmap by-hand").map(drop)
}

/// Its stand-in only adds the address that the pod names, to the card that it names.
fn kube_vip_holds_the_address(site: &NewSite) -> Result<()> {
    assert_has(site.hosts["cp1"].namespace.ip("address show dev eth1")?, &["10.20.0.2/32"]);
    assert!(!site.rig.controller.ip("address show")?.contains("10.20.0.2/"));
    assert_eq!(
        fs::read_to_string(site.computer("cp1").file("kube-vip.kubeconfig"))?,
        "/etc/kubernetes/super-admin.conf"
    );
    let pod = site.cli("ssh cp1 cat /etc/kubernetes/manifests/kube-vip.yaml")?;
    assert!(!pod.contains("super-admin"), "{pod}");
    fs::write(site.rig.path("kube-vip.json"), pod)?;
    site.kubectl("create --dry-run=server --validate=strict --filename=kube-vip.json").map(drop)
}

fn a_backup_from_before_the_rebuild_is_brought_up_to_date(site: &mut NewSite) -> Result<()> {
    site.rig.daemon.kill()?;
    site.cli(&format!("restore {}", site.rig.path("backup").display()))?;
    site.rig.daemon.start()?;
    site.cli("resume w1 --from join")?;
    site.wait_for_status("w1", "--from join --accept-new-key")?;
    let commands = ["cluster destroy prod --yes", "resume cp1 w1 --from join --accept-new-key", "cluster create prod"];
    commands.iter().try_for_each(|words| site.cli(words).map(drop))?;
    site.wait_until_ready()?;
    assert_eq!([site.runs("cp1")?, site.runs("w1")?], ["init", "join"]);
    site.kubectl("get configmap by-hand").map(drop)
}
