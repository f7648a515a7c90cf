//! The daemon dies, or its whole computer.

use std::{
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    sync::mpsc,
};

use anyhow::Result;
use futures_util::FutureExt;
use muster_lab::{skip_unless_enabled, wait_until};
use muster_room::{Machine, all_at_once, dhcp::Client};
use serde_json::{Value, json};

use crate::rig::{PATIENCE, Rig, serve};

/// Of each kind, in flight at a kill.
const AT_ONCE: u32 = 16;
const FIRST_STRANGER: u32 = 10_000;

fn stored_leases(rig: &Rig) -> Result<HashMap<String, Ipv4Addr>> {
    let leases: Vec<Value> = serde_json::from_str(&rig.daemon.cli(&["leases", "--json"])?)?;
    let read = |it: &Value| Some((it["mac"].as_str()?.to_owned(), it["ip"].as_str()?.parse().ok()?));
    Ok(leases.iter().filter_map(read).collect())
}

fn tell(answered: &mpsc::Sender<()>) {
    let _ = answered.send(());
}

/// Each round takes new leases, posts events and switches a blank machine on, and is cut at another answer.
/// What was answered is never asked again, so only the disk can have kept it.
fn kill_under_load(kills: u32) -> Result<()> {
    let mut rig = Rig::new(AT_ONCE + kills)?;
    let status_urls: Vec<_> = (0..AT_ONCE).map(|number| rig.netboot(Machine(number))).collect::<Result<_>>()?;
    let (mut granted, mut installs) = (Vec::new(), Vec::new());
    for round in 0..kills {
        let (answered, answers) = mpsc::channel();
        let clients = (0..AT_ONCE).map(|number| {
            let (room, answered, url) = (rig.room.clone(), answered.clone(), status_urls[number as usize].clone());
            async move {
                let (mac, event) = (
                    Machine(FIRST_STRANGER + round * AT_ONCE + number).mac(),
                    json!({"stage": "note", "round": round}),
                );
                let lease = room.insist(|| room.relay.lease(mac, Client::System)).inspect(|_| tell(&answered));
                let post = room.post(Machine(number), &url, &event).inspect(|_| tell(&answered));
                let (lease, ()) = tokio::try_join!(lease, post)?;
                Ok((mac.to_string(), lease.address))
            }
        });
        installs.push(rig.power_on(AT_ONCE + round..AT_ONCE + round + 1));
        let clients = rig.site.start(all_at_once(Vec::from_iter(clients)));
        for _ in 0..=round * 7 % (2 * AT_ONCE - 1) {
            answers.recv_timeout(PATIENCE)?;
        }
        rig.daemon.kill()?;
        rig.daemon.start()?;
        granted.extend(rig.finish(clients)?);
    }
    installs.into_iter().try_for_each(|install| rig.finish(install).map(drop))?;
    rig.assert_installed_once(AT_ONCE..AT_ONCE + kills)?;

    let stored = stored_leases(&rig)?;
    assert_eq!(granted.iter().map(|(_, address)| address).collect::<HashSet<_>>().len() as u32, kills * AT_ONCE);
    for (mac, address) in &granted {
        assert_eq!(stored.get(mac), Some(address), "the lease of {mac}");
    }
    for machine in (0..AT_ONCE).map(Machine) {
        let mut rounds = Vec::from_iter(rig.events(machine)?.iter().filter_map(|event| event["round"].as_u64()));
        // One whose answer was lost is posted again.
        rounds.dedup();
        assert_eq!(rounds, Vec::from_iter(0..u64::from(kills)));
    }
    Ok(())
}

#[test]
fn twenty_kills_lose_nothing_that_was_acknowledged() -> Result<()> {
    skip_unless_enabled!();
    kill_under_load(20)
}

mod full {
    use super::*;

    #[test]
    fn two_hundred_kills_lose_nothing_that_was_acknowledged() -> Result<()> {
        skip_unless_enabled!(full);
        kill_under_load(200)
    }
}

#[test]
fn a_standby_with_the_same_address_and_files_finishes_the_installs_and_keeps_the_leases() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new(8)?;
    let lease = |rig: &Rig, number| {
        rig.site.load(async { Ok(rig.room.relay.lease(Machine(number).mac(), Client::System).await?.address) })
    };
    let before = lease(&rig, FIRST_STRANGER)?;
    // They stay in their installers, since no order reaches them.
    rig.site.controller.ip("rule add ipproto tcp dport 22 prohibit")?;
    let installs = rig.power_on(0..8);
    wait_until("an installer to be up", PATIENCE, || Ok(rig.daemon.state("node0")? == "awaiting-install"))?;
    rig.daemon.kill()?;
    rig.site.replace_controller()?;
    rig.daemon = serve(&rig.site)?;

    rig.finish(installs)?;
    rig.assert_installed_once(0..8)?;
    assert_ne!(lease(&rig, FIRST_STRANGER + 1)?, before);
    assert_eq!(lease(&rig, FIRST_STRANGER)?, before);
    Ok(())
}
