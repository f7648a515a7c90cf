//! The real ipmitool, against OpenIPMI's simulator.

use std::{fs, path::Path};

use anyhow::Result;
use muster_lab::{Namespace, Process, artefacts::Peer, skip_unless_enabled, wait_until};

use super::room::Powered;
use crate::rig::{PATIENCE, Rig};

/// Would be taken apart by a shell, or by ipmitool's options.
const PASSWORD: &str = "-p$(x)'y";

fn simulator(namespace: &Namespace, folder: &Path) -> Result<Process> {
    let chassis = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/daemon/power/chassis.sh");
    let lan = format!(
        "name \"sim\"\nset_working_mc 0x20\nstartlan 1\naddr 127.0.0.1 6230\npriv_limit admin\nallowed_auths_admin md5\n\
         guid 000102030405060708090a0b0c0d0e0f\nendlan\nchassis_control \"{chassis} {}\"\n\
         user 2 true \"admin\" \"{PASSWORD}\" admin 10 md5\n",
        folder.display()
    );
    fs::write(folder.join("lan.conf"), lan)?;
    fs::write(folder.join("sim.emu"), "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 1 1 1 0x9f 1 1\nmc_enable 0x20\n")?;
    let mut command = Peer::IpmiSim.command(namespace)?;
    command.current_dir(folder).args(["-n", "-c", "lan.conf", "-f", "sim.emu", "-s", "."]);
    let mut process = Process::spawn_logged(&mut command, &folder.join("sim.log"))?;
    wait_until("ipmi_sim to listen", PATIENCE, || {
        process.ensure_running()?;
        Ok(namespace.run(|| Ok(fs::read_to_string("/proc/thread-self/net/udp")?))?.contains(&format!(":{:04X} ", 6230)))
    })?;
    Ok(process)
}

#[test]
fn ipmi_switches_restarts_for_an_install_and_says_what_is_wrong() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::with(&format!(
        "bmc = {{ address = 'ipmi://127.0.0.1:6230', username = 'admin', password = \"{PASSWORD}\" }}\n"
    ))?;
    let (folder, daemon) = (tempfile::tempdir()?, &rig.daemon);
    let _simulator = simulator(&rig.controller, folder.path())?;
    let changes = || fs::read_to_string(folder.path().join("changes")).unwrap_or_default().replace('\n', ", ");

    // Suite 17 is tried first, which the simulator lacks.
    assert_eq!(daemon.power("node status")?, "node off");
    assert_eq!(daemon.power("node on")?, "node on");
    daemon.cli(&["install", "node"])?;
    rig.wait_for_status("node", "now that it is on")?;
    assert_eq!(daemon.power("node shutdown")?, "node shutting-down");
    assert_eq!(daemon.power("node status")?, "node off");
    assert_eq!(changes(), "power 1, power 0, boot pxe, power 1, shutdown 1, ");

    daemon.change("username = 'admin'", "cipher_suite = 17, username = 'admin'")?;
    let refusal = daemon.refusal("power node status")?;
    assert!(refusal.contains("no session with cipher suite 17") && refusal.contains("`cipher_suite`"), "{refusal}");
    daemon.change("cipher_suite = 17, username = 'admin'", "username = 'nobody'")?;
    assert!(daemon.refusal("power node status")?.contains("refuses the user name or password"));
    daemon.change("'nobody', password = \"", "'admin', password = \"x")?;
    assert!(daemon.refusal("power node on")?.contains("refuses the user name or password"));
    assert!(daemon.refusal("power node on")?.contains("has been refused"));
    daemon.change(":6230", ":6231")?;
    assert!(daemon.refusal("power node status")?.contains("127.0.0.1:6231 does not answer"));
    assert!(!daemon.log()?.contains(PASSWORD));
    Ok(())
}
