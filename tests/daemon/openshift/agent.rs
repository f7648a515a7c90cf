//! The agent-based method, for two nodes that fence each other through muster's Redfish service.

use anyhow::{Context, Result};
use muster_lab::{CommandExt, skip_unless_enabled, wait_for};
use serde_json::json;

use super::{
    api::Api,
    site::{Site, assert_has, control_planes},
};
use crate::{
    power::{plug::Plugs, room::Powered},
    rig::{Host, PATIENCE},
};

pub const FENCING_PASSWORD: &str = "it's \"the\" fence";

pub fn face() -> String {
    format!("[redfish]\nlisten = '192.168.25.1:8443'\nusername = 'fence'\npassword = {FENCING_PASSWORD:?}\n")
}

/// The paths of its kernel, initrd and root file system, as its script has them, and that script.
pub fn agent_files(host: &Host) -> Result<([String; 3], String)> {
    let script = wait_for("its agent", PATIENCE, || Ok(Some(host.script()?).filter(|it| it.contains("kernel"))))?;
    let path = |file: &str| {
        let url = script
            .split_whitespace()
            .find(|word| word.contains(&format!("/boot/{file}?token=")))
            .context(script.clone())?;
        Ok::<_, anyhow::Error>(url.split_once(":8888").unwrap().1.to_owned())
    };
    Ok(([path("kernel")?, path("initrd0")?, path("rootfs")?], script))
}

#[test]
fn two_nodes_get_fencing_and_a_secret_initrd_that_boots_once() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    let keys = "method = 'agent'\nload_balancer = 'cluster'\napi_vip = '192.168.25.19'\ningress_vip = '192.168.25.3'\nmanifests = 'extra.yaml'";
    let mut site =
        Site::new(&format!("{keys}\n{}{}", plugs.table(), control_planes(2, "bmc = 'plug'\ndisk.serial = 'S1'")))?;
    let (hosts, vip) = ([site.host("cp1", 1)?, site.host("cp2", 2)?], site.host("vip", 9)?);
    let api = Api::start(&site, &vip, 9)?;
    assert_has(&site.daemon.refusal("cluster create ocp --wipe")?, &["must switch cp2", "[redfish]"]);
    site.daemon.change("[machine.cp1]", &(face() + "[machine.cp1]"))?;
    assert_has(&site.daemon.refusal("cluster create ocp --wipe")?, &["verify_bmc_tls = false"]);
    site.daemon.change("method =", "verify_bmc_tls = false\ntimeouts.bootstrap = '1s'\nmethod =")?;
    assert_has(&site.cli("cluster create ocp --wipe")?, &["two nodes with fencing", "never be upgraded"]);

    let (install, agent) = (site.given("install-config.yaml")?, site.given("agent-config.yaml")?);
    let fence = json!({
        "hostName": "cp2", "address": "redfish+https://192.168.25.1:8443/redfish/v1/Systems/cp2",
        "username": "fence", "password": FENCING_PASSWORD, "certificateVerification": "Disabled",
    });
    assert_eq!(install["controlPlane"]["fencing"]["credentials"][1], fence);
    assert_eq!(
        install["platform"],
        json!({"baremetal": {"apiVIPs": ["192.168.25.19"], "ingressVIPs": ["192.168.25.3"]}})
    );
    assert_eq!(
        [&agent["rendezvousIP"], &agent["hosts"][1]["rootDeviceHints"]["serialNumber"]],
        ["192.168.25.11", "S1"]
    );
    assert_has(&site.read("installer/manifests")?, &["\"second\""]);
    assert!(!site.controller.ip("address")?.contains("192.168.25.3/"));

    plugs.wait_for_changes("cp1", "netboot on")?;
    let ([kernel, initrd, rootfs], script) = agent_files(&hosts[0])?;
    assert_has(&script, &["ignition.firstboot ignition.platform.id=metal"]);
    assert!(!script.contains("muster.invalid") && !script.contains("ignition.config.url"), "{script}");
    for (host, path) in
        [(&hosts[1], initrd.clone()), (&hosts[0], format!("{initrd}x")), (&hosts[0], initrd.replace("?token", "?no"))]
    {
        assert_ne!(host.get(&path)?.status, 200, "{path}");
    }
    assert_eq!(
        [hosts[0].get(&kernel)?.body, hosts[0].get(&initrd)?.body],
        ["the agent's vmlinuz", "the agent's initrd.img"]
    );
    let mut tftp = hosts[0].namespace.command("tftp");
    tftp.args(["-m", "binary", "192.168.25.1", "-c", "get", &initrd]).arg(site.path("by-tftp")).checked()?;
    assert_eq!(site.read("by-tftp")?, "the agent's initrd.img");
    assert_eq!([hosts[0].get(&rootfs)?.status, hosts[0].get(&rootfs)?.status], [200, 200]);
    site.restart()?;
    assert!(hosts[0].boots_its_disk()? && hosts[0].get(&initrd)?.status != 200);
    assert_eq!(site.daemon.state("cp1")?, "installing");
    assert_has(&site.wait_for("failed")?["details"].to_string(), &["Host cp2 validation: No connectivity"]);

    hosts[1].get(&agent_files(&hosts[1])?.0[2])?;
    api.register("cp1", 1)?;
    api.register("cp2", 2)?;
    api.complete_bootstrap()?;
    api.run_operators(None)?;
    site.wait_for("ready every member has joined")?;
    assert_has(&site.daemon.refusal("install cp1 --wipe")?, &["Pacemaker"]);
    site.keeps_secrets(&[FENCING_PASSWORD, initrd.split_once("token=").unwrap().1])
}
