//! What requests get, right and wrong.

use std::{
    io::Read,
    net::TcpStream,
    time::{Duration, Instant},
};

use anyhow::Result;
use muster_lab::{skip_unless_enabled, wait_until};
use serde_json::json;

use super::{Face, PASSWORD, RESET, SYSTEM};
use crate::{power::room::Powered, rig::PATIENCE};

#[test]
fn only_the_root_is_open_and_wrong_passwords_slow_their_sender() -> Result<()> {
    skip_unless_enabled!();
    let face = Face::start()?;
    assert_eq!(face.ask_with("/redfish/v1/", &[])?.1["Systems"]["@odata.id"], "/redfish/v1/Systems");
    for path in ["/redfish/v1/Systems", SYSTEM, "/redfish/v1/Systems/none", "/redfish/v1/SessionService/Sessions"] {
        assert_eq!(face.ask_with(path, &["--header", "X-Auth-Token: none"])?.0, 401, "{path}");
    }
    assert_eq!(face.ask_with(RESET, &["--json", r#"{"ResetType": "On"}"#])?.0, 401);

    let began = Instant::now();
    for login in ["fence:", "fence:fence", &format!("other:{PASSWORD}"), &format!("fence:{PASSWORD}x"), ":", "a:b"] {
        assert_eq!(face.ask_with(SYSTEM, &["--user", login])?.0, 401, "{login}");
    }
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_eq!(face.plugs.count("a", "status") + face.plugs.count("a", "on"), 0);
    assert_eq!(face.get(SYSTEM)?.0, 200);
    Ok(())
}

#[test]
fn off_is_shown_only_when_the_driver_says_so() -> Result<()> {
    skip_unless_enabled!();
    let face = Face::start()?;
    for (state, status, shown) in
        [("off", 200, json!("Off")), ("changing", 200, json!("PoweringOn")), ("unknown", 503, json!(null))]
    {
        face.plugs.set("a.state", state)?;
        let (found, body) = face.get(SYSTEM)?;
        assert_eq!((found, &body["PowerState"]), (status, &shown));
    }
    face.plugs.set("a.state", "on")?;
    face.plugs.set("a.fails-off", "1")?;
    assert_eq!(face.reset("ForceOff")?, 500);
    assert_eq!(face.get(SYSTEM)?.1["PowerState"], "On");
    face.daemon.wait_for_log("cannot give 127.0.0.1 ForceOff")?;

    face.plugs.unset("a.fails-off")?;
    face.plugs.set("a.deaf", "")?;
    assert_eq!(face.reset("GracefulShutdown")?, 204);
    assert_eq!(face.get(SYSTEM)?.1["PowerState"], "On");
    Ok(())
}

#[test]
fn a_slow_reset_goes_on_after_its_answer_and_a_silent_connection_is_closed() -> Result<()> {
    skip_unless_enabled!();
    let face = Face::start()?;
    let mut silent = face.namespace.run(|| Ok(TcpStream::connect("127.0.0.1:8443")?))?;
    face.plugs.set("a.hangs-on", "")?;
    assert_eq!(face.reset("On")?, 204);
    assert_eq!(face.get("/redfish/v1/Systems/b")?.0, 200);
    face.plugs.unset("a.hangs-on")?;
    wait_until("it to be on", PATIENCE, || Ok(face.plugs.is_on("a")))?;
    silent.set_read_timeout(Some(PATIENCE))?;
    assert_eq!(silent.read(&mut [0])?, 0);
    Ok(())
}

#[test]
fn an_override_is_given_again_before_each_start_until_it_is_spent() -> Result<()> {
    skip_unless_enabled!();
    let face = Face::start()?;
    face.plugs.set("a.state", "on")?;
    assert_eq!([face.set_boot("Pxe", "Once")?, face.reset("On")?], [204; 2]);
    assert_eq!(face.get(SYSTEM)?.1["Boot"]["BootSourceOverrideEnabled"], "Once");
    assert_eq!([face.reset("ForceRestart")?, face.reset("PowerCycle")?], [204; 2]);
    let once = "netboot off netboot on off on";
    assert_eq!(face.plugs.changes("a"), once);

    assert_eq!(
        [face.set_boot("Hdd", "Continuous")?, face.reset("ForceRestart")?, face.reset("ForceRestart")?],
        [204; 3]
    );
    assert_eq!([face.set_boot("Hdd", "Disabled")?, face.reset("ForceRestart")?], [204; 2]);
    assert_eq!(face.plugs.changes("a"), format!("{once} diskboot off diskboot on off diskboot on off on"));

    face.plugs.set("a.fails-netboot", "2")?;
    assert_eq!(face.set_boot("Pxe", "Once")?, 400);
    assert_eq!(face.get(SYSTEM)?.1["Boot"]["BootSourceOverrideEnabled"], "Disabled");
    Ok(())
}

#[test]
fn a_mistaken_request_is_told_why_and_changes_nothing() -> Result<()> {
    skip_unless_enabled!();
    let face = Face::start()?;
    let long = format!("{}{{}}", " ".repeat(17 << 10));
    let mistakes = [
        ("POST", RESET, r#"{"ResetType": "Nmi"}"#, 400, "ForceOff"),
        ("POST", RESET, "{}", 400, "ResetType"),
        ("POST", RESET, "{", 400, "EOF"),
        ("POST", RESET, &long, 413, "too long"),
        ("GET", RESET, "", 405, "POST"),
        ("DELETE", SYSTEM, "", 405, "PATCH"),
        ("PATCH", SYSTEM, r#"{"Boot": {"BootSourceOverrideTarget": "Cd"}}"#, 400, "Pxe"),
        ("PATCH", SYSTEM, r#"{"Boot": {"BootSourceOverrideMode": "UEFI"}}"#, 400, "boot mode"),
        ("PATCH", SYSTEM, r#"{"PowerState": "On"}"#, 400, "PowerState"),
        ("GET", "/redfish/v1/Systems/real", "", 404, "no such"),
        ("GET", "/redfish/v1/Systems/woken", "", 404, "no such"),
        ("GET", "/redfish/v1/Systems/bare", "", 404, "no such"),
    ];
    for (method, path, body, status, text) in mistakes {
        let (found, answer) = face.send(method, path, body)?;
        assert!(found == status && answer["error"]["message"].to_string().contains(text), "{path}: {found} {answer}");
    }
    let as_a_form = ["--user", &format!("fence:{PASSWORD}"), "--data", r#"{"ResetType": "On"}"#];
    assert_eq!(face.ask_with(RESET, &as_a_form)?.0, 415);

    face.daemon.change("[machine.a]\n", "[machine.a]\npower = 'off'\n")?;
    assert_eq!(face.reset("On")?, 409);
    assert_eq!(face.plugs.changes("a"), "");
    Ok(())
}
