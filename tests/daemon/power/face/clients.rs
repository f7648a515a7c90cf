//! Real clients.

use anyhow::Result;
use muster_lab::{CommandExt, artefacts::Sushy, skip_unless_enabled};

use super::{Face, PASSWORD, SYSTEM, table};
use crate::{
    power::{plug::Plugs, room::Powered},
    rig::Rig,
};

/// Its exit status, and what it prints.
fn fence(face: &Face, sushy: &Sushy, password: &str, action: &str) -> Result<(i32, String)> {
    let mut agent = sushy.fence_redfish(&face.namespace)?;
    agent.args(["--ip=127.0.0.1", "--ipport=8443", "--username=fence", "--password", password]);
    agent.args(["--systems-uri", SYSTEM, "--action", action]).env("REQUESTS_CA_BUNDLE", face.path("trusted.crt"));
    let output = agent.output()?;
    eprintln!("{}", String::from_utf8_lossy(&output.stderr));
    Ok((output.status.code().unwrap(), String::from_utf8(output.stdout)?.trim().to_owned()))
}

#[test]
fn fence_redfish_switches_a_machine_and_its_off_lasts() -> Result<()> {
    skip_unless_enabled!();
    let (face, sushy) = (Face::start()?, Sushy::new()?);
    let run = |action| fence(&face, &sushy, PASSWORD, action);
    assert_eq!(run("status")?, (2, "Status: OFF".into()));
    assert_eq!(run("on")?, (0, "Success: Powered ON".into()));
    face.daemon.change("[machine.a]\n", "[machine.a]\npower = 'on'\n")?;
    assert_eq!(run("status")?, (0, "Status: ON".into()));
    assert_eq!(run("reboot")?, (0, "Success: Rebooted".into()));
    assert_eq!(fence(&face, &sushy, "wrong", "off")?.0, 1);
    assert_eq!(run("off")?, (0, "Success: Powered OFF".into()));
    face.plugs.wait_for_a_whole_check("a")?;
    assert_eq!([face.plugs.changes("a"), face.plugs.changes("b")], ["on off on off", ""]);

    face.plugs.set("a.fails-status", "1")?;
    assert_eq!(run("off")?.0, 1, "an off that the driver does not confirm is no fencing");

    let log = face.daemon.log()?;
    assert_eq!(log.matches("a: the Redfish client at 127.0.0.1 asks for ForceOff").count(), 2, "{log}");
    assert!(log.contains("127.0.0.1: gave Redfish a wrong user name or password") && !log.contains(PASSWORD));
    Ok(())
}

#[test]
fn sushy_logs_in_both_ways_and_netboots_a_machine() -> Result<()> {
    skip_unless_enabled!();
    let (face, sushy) = (Face::start()?, Sushy::new()?);
    let mut python = sushy.python(&face.namespace);
    python.args(["-c", include_str!("client.py")]).arg(face.path("trusted.crt")).arg(PASSWORD).checked()?;
    assert_eq!(face.plugs.changes("a"), "netboot netboot on shutdown");
    Ok(())
}

#[test]
fn a_fencing_is_obeyed_during_an_install() -> Result<()> {
    skip_unless_enabled!();
    let (plugs, sushy) = (Plugs::new()?, Sushy::new()?);
    plugs.set("own.state", "on")?;
    let rig =
        Rig::with(&format!("[power]\ninterval = '1s'\n{}{}", plugs.table(), table().replace("127.0.0.1", "0.0.0.0")))?;
    rig.daemon.change("[machine.own]\n", "[machine.own]\nbmc = 'plug'\npower = 'on'\n")?;
    let token = rig.own.netboot()?;
    rig.own.stage(&token, "install-start")?;
    assert!(rig.refusal(&["power", "own", "off"])?.contains("installing"));

    let listed = rig.daemon.cli(&["redfish", "list"])?;
    assert!(listed.contains("redfish+https://192.168.25.1:8443/redfish/v1/Systems/own"), "{listed}");
    std::fs::write(rig.path("trusted.crt"), rig.daemon.cli(&["redfish", "certificate"])?)?;
    let mut agent = sushy.fence_redfish(&rig.node.namespace)?;
    agent.args(["--ip=192.168.25.1:8443", "--username=fence", "--password", PASSWORD, "--action=off"]);
    agent.env("REQUESTS_CA_BUNDLE", rig.path("trusted.crt")).checked()?;
    plugs.wait_for_a_whole_check("own")?;
    assert_eq!(plugs.changes("own"), "off");
    Ok(())
}
