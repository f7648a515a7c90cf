//! `muster power`.

use std::net::UdpSocket;

use anyhow::Result;
use muster_lab::{Process, skip_unless_enabled, wait_until};
use serde_json::{Value, json};

use super::{
    plug::{Plugs, Rack},
    room::Powered,
};
use crate::rig::{PATIENCE, Rig};

const CLUSTER: &str = "[power]\nstagger = '0s'\n[cluster.prod]\nkind = 'kubeadm'\nkubeconfig = 'admin.conf'\n\
                       [machine.a3]\nmac = '52:54:00:00:02:01'";

#[test]
fn machines_are_chosen_by_name_pattern_or_cluster() -> Result<()> {
    skip_unless_enabled!();
    let machines = [("a1", ""), ("a2", "cluster = 'prod'"), ("b1", "cluster = 'prod'")];
    let Rack { daemon, plugs, .. } = &Rack::new(Plugs::new()?, CLUSTER, &machines)?;
    assert_eq!(daemon.power("A* on")?, "a1 on\na2 on");
    assert_eq!(daemon.power("b1 a[12] b1 status")?, "b1 off\na1 on\na2 on");
    assert_eq!(daemon.power("--cluster prod off")?, "a2 off\nb1 off");
    assert_eq!(daemon.power("prod a1 cycle --netboot")?, "a2 on\nb1 on\na1 on");
    assert_eq!(
        ["a1", "a2", "b1"].map(|it| plugs.changes(it)),
        ["on off netboot on", "on off netboot on", "netboot on"]
    );

    assert!(daemon.refusal("power a1 a9 off")?.contains(r#"no machine is named "a9""#));
    assert!(daemon.refusal("power a1 z* off")?.contains("fits z*"));
    assert!(plugs.is_on("a1"), "a mistyped name stops everything");
    for usage in [&["power", "on"][..], &["power", "a1"], &["power", "a1", "up"], &["power", "a1", "off", "--netboot"]]
    {
        assert_eq!(daemon.command(usage).output()?.status.code(), Some(2), "{usage:?}");
    }

    plugs.set("a2.fails-status", "1")?;
    let output = daemon.command(&["power", "a1", "a2", "a3", "status", "--json"]).output()?;
    let answers: Value = serde_json::from_slice(&output.stdout)?;
    assert_eq!((output.status.code(), &answers[0]), (Some(1), &json!({"name": "a1", "power": "on", "error": null})));
    assert!(answers[1]["error"].to_string().contains("no status for a2"), "{answers}");
    assert!(answers[2]["error"].to_string().contains("has no `bmc`"), "{answers}");
    assert!(daemon.cli(&["machine", "show", "a2"])?.contains("no status for a2"));
    Ok(())
}

#[test]
fn a_wrong_password_is_sent_once_whatever_asks_and_across_a_restart() -> Result<()> {
    skip_unless_enabled!();
    let plugs = Plugs::new()?;
    plugs.set("a.fails-status", "77")?;
    let tables = "username = 'u'\npassword = 'hunter2'\n[power]\ninterval = '1s'";
    let mut rack = Rack::new(plugs, tables, &[("a", "power = 'on'"), ("clock", "power = 'on'")])?;
    let condition = rack.daemon.wait_for_reason("a", "LoginRefused")?;
    assert!(condition["message"].to_string().contains("--retry-login"), "{condition}");
    rack.daemon.kill()?;
    rack.daemon.start()?;
    let Rack { daemon, plugs, .. } = &rack;
    assert!(daemon.refusal("power a status")?.contains("has been refused"));
    daemon.cli(&["reload"])?;
    plugs.wait_for_a_whole_check("clock")?;
    assert_eq!(plugs.count("a", "status"), 1);

    daemon.change("hunter2", "hunter3")?;
    wait_until("the new password to be tried", PATIENCE, || Ok(plugs.count("a", "status") == 2))?;
    plugs.unset("a.fails-status")?;
    plugs.wait_for_a_whole_check("clock")?;
    assert_eq!(plugs.count("a", "status"), 2);
    daemon.power("a status --retry-login")?;
    daemon.wait_for_reason("a", "PowerOn")?;
    assert!(!daemon.log()?.contains("hunter"), "{}", daemon.log()?);
    Ok(())
}

#[test]
fn a_busy_bmc_is_asked_again_and_an_off_does_not_wait_for_that() -> Result<()> {
    skip_unless_enabled!();
    let Rack { daemon, plugs, .. } = &Rack::new(Plugs::new()?, "", &[("a", "")])?;
    let switch_on = || -> Result<Process> {
        plugs.set("a.fails-on", "75")?;
        let (tries, command) = (plugs.count("a", "on"), Process::spawn(&mut daemon.command(&["power", "a", "on"]))?);
        wait_until("a second try", PATIENCE, || Ok(plugs.count("a", "on") >= tries + 2)).map(|()| command)
    };
    let mut overruled = switch_on()?;
    assert_eq!(daemon.power("a off")?, "a off");
    assert_eq!(overruled.wait(PATIENCE)?.code(), Some(1));
    let mut patient = switch_on()?;
    plugs.unset("a.fails-on")?;
    assert!(patient.wait(PATIENCE)?.success() && plugs.is_on("a"));
    Ok(())
}

#[test]
fn wake_on_lan_is_broadcast_on_the_machines_network() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::with("bmc = { address = 'wol://' }\n")?;
    let card = rig.node.namespace.run(|| Ok(UdpSocket::bind("192.168.25.255:9")?))?;
    card.set_read_timeout(Some(PATIENCE))?;
    let magic = [&[0xff; 6][..], &[0x52, 0x54, 0, 0, 0, 2].repeat(16)].concat();
    for command in [&["power", "node", "on"][..], &["install", "node"]] {
        rig.daemon.cli(command)?;
        let mut packet = [0; 200];
        let length = card.recv(&mut packet)?;
        assert_eq!(packet[..length], magic);
    }
    rig.wait_for_status("node", "now that it is on")?;
    assert!(rig.daemon.cli(&["events", "node"])?.contains("it must be restarted by hand"));
    assert_eq!(rig.daemon.power("node status")?, "node unknown");
    assert!(rig.daemon.refusal("power node off")?.contains("cannot switch a machine off"));
    Ok(())
}

#[test]
fn an_off_does_not_trust_a_bmc_that_has_yet_to_show_an_on() -> Result<()> {
    skip_unless_enabled!();
    let Rack { daemon, plugs, .. } = &Rack::new(Plugs::new()?, "", &[("a", "")])?;
    plugs.set("a.lags-on", "")?;
    let mut on = Process::spawn(&mut daemon.command(&["power", "a", "on"]))?;
    plugs.wait_for_changes("a", "on")?;
    let mut off = Process::spawn(&mut daemon.command(&["power", "a", "off"]))?;
    assert_eq!(on.wait(PATIENCE)?.code(), Some(1));
    plugs.wait_for_a_whole_check("a")?;
    plugs.set("a.state", "on")?;
    assert!(off.wait(PATIENCE)?.success() && !plugs.is_on("a"));
    assert_eq!(daemon.machine("a")?["power"]["held_off"]["by"], "operator", "the late on was muster's own");
    Ok(())
}

#[test]
fn a_cycle_leaves_no_machine_off() -> Result<()> {
    skip_unless_enabled!();
    let mut rack = Rack::new(Plugs::new()?, "", &[("a", "")])?;
    rack.plugs.set("a.state", "on")?;
    rack.plugs.set("a.fails-netboot", "2")?;
    assert!(rack.daemon.refusal("power a cycle --netboot")?.contains("it is restarted"));
    assert_eq!(rack.plugs.changes("a"), "off netboot on");

    rack.plugs.set("a.fails-netboot", "75")?;
    let _cut_off = Process::spawn(&mut rack.daemon.command(&["power", "a", "cycle", "--netboot"]))?;
    wait_until("it to be off", PATIENCE, || Ok(rack.plugs.count("a", "netboot") > 1))?;
    rack.daemon.kill()?;
    rack.daemon.start()?;
    wait_until("it to be on again", PATIENCE, || Ok(rack.plugs.is_on("a")))
}

#[test]
fn an_off_that_was_never_sent_holds_nothing_and_a_rescue_outranks_a_wanted_off() -> Result<()> {
    skip_unless_enabled!();
    let Rack { daemon, plugs, .. } = &Rack::new(Plugs::new()?, "", &[("a", "power = 'on'"), ("b", "power = 'off'")])?;
    daemon.wait_for_reason("a", "PowerOn")?;
    plugs.set("a.fails-shutdown", "2")?;
    daemon.refusal("power a shutdown")?;
    assert!(daemon.machine("a")?["power"]["held_off"].is_null());

    assert!(daemon.refusal("power b on")?.contains("wants it off"));
    daemon.cli(&["boot", "b", "--once", "rescue"])?;
    assert_eq!(daemon.power("b cycle --netboot")?, "b on");

    daemon.cli(&["machine", "add", "c", "--mac=52:54:00:00:03:01", "--bmc=plug", "--bmc=name=outlet"])?;
    daemon.power("c on")?;
    assert!(plugs.is_on("outlet"));
    Ok(())
}
