//! Power comes back: a thousand blank machines netboot in the same instant.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, wait_until};
use muster_room::{
    Files, Machine, Room, Site, all_at_once,
    dhcp::{Client, Relay},
};
use tokio::time::timeout;

use crate::{
    figures::{Aim, medians, print_figure, print_row, quantile},
    servers::{Program, Server, muster},
};

const MACHINES: u32 = 1000;
const FILES: Files = Files { loader: 256 << 10, kernel: 8 << 20, initrd: 16 << 20, disk: 16 << 20 };
const PATIENCE: Duration = Duration::from_secs(300);
const BETWEEN_PROBES: Duration = Duration::from_millis(25);
/// At first all machines queue for a lease. This outlasts that queue, which takes about 150 ms.
const OPENING: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Goal {
    Booted,
    Installed,
}

async fn power_on(room: Room, machine: Machine, goal: Goal) -> Result<()> {
    let netboot = room.netboot(machine).await?.context("it was sent to its disk")?;
    if goal == Goal::Installed {
        room.run_installer(machine, &netboot).await?;
    }
    Ok(())
}

/// In milliseconds.
#[derive(Default)]
struct Waits {
    opening: Vec<f64>,
    downloads: Vec<f64>,
}

/// Others, which take new leases all the while.
async fn probe(relay: Relay, until: impl Future) -> Result<Waits> {
    let began = Instant::now();
    let (mut probes, mut turns) = (Vec::new(), tokio::time::interval(BETWEEN_PROBES));
    turns.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let probing = async {
        for number in MACHINES.. {
            turns.tick().await;
            let relay = relay.clone();
            let lease = tokio::spawn(async move { relay.lease(Machine(number).mac(), Client::System).await });
            probes.push((began.elapsed(), lease));
        }
    };
    tokio::select! {
        () = probing => {}
        _ = until => {}
    }
    let mut waits = Waits::default();
    for (asked_after, probe) in probes {
        let phase = if asked_after < OPENING { &mut waits.opening } else { &mut waits.downloads };
        phase.extend(probe.await?.context("a probe failed")?.waits.map(|wait| wait.as_secs_f64() * 1000.0));
    }
    Ok(waits)
}

fn are_all_installed(site: &Site) -> Result<bool> {
    let mut curl = site.controller.command("curl");
    let metrics = curl.args(["-s", "http://muster/metrics", "--unix-socket"]).arg(site.path("api.sock")).checked()?;
    Ok(metrics.lines().any(|line| line == format!("muster_machines{{state=\"installed\"}} {MACHINES}")))
}

/// The seconds until the last machine has reached the goal, DHCP's 99th percentile during the downloads and over all,
/// and the first program's memory.
fn storm((programs, goal): (&[Program], Goal)) -> Result<[f64; 4]> {
    let site = Site::new()?;
    site.stock(FILES)?;
    let servers: Vec<_> = programs.iter().map(|it| Server::start(&site, *it, MACHINES)).collect::<Result<_>>()?;
    if matches!(programs, [Program::Muster]) {
        muster(&site, &["image", "pull"]).checked()?;
    }
    let room = Room::strict(&site, FILES)?;
    site.load(async {
        // On a thread of their own, or they would wait behind the machines before they asked.
        let ((end, ended), relay) = (tokio::sync::oneshot::channel::<()>(), room.relay.clone());
        let prober = std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(probe(relay, ended))
        });
        let began = Instant::now();
        timeout(PATIENCE, all_at_once((0..MACHINES).map(|it| power_on(room.clone(), Machine(it), goal)))).await??;
        drop(end);
        if goal == Goal::Installed {
            wait_until("all to be installed", PATIENCE, || are_all_installed(&site))?;
        }
        let (time, waits) = (began.elapsed(), prober.join().expect("it does not panic")?);
        let all = [&waits.opening[..], &waits.downloads].concat();
        Ok([
            time.as_secs_f64(),
            quantile(waits.downloads, 0.99),
            quantile(all, 0.99),
            servers[0].usage().highest_memory_mib()?,
        ])
    })
}

pub fn compare() -> Result<()> {
    let (ours, pair) = (&[Program::Muster][..], &[Program::Dnsmasq, Program::Nginx][..]);
    let [booted, pair, installed] =
        medians([(ours, Goal::Booted), (pair, Goal::Booted), (ours, Goal::Installed)], storm)?;
    print_row("Storm: until all have booted, s", booted[0], &[("dnsmasq with nginx", pair[0])], Aim::AtMost(1.0));
    print_figure("Storm: until all are installed, s", installed[0]);
    print_row(
        "Storm: DHCP's 99th percentile during the downloads, ms",
        booted[1].max(installed[1]),
        &[],
        Aim::AtMost(50.0),
    );
    print_figure("The same of dnsmasq", pair[1]);
    print_figure("The same of muster, with the opening rush for leases", booted[2].max(installed[2]));
    print_row("Storm: memory at its highest, MiB", booted[3].max(installed[3]), &[], Aim::AtMost(150.0));
    Ok(())
}
