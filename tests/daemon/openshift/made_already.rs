//! A cluster from an `install_dir`.

use std::fs;

use anyhow::Result;
use muster_lab::{CommandExt, skip_unless_enabled, tethered};
use serde_json::json;

use super::{
    api::{Api, NO_API},
    node,
    refusals::site,
    site::{Site, assert_has, control_planes, machine},
};
use crate::power::{plug::Plugs, room::Powered};

/// As an operator would have made it, with a first certificate that lasts for so many days.
fn make_directory(site: &Site, days: i8) -> Result<()> {
    site.cli("cluster create ocp --dry-run")?;
    site.openssl(&format!("x509 -in signer.crt -signkey signer.key -days {days} -out signer.crt"))?;
    let _ = fs::remove_dir_all(site.path("made"));
    site.write("made/install-config.yaml", &site.read("installer/install-config.yaml")?)?;
    for target in ["manifests", "ignition-configs"] {
        tethered(site.path("installer/bin/openshift-install"))
            .args(["create", target, "--dir"])
            .arg(site.path("made"))
            .checked()?;
    }
    Ok(())
}

#[test]
fn a_directory_made_already_is_taken_unless_it_has_expired_or_is_anothers() -> Result<()> {
    skip_unless_enabled!();
    let site = site("")?;
    let with_directory = "install_dir = 'made'\napi_vip";
    make_directory(&site, -1)?;
    site.daemon.change("api_vip", with_directory)?;
    assert_has(&site.daemon.refusal("cluster create ocp")?, &["made/bootstrap.ign expired at"]);

    site.daemon.change(with_directory, "api_vip")?;
    site.openssl("x509 -in signer.crt -signkey signer.key -days 1 -out signer.crt")?;
    make_directory(&site, 1)?;
    site.daemon.change("api_vip", with_directory)?;
    site.daemon.change("base_domain = \"example.com\"", "base_domain = 'other.org'")?;
    assert_has(&site.daemon.refusal("cluster create ocp")?, &["points to api-int.ocp.example.com"]);
    site.daemon.change("other.org", "example.com")?;
    site.daemon.change("install_dir", "version = '4.19'\ninstall_dir")?;
    assert_has(&site.daemon.refusal("cluster create ocp")?, &["is of version 4.20.3"]);
    site.daemon.change("version = '4.19'", "")?;
    site.cli("cluster create ocp")?;
    site.wait_for("bootstrapping")?;
    assert_eq!(site.read("state/openshift/ocp/worker.ign")?, site.read("made/worker.ign")?);
    assert_has(&site.daemon.refusal("cluster rebuild ocp --wipe")?, &["has the old cluster's keys"]);
    site.cli("cluster destroy ocp --yes")?;
    assert!(site.path("made/auth/kubeconfig").exists());
    Ok(())
}

#[test]
fn an_old_release_ends_its_bootstrap_and_is_not_rebuilt_with_its_own_keys() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    let workers = machine("w1", 4, "worker", "") + &machine("w2", 5, "worker", "bmc = 'plug'");
    let keys = "api_vip = '192.168.25.19'\nload_balancer = 'external'\nbootstrap = 'w2'\n";
    let site = Site::new(&format!("{keys}{}{}{workers}", plugs.table(), control_planes(3, "")))?;
    let (w2, balancer) = (site.host("w2", 5)?, site.host("balancer", 9)?);
    let api = Api::start(&site, &balancer, 9)?;
    make_directory(&site, 1)?;
    site.write("installer/version", "4.14.1")?;
    site.daemon.change("api_vip", "install_dir = 'made'\napi_vip")?;
    site.controller.ip(&format!("rule add {NO_API}"))?;
    site.cli("cluster create ocp")?;
    site.controller.ip(&format!("rule delete {NO_API}"))?;
    plugs.wait_for_changes("w2", "netboot on")?;
    node::write(&site, &w2, "w2", "blank")?;

    api.complete_bootstrap()?;
    let etcd_runs = |reason| {
        api.tell_of_etcd(json!([{"type": "EtcdRunningInCluster", "status": "True", "reason": reason, "lastTransitionTime": "2026-01-01T00:00:00Z"}]))
    };
    etcd_runs("EnoughEtcdMembers")?;
    site.wait_for("waiting for etcd to do without the bootstrap machine")?;
    site.daemon.power("w2 off --force")?;
    etcd_runs("BootstrapAlreadyRemoved")?;
    site.wait_for("forming")?;
    assert_eq!(site.daemon.machine("w2")?["power"]["held_off"]["by"], "operator");

    // At its end, an install adds to the kubeconfig.
    site.write("made/auth/kubeconfig", &format!("{}\n", site.read("made/auth/kubeconfig")?))?;
    site.controller.ip(&format!("rule add {NO_API}"))?;
    assert_has(&site.daemon.refusal("cluster rebuild ocp --wipe")?, &["has the old cluster's keys"]);
    site.controller.ip(&format!("rule delete {NO_API}"))?;
    site.cli("cluster destroy ocp --yes")?;
    assert_has(&site.daemon.refusal("cluster rebuild ocp --wipe")?, &["has the old cluster's keys"]);
    assert_eq!(plugs.changes("w2"), "netboot on off");
    Ok(())
}
