//! What an order does to the power, and what the power may do to an install.

use anyhow::Result;
use muster_lab::{skip_unless_enabled, wait_until};
use serde_json::json;

use super::{plug::Plugs, room::Powered};
use crate::{
    orders::variable,
    rig::{PATIENCE, Rig},
};

const IS_STARTED: &str = "now that it is on";

/// `own`, whose runtime the test plays, has a plug and these keys.
fn rig(keys: &str) -> Result<(Rig, Plugs)> {
    let plugs = Plugs::new()?;
    let rig = Rig::with(&format!("[power]\ninterval = '1s'\nstagger = '0s'\n{}", plugs.table()))?;
    rig.daemon.change("[machine.own]", &format!("[machine.own]\nbmc = 'plug'\n{keys}"))?;
    Ok((rig, plugs))
}

#[test]
fn an_order_switches_on_or_restarts_once() -> Result<()> {
    skip_unless_enabled!();
    let (rig, plugs) = rig("")?;
    let install = |flags: &[&str]| rig.daemon.cli(&[&["install", "own"], flags].concat());
    assert!(install(&["--dry-run"])?.contains("it would be switched on or restarted"));
    install(&["--no-power"])?;
    assert_eq!(rig.daemon.machine("own")?["status"], "ordered to install; waiting for it to boot from the network");

    rig.daemon.power("own off")?;
    install(&[])?;
    rig.wait_for_status("own", IS_STARTED)?;
    install(&[])?;
    rig.wait_for_status("own", IS_STARTED)?;
    assert_eq!(plugs.changes("own"), "netboot on", "repeating an order restarts nothing");
    assert!(rig.daemon.machine("own")?["power"]["held_off"].is_null(), "an order is an explicit on");

    let token = rig.own.netboot()?;
    ["install-start", "completed"].iter().try_for_each(|stage| rig.own.stage(&token, stage))?;
    install(&["--wipe"])?;
    plugs.wait_for_changes("own", "netboot on off netboot on")
}

#[test]
fn a_restart_that_is_cut_short_or_cancelled_leaves_no_machine_off() -> Result<()> {
    skip_unless_enabled!();
    let (mut rig, plugs) = rig("")?;
    plugs.set("own.state", "on")?;
    plugs.set("own.fails-netboot", "75")?;
    rig.daemon.cli(&["install", "own"])?;
    wait_until("it to be off", PATIENCE, || Ok(plugs.count("own", "netboot") > 0))?;
    rig.daemon.cli(&["cancel", "own"])?;
    rig.restart()?;
    wait_until("it to be on again", PATIENCE, || Ok(plugs.is_on("own")))?;
    assert_eq!(plugs.count("own", "off"), 1);
    Ok(())
}

#[test]
fn a_machine_that_netboots_by_itself_meanwhile_is_not_restarted() -> Result<()> {
    skip_unless_enabled!();
    let (rig, plugs) = rig("")?;
    plugs.set("own.state", "on")?;
    plugs.set("own.hangs-status", "")?;
    rig.daemon.cli(&["install", "own"])?;
    wait_until("its BMC to be asked", PATIENCE, || Ok(plugs.count("own", "status") > 0))?;
    rig.own.stage(&rig.own.netboot()?, "install-start")?;
    plugs.unset("own.hangs-status")?;
    // This waits for the start to end.
    rig.daemon.power("own on")?;
    assert_eq!((plugs.changes("own"), rig.daemon.state("own")?), (String::new(), "installing".into()));
    Ok(())
}

#[test]
fn power_is_cut_only_after_the_install() -> Result<()> {
    skip_unless_enabled!();
    let (rig, plugs) = rig("power = 'off'")?;
    rig.daemon.cli(&["install", "own"])?;
    rig.wait_for_status("own", IS_STARTED)?;
    plugs.wait_for_a_whole_check("own")?;
    let token = rig.own.netboot()?;
    rig.own.stage(&token, "install-start")?;
    plugs.wait_for_a_whole_check("own")?;
    assert_eq!(rig.daemon.wait_for_reason("own", "Installing")?["status"], "False");
    for action in ["off", "cycle", "shutdown"] {
        assert!(rig.daemon.refusal(&format!("power own {action}"))?.contains("it is installing"));
    }
    assert_eq!(plugs.changes("own"), "netboot on");
    assert_eq!(rig.daemon.power("own off --force")?, "own off");
    plugs.set("own.state", "on")?;
    rig.own.stage(&token, "failed")?;
    plugs.wait_for_changes("own", "netboot on off off")
}

#[test]
fn a_hold_restarts_no_machine_that_is_at_work() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    let rig = Rig::with(&format!("bmc = 'plug'\n{}", plugs.table()))?;
    plugs.set("node.state", "on")?;
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[])?;
    let id = variable(&rig.node.order(&token)?.body, "INSTALL_ID")?;
    for stage in ["install-start", "completed"] {
        rig.node.post(&token, &json!({"stage": stage, "boot_id": "b1", "install_id": id}))?;
    }
    let refusal = rig.daemon.refusal("install node --hold")?;
    assert!(refusal.contains("it is rebooting") && refusal.contains("--no-power"), "{refusal}");
    assert_eq!((plugs.changes("node"), rig.daemon.state("node")?), (String::new(), "rebooting".into()));
    rig.daemon.cli(&["install", "node", "--hold", "--no-power"])?;
    assert_eq!(rig.daemon.state("node")?, "pending");
    Ok(())
}

#[test]
fn a_start_that_fails_says_why() -> Result<()> {
    skip_unless_enabled!();
    let (rig, plugs) = rig("")?;
    plugs.set("own.fails-on", "1")?;
    rig.daemon.cli(&["install", "own"])?;
    rig.wait_for_status("own", "no on for own")?;
    let story = rig.daemon.cli(&["explain", "own"])?;
    assert!(story.contains("its BMC has not started it") && story.contains("no on for own"), "{story}");
    plugs.set("own.fails-on", "77")?;
    let failure = rig.daemon.refusal("wait own --for done")?;
    assert!(failure.contains("failed at step power") && failure.contains("--no-power"), "{failure}");

    plugs.unset("own.fails-on")?;
    plugs.set("own.fails-netboot", "2")?;
    rig.daemon.power("own status --retry-login")?;
    rig.daemon.change("bmc = 'plug'", "bmc = 'plug'\ntimeouts = { boot = '1s' }")?;
    rig.daemon.cli(&["install", "own"])?;
    let failure = rig.daemon.refusal("wait own --for done")?;
    assert!(failure.contains(IS_STARTED) && failure.contains("boot order must begin with the network"), "{failure}");
    Ok(())
}
