//! `power = "on"` and `"off"`.

use anyhow::Result;
use muster_lab::{skip_unless_enabled, wait_until};

use super::{
    plug::{Plugs, Rack},
    room::Powered,
};
use crate::rig::PATIENCE;

const QUICK: &str = "[power]\ninterval = '1s'\nstagger = '0s'";
const ON: &str = "power = 'on'";

#[test]
fn power_is_kept_as_wanted_and_left_alone_where_nothing_is() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    plugs.set("down.state", "on")?;
    let Rack { daemon, plugs, .. } = &Rack::new(plugs, QUICK, &[("up", ON), ("down", "power = 'off'"), ("free", "")])?;
    assert_eq!(daemon.wait_for_reason("up", "PowerOn")?["status"], "True");
    daemon.wait_for_reason("down", "PowerOff")?;
    plugs.set("up.state", "off")?;
    plugs.set("down.state", "on")?;
    plugs.wait_for_changes("up", "on on")?;
    plugs.wait_for_changes("down", "off off")?;
    assert!(daemon.refusal("power down on")?.contains("would switch it off again"));

    daemon.wait_for_reason("up", "PowerOn")?;
    let shown = daemon.cli(&["machine", "show", "up"])?;
    assert!(shown.contains("power      on at ") && shown.contains("PowerSynced=True (PowerOn)"), "{shown}");
    assert_eq!(daemon.wait_for_reason("free", "NotManaged")?["status"], "Unknown");
    assert_eq!((plugs.count("free", "status"), plugs.changes("free")), (0, String::new()));

    plugs.set("up.fails-status", "1")?;
    assert_eq!(daemon.wait_for_reason("up", "Failed")?["status"], "False");
    plugs.wait_for_a_whole_check("up")?;
    plugs.unset("up.fails-status")?;
    daemon.wait_for_log("controls its power again")?;
    assert_eq!(daemon.log()?.matches("cannot control its power").count(), 1);
    Ok(())
}

#[test]
fn an_explicit_off_outlasts_checks_and_restarts_until_an_explicit_on() -> Result<()> {
    skip_unless_enabled!();
    let mut rack = Rack::new(Plugs::new()?, QUICK, &[("a", ON)])?;
    rack.daemon.wait_for_reason("a", "PowerOn")?;
    rack.daemon.power("a off")?;
    rack.daemon.kill()?;
    rack.daemon.start()?;
    let Rack { daemon, plugs, .. } = &rack;
    plugs.wait_for_a_whole_check("a")?;
    assert_eq!(plugs.changes("a"), "on off");
    assert!(daemon.wait_for_reason("a", "HeldOff")?["message"].to_string().contains("`muster power a on`"));

    daemon.power("a on")?;
    plugs.set("a.state", "off")?;
    plugs.wait_for_changes("a", "on off on on")
}

#[test]
fn a_fencing_through_the_bmc_itself_is_not_undone() -> Result<()> {
    skip_unless_enabled!();
    let Rack { daemon, plugs, .. } = &Rack::new(Plugs::new()?, &format!("fencing = true\n{QUICK}"), &[("a", ON)])?;
    daemon.wait_for_reason("a", "PowerOn")?;
    daemon.power("a cycle")?;
    assert!(!daemon.machine("a")?["status"].to_string().contains("on again"), "no further on is owed");
    assert!(!daemon.cli(&["events", "a"])?.contains("fenced"), "muster's own off is no fencing");
    plugs.set("a.state", "off")?;
    daemon.wait_for_reason("a", "HeldOff")?;
    plugs.wait_for_a_whole_check("a")?;
    assert_eq!(plugs.changes("a"), "on off on");
    plugs.set("a.state", "on")?;
    daemon.wait_for_reason("a", "PowerOn")?;
    assert!(daemon.machine("a")?["power"]["held_off"].is_null());
    Ok(())
}

#[test]
fn a_system_is_asked_to_shut_down_first_where_that_is_wanted() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    ["polite.state", "rude.state", "rude.deaf"].iter().try_for_each(|file| plugs.set(file, "on"))?;
    let machines = [("polite", "power = 'off'"), ("rude", "power = 'off'")];
    let Rack { daemon, plugs, .. } = &Rack::new(plugs, "[power]\nsoft_off = '1s'", &machines)?;
    plugs.wait_for_changes("rude", "shutdown off")?;
    daemon.wait_for_reason("polite", "PowerOff")?;
    assert_eq!(plugs.changes("polite"), "shutdown");
    Ok(())
}

#[test]
fn machines_come_on_one_at_a_time_and_a_dead_bmc_takes_no_turn() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    plugs.set("a.hangs-status", "")?;
    let names = ["a", "b", "c", "d"];
    let Rack { daemon, plugs, .. } = &Rack::new(plugs, "[power]\nstagger = '1h'", &names.map(|name| (name, ON)))?;
    let on = || names.into_iter().filter(|name| plugs.is_on(name)).count();
    wait_until("one to be on, and two to wait their turn", PATIENCE, || {
        let reasons = names.map(|name| daemon.machine(name).unwrap_or_default()["conditions"][0]["reason"].take());
        let count = |reason: &str| reasons.iter().filter(|it| **it == reason).count();
        Ok([count("NotChecked"), count("PowerOn"), count("Switching")] == [1, 1, 2])
    })?;
    // Those that wait can still be asked, and be told to stay off.
    assert_eq!(daemon.power("b c d status")?.matches(" on").count(), 1);
    daemon.power("b c d off")?;
    assert_eq!((on(), names.iter().map(|name| plugs.count(name, "on")).sum()), (0, 1_usize));
    plugs.unset("a.hangs-status")
}
