//! `install`, `cancel` and `wait`, and the order that a runtime gets.

use std::process::Command;

use anyhow::Result;
use muster_lab::{CommandExt, skip_unless_enabled};
use serde_json::json;

use crate::rig::Rig;

/// As the runtime's shell would read it.
pub fn variable(order: &str, name: &str) -> Result<String> {
    Command::new("sh").args(["-c", &format!("{order}\nprintf %s \"${name}\"")]).checked()
}

#[test]
fn a_used_disk_gets_an_order_only_after_wipe_and_loses_it_on_cancel() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "used", &[])?;
    assert_eq!(rig.node.order(&token)?.status, 204);
    assert!(rig.refusal(&["install", "node"])?.contains("muster install node --wipe"));

    assert!(rig.daemon.cli(&["install", "node", "--wipe"])?.contains("will wipe /dev/sda"));
    let order = rig.node.order(&token)?.body;
    assert_eq!(variable(&order, "DISK_SERIAL")?, "it's $(mine)");
    assert_eq!(variable(&order, "ORDER_BOOT_ID")?, "b1");
    assert_eq!(rig.node.get(&variable(&order, "IMAGE_URL")?)?.status, 200);

    rig.daemon.cli(&["cancel", "node"])?;
    let start = json!({"stage": "install-start", "boot_id": "b1", "install_id": variable(&order, "INSTALL_ID")?});
    assert_eq!(rig.node.post(&token, &start)?.status, 409);
    assert_eq!(rig.daemon.machine("node")?["install"], json!(null));
    Ok(())
}

#[test]
fn a_held_machine_gets_no_order_until_install_and_a_dry_run_gives_none() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    assert!(rig.daemon.cli(&["install", "node", "--dry-run"])?.contains("not known yet"));
    rig.daemon.cli(&["install", "node", "--hold", "--wipe"])?;
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[])?;
    rig.restart()?;
    rig.wait_for_status("node", "`muster install node` goes on")?;

    let before = rig.daemon.machine("node")?;
    assert!(rig.daemon.cli(&["install", "node", "--wipe", "--dry-run"])?.contains("would wipe /dev/sda"));
    assert_eq!((rig.daemon.machine("node")?, rig.node.order(&token)?.status), (before, 204));

    rig.daemon.cli(&["install", "node"])?;
    assert_eq!(variable(&rig.node.order(&token)?.body, "ORDER_WIPE")?, "no");
    Ok(())
}

#[test]
fn documents_end_with_the_install() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[])?;
    let id = variable(&rig.node.order(&token)?.body, "INSTALL_ID")?;
    for stage in ["install-start", "completed"] {
        assert_eq!(rig.node.post(&token, &json!({"stage": stage, "boot_id": "b1", "install_id": id}))?.status, 200);
    }
    assert_eq!(rig.node.order(&token)?.status, 403);
    assert_eq!(rig.node.get(&format!("/_/machines/node/runtime.sh?token={token}"))?.status, 403);
    Ok(())
}

#[test]
fn a_profile_can_turn_orders_over_http_off() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::with("http_order_after = false")?;
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[])?;
    assert_eq!(rig.node.order(&token)?.status, 403);
    assert!(rig.node.get(&format!("/_/machines/node/runtime.sh?token={token}"))?.body.contains("\nORDER_URL=''\n"));
    Ok(())
}

#[test]
fn a_bad_image_fails_before_any_order_leaves() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    std::fs::write(rig.path("disk.raw"), b"QFI\xfb")?;
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[])?;
    assert_ne!(rig.node.order(&token)?.status, 200);
    assert!(rig.refusal(&["wait", "node", "--for", "done", "--timeout", "1m"])?.contains("qemu-img convert"));
    assert_eq!(rig.daemon.machine("node")?["install"], json!(null));
    Ok(())
}

#[test]
fn a_reinstall_takes_wipe_and_a_new_token_and_wait_follows_it() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let first = rig.own.netboot()?;
    rig.own.stage(&first, "completed")?;
    rig.daemon.cli(&["wait", "own", "--for", "installing", "--timeout", "0"])?;
    assert!(rig.refusal(&["install", "own"])?.contains("--wipe"));
    assert!(rig.refusal(&["install", "own", "typo", "--wipe"])?.contains("no machine is named"));
    assert!(rig.own.boots_its_disk()?);

    rig.daemon.cli(&["install", "own", "--wipe"])?;
    assert!(rig.refusal(&["wait", "own", "--for", "installing", "--timeout", "0"])?.contains("own is still pending"));
    assert_ne!(rig.own.netboot()?, first);
    assert_eq!(rig.own.post(&first, &json!({"stage": "completed"}))?.status, 403);
    Ok(())
}

#[test]
fn an_order_that_expires_ends_a_wait() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::with("timeouts = { order = \"5s\" }")?;
    rig.daemon.cli(&["install", "node", "--wipe"])?;
    assert!(rig.refusal(&["wait", "node", "--for", "done", "--timeout", "1m"])?.contains("has expired"));
    Ok(())
}

#[test]
fn a_protected_machine_refuses_wipe() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::with("protected = true")?;
    assert!(rig.refusal(&["install", "node", "--wipe"])?.contains("protected"));
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[])?;
    assert_eq!(rig.node.order(&token)?.status, 204);
    Ok(())
}
