//! The real Ironic, with its Redfish driver.

use anyhow::Result;
use muster_lab::{Admission, Ironic, skip_unless_enabled, wait_until};
use serde_json::json;

use super::{Face, PASSWORD, SYSTEM};
use crate::rig::PATIENCE;

#[test]
fn ironic_enrols_a_system_and_netboots_it() -> Result<()> {
    skip_unless_enabled!(full);
    let face = Face::start()?;
    let ironic = Ironic::start(&face.namespace, face.folder.path(), Admission::Anyone)?;
    let bmc = json!({
        "redfish_address": "https://127.0.0.1:8443",
        "redfish_system_id": SYSTEM,
        "redfish_username": "fence",
        "redfish_password": PASSWORD,
        "redfish_verify_ca": face.path("trusted.crt"),
    });
    ironic.enroll_redfish("a", &bmc)?;
    ironic.request("PUT", "nodes/a/states/provision", Some(&json!({"target": "manage"})))?;
    wait_until("Ironic to verify it", PATIENCE, || Ok(ironic.node("a")?["provision_state"] == "manageable"))?;
    ironic.wait_for_power("a", "power off")?;

    for (device, persistent, target) in [("pxe", false, "power on"), ("disk", true, "rebooting")] {
        let boot = json!({"boot_device": device, "persistent": persistent});
        ironic.request("PUT", "nodes/a/management/boot_device", Some(&boot))?;
        assert_eq!(ironic.request("GET", "nodes/a/management/boot_device", None)?, boot);
        ironic.switch("a", target)?;
        ironic.wait_for_power("a", "power on")?;
    }
    ironic.switch("a", "soft power off")?;
    ironic.wait_for_power("a", "power off")?;
    assert_eq!(face.plugs.changes("a"), "netboot netboot on diskboot off diskboot on shutdown");
    let node = ironic.node("a")?;
    assert_eq!([&node["last_error"], &node["properties"]["vendor"]], [&json!(null), &json!("muster")]);
    Ok(())
}
