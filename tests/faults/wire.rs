//! The network fails.

use anyhow::Result;
use muster_lab::{CommandExt, Namespace, skip_unless_enabled, wait_until};

use crate::rig::{PATIENCE, Rig};

fn lose_a_tenth(namespace: &Namespace, interface: &str) -> Result<()> {
    let rule = format!("iifname {interface} numgen random mod 10 0 counter drop");
    let table = format!("table ip loss {{ chain in {{ type filter hook prerouting priority raw; {rule}; }}; }}");
    namespace.command("nft").arg(table).checked().map(drop)
}

#[test]
fn with_a_tenth_of_all_packets_lost_each_way_every_machine_is_installed_once() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new(12)?;
    let ends = [(&rig.site.controller, "lab0"), (&rig.site.room, "eth0")];
    ends.iter().try_for_each(|(namespace, interface)| lose_a_tenth(namespace, interface))?;
    rig.install(0..12)?;
    for (namespace, _) in ends {
        let rules = namespace.command("nft").args(["list", "ruleset"]).checked()?;
        assert!(rules.contains("counter packets") && !rules.contains("counter packets 0 "), "{rules}");
    }
    Ok(())
}

#[test]
fn a_link_that_flaps_only_delays_the_installs() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new(8)?;
    let (mut installs, controller) = (Vec::new(), &rig.site.controller);
    let progress = || Ok::<_, anyhow::Error>(rig.daemon.log()?.matches("node").count());
    for number in 0..8 {
        let before = progress()?;
        installs.push(rig.power_on(number..number + 1));
        wait_until("the machines to get further", PATIENCE, || Ok(progress()? > before + number as usize))?;
        if number % 2 == 0 {
            controller.ip("link set lab0 down")?;
            rig.site.bring_link_up()?;
        } else {
            // The controller sees its carrier go.
            rig.site.room.ip("link set eth0 down")?;
            wait_until("the carrier to go", PATIENCE, || Ok(controller.ip("link show lab0")?.contains("NO-CARRIER")))?;
            rig.site.room.ip("link set eth0 up")?;
        }
    }
    installs.into_iter().try_for_each(|install| rig.finish(install).map(drop))?;
    rig.assert_installed_once(0..8)
}
