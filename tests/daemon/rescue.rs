//! `muster boot --once rescue`.

use anyhow::Result;
use muster_lab::skip_unless_enabled;
use serde_json::json;

use crate::rig::Rig;

#[test]
fn an_installed_custom_machine_gets_the_ramdisk_once_and_keeps_its_state() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    rig.own.stage(&rig.own.netboot()?, "completed")?;
    assert!(rig.daemon.cli(&["boot", "own", "--once", "rescue"])?.contains("muster image ramdisk"));
    rig.supply_ramdisk()?;
    let before = rig.daemon.machine("own")?;
    assert_eq!((&before["netboot"], &before["rescue"]), (&json!("rescue"), &json!("requested")));
    assert_eq!(rig.node.get("/_/boot/own.ipxe")?.status, 403);

    let (script, token) = (rig.own.script()?, rig.own.netboot()?);
    assert!(script.contains("kernel http://192.168.25.1:8888/_/ramdisk/kernel "), "{script}");
    assert!(rig.own.get("/_/boot/own.grub")?.body.contains("/_/ramdisk/initrd0"));
    assert_eq!(rig.own.get("/_/ramdisk/initrd0")?.body, "initrd.img");
    let runtime = rig.own.get(&format!("/_/machines/own/rescue.sh?token={token}"))?.body;
    assert!(runtime.contains("\nORDER_URL=''\n") && !runtime.contains("install_system()"), "{runtime}");
    rig.own.ssh_ready(&token, "used", &[])?;
    rig.restart()?;
    rig.daemon.cli(&["wait", "own", "--for", "rescue", "--timeout", "0"])?;

    let during = rig.daemon.machine("own")?;
    assert_eq!((&during["state"], &during["install"]), (&before["state"], &before["install"]));
    assert_eq!(during["facts"]["disks"][0]["contents"], "used");
    assert!(rig.own.boots_its_disk()?);
    assert_eq!(rig.own.post(&token, &json!({"stage": "heartbeat"}))?.status, 403);
    Ok(())
}

#[test]
fn the_rescue_token_opens_no_order_and_cancel_ends_it() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    rig.daemon.cli(&["install", "node", "--wipe"])?;
    rig.daemon.cli(&["boot", "node", "--once", "rescue"])?;
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[])?;
    assert_eq!(rig.node.order(&token)?.status, 403);
    assert_eq!(rig.node.get(&format!("/_/machines/node/runtime.sh?token={token}"))?.status, 403);
    assert_eq!(rig.node.post(&token, &json!({"stage": "install-start", "boot_id": "b1"}))?.status, 409);
    rig.wait_for_status("node", "its order to wipe its disk waits for the next netboot")?;

    let heartbeat = json!({"stage": "heartbeat", "boot_id": "b1"});
    for status in [200, 403] {
        rig.daemon.cli(&["cancel", "node"])?;
        assert_eq!(rig.node.post(&token, &heartbeat)?.status, status, "the order goes first, then the rescue");
    }
    Ok(())
}
