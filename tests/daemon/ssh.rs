//! Whom muster logs in to, against a real SSH server that lets nobody in.

use anyhow::Result;
use muster_lab::{CommandExt, Process, skip_unless_enabled, tethered};

use crate::rig::Rig;

fn make_host_key(rig: &Rig, name: &str) -> Result<String> {
    let printed = tethered("dropbearkey").args(["-t", "ed25519", "-f"]).arg(rig.path(name)).checked()?;
    Ok(printed.lines().find(|line| line.starts_with("ssh-ed25519")).unwrap().to_owned())
}

#[test]
fn only_the_host_key_that_the_machine_reported_is_accepted() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let (real, other) = (make_host_key(&rig, "real")?, make_host_key(&rig, "other")?);
    let token = rig.node.netboot()?;
    rig.node.ssh_ready(&token, "blank", &[&other])?;
    rig.wait_for_status("node", "SSH to 192.168.25.12:22: connection refused")?;

    let mut dropbear = rig.node.namespace.command("dropbear");
    dropbear.args(["-F", "-E", "-s", "-w", "-r"]).arg(rig.path("real")).arg("-P").arg(rig.path("dropbear.pid"));
    let _dropbear = Process::spawn_logged(&mut dropbear, &rig.path("dropbear.log"))?;
    rig.wait_for_status("node", "a host key other than the machine's")?;

    rig.node.ssh_ready(&token, "blank", &[&real])?;
    rig.wait_for_status("node", "root may not log in with muster's key")
}
