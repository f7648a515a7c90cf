//! The installer-provisioned method, whose installer runs behind a real SSH server.

use anyhow::Result;
use muster_lab::{CommandExt, skip_unless_enabled};
use serde_json::json;

use super::{
    agent::{FENCING_PASSWORD, face},
    api::Api,
    node::System,
    site::{PASSWORD, Site, assert_has, machine},
};
use crate::power::{plug::Plugs, room::Powered};

const KEYS: &str = "method = 'installer-provisioned'\napi_vip = '192.168.25.19'\ningress_vip = '192.168.25.3'\nverify_bmc_tls = false\n\
    manifests = 'extra.yaml'\nprovisioner = { machine = 'helper', network = 'metal' }\n\
    [network.metal]\nsubnet = '172.22.0.0/24'\n";

fn member(number: u8) -> String {
    let cards = format!(
        "{{ mac = '52:54:00:00:01:0{number}', network = 'metal' }}, {{ mac = '52:54:00:00:00:0{number}', ip = '192.168.25.1{number}' }}"
    );
    format!("[machine.cp{number}]\nnics = [{cards}]\ncluster = 'ocp'\nrole = 'control-plane'\nbmc = 'plug'\n")
}

#[test]
fn the_installer_is_started_once_on_the_provisioner_and_followed() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    let members = String::from_iter((1..=3).map(member));
    let mut site = Site::new(&format!("{KEYS}{}{}{members}{}", plugs.table(), face(), machine("helper", 5, "", "")))?;
    let (cp1, helper, vip) = (site.host("cp1", 1)?, site.host("helper", 5)?, site.host("vip", 9)?);
    let api = Api::start(&site, &vip, 9)?;
    site.controller.add_bridge("metal0", "172.22.0.254/24")?;
    site.daemon.change("[network.metal]", "[network.metal]\ninterface = 'metal0'")?;
    let program = format!("machine = 'helper', openshift_install = {:?}", site.path("installer/bin/openshift-install"));
    site.daemon.change("machine = 'helper'", &program)?;
    assert_has(&site.daemon.refusal("cluster create ocp --wipe")?, &["the provisioner helper is pending"]);
    let system = System::boot(&site, &helper, "")?;
    site.cli("resume helper --from setup")?;
    site.cli("wait helper --for done --timeout 1m")?;
    plugs.set("cp2.state", "on")?;
    assert_has(&site.daemon.refusal("cluster create ocp --wipe --no-power")?, &["drop `--no-power`"]);
    site.cli("cluster create ocp --wipe")?;

    let platform = &site.given("install-config.yaml")?["platform"]["baremetal"];
    let bmc = json!({
        "address": "redfish+https://192.168.25.1:8443/redfish/v1/Systems/cp1",
        "username": "fence", "password": FENCING_PASSWORD, "disableCertificateVerification": true,
    });
    assert_eq!(
        platform["hosts"][0],
        json!({"name": "cp1", "role": "master", "bootMACAddress": "52:54:00:00:01:01", "bootMode": "UEFI", "bmc": bmc})
    );
    assert_eq!(platform["provisioningNetworkCIDR"], "172.22.0.0/24");
    let sockets = site.controller.command("ss").arg("-Htuln").checked()?;
    assert!(sockets.contains("lab0") && !sockets.contains("metal0") && !sockets.contains("172.22.0."), "{sockets}");
    assert_eq!(site.dig("api-int.ocp.example.com")?, "192.168.25.19");

    site.wait_for("waiting for the control planes to take over")?;
    assert_has(&site.read("installer/manifests")?, &["master-machines", "\"second\""]);
    assert!(cp1.boots_its_disk()? && plugs.changes("cp1").is_empty());
    assert_eq!(plugs.changes("cp2"), "off");
    site.restart()?;
    site.daemon.change("verify_bmc_tls", "timeouts.bootstrap = '1s'\nverify_bmc_tls")?;
    site.wait_for("failed its `bootstrap` timeout")?;
    site.write("installer/exit", "the bootstrap VM has not come up")?;
    let stalled = site.wait_for("failed the installer has ended with status 1")?;
    assert_has(&stalled["details"].to_string(), &["the bootstrap VM has not come up"]);

    (1..=3).try_for_each(|number| api.register(&format!("cp{number}"), number))?;
    api.complete_bootstrap()?;
    api.run_operators(None)?;
    site.wait_for("ready every member has joined")?;
    assert_eq!(site.cli("cluster kubeconfig ocp --password")?.trim(), PASSWORD);
    let directories = || {
        let entries = system.folder.join("home").read_dir()?.flatten();
        anyhow::Ok(entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("openshift-ocp-")).count())
    };
    assert_eq!(directories()?, 1);
    site.cli("cluster destroy ocp --yes")?;
    assert_eq!(
        site.read("installer/calls")?,
        "version\ncreate manifests\ncreate cluster\ndestroy bootstrap\ndestroy cluster\n"
    );
    assert_eq!(directories()?, 0);
    site.keeps_secrets(&[FENCING_PASSWORD])
}
