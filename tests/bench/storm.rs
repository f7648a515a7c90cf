//! Power comes back: a thousand blank machines netboot in the same instant.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_lab::{CommandExt, wait_until};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    clients::{
        all_at_once,
        dhcp::{Client, Relay},
        http,
        sshd::{self, Orders, setting},
        tftp,
    },
    figures::{Aim, medians, print_row, quantile, rounded},
    servers::{Program, Server, muster},
    site::{HTTP_PORT, LOADER, Machine, SERVER, Site},
};

const MACHINES: u32 = 1000;
const FILES: [(&str, usize); 4] =
    [(LOADER, 256 << 10), ("vmlinuz", 8 << 20), ("initrd.img", 16 << 20), ("disk", 16 << 20)];
const PATIENCE: Duration = Duration::from_secs(600);
const BETWEEN_PROBES: Duration = Duration::from_millis(10);

#[derive(Clone)]
struct Room {
    relay: Relay,
    orders: Orders,
    host_key: String,
    began: Instant,
}

/// Tells when its initrd was loaded. A script that names a place for events has it go on to install.
async fn boot(room: Room, machine: Machine) -> Result<Duration> {
    let firmware = room.relay.lease(machine.mac(), Client::Firmware).await?;
    let address = firmware.address;
    ensure!(address == machine.address(), "{} got {address}", machine.name());
    ensure!(tftp::download(address, firmware.file).await? == FILES[0].1, "its loader came short");
    let script = http::text(address, "GET", &room.relay.lease(machine.mac(), Client::Ipxe).await?.file, "").await?;
    for (command, (_, bytes)) in ["kernel ", "initrd "].into_iter().zip(&FILES[1..]) {
        let line = script.lines().find(|line| line.starts_with(command)).context("a script without it")?;
        let url = line.split(' ').find(|word| word.starts_with("http://")).context("no URL")?;
        ensure!(http::download(address, url.to_owned()).await? == *bytes, "another file came");
    }
    let booted = room.began.elapsed();
    let argument = |name| script.split_whitespace().find_map(|word| word.strip_prefix(name));
    if let Some((status, runtime)) = argument("muster.status=").zip(argument("muster.runtime=")) {
        install(&room, machine, status, runtime).await?;
    }
    Ok(booted)
}

/// What the runtime does.
async fn install(room: &Room, machine: Machine, status: &str, runtime: &str) -> Result<()> {
    let address = room.relay.lease(machine.mac(), Client::System).await?.address;
    let post = async |stage: &str, mut event: Value| {
        (event["stage"], event["boot_id"]) = (stage.into(), "boot".into());
        http::text(address, "POST", status, &event.to_string()).await
    };
    http::text(address, "GET", runtime, "").await?;
    post("ephemeral-boot", json!({})).await?;
    let disk = json!({"path": "/dev/sda", "bytes": 1_u64 << 40, "serial": machine.name(), "contents": "blank"});
    post("ssh-ready", json!({"host_keys": [room.host_key], "facts": {"arch": "x86_64", "disks": [disk]}})).await?;
    let order = room.orders.wait(address.into()).await?;
    let id = setting(&order, "INSTALL_ID");
    post("install-start", json!({"install_id": id})).await?;
    ensure!(
        http::download(address, setting(&order, "IMAGE_URL").to_owned()).await? == FILES[3].1,
        "another image came"
    );
    post("installing", json!({"detail": "100%"})).await?;
    post("completed", json!({"install_id": id, "host_keys": [room.host_key]})).await.map(drop)
}

/// Others, which take new leases all the while. Gives their waits in milliseconds.
async fn probe(relay: Relay, until: impl Future) -> Result<Vec<f64>> {
    let (mut probes, mut turns) = (Vec::new(), tokio::time::interval(BETWEEN_PROBES));
    turns.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let probing = async {
        for number in MACHINES.. {
            turns.tick().await;
            let relay = relay.clone();
            probes.push(tokio::spawn(async move { relay.lease(Machine(number).mac(), Client::System).await }));
        }
    };
    tokio::select! {
        () = probing => {}
        _ = until => {}
    }
    let mut waits = Vec::new();
    for probe in probes {
        waits.extend(probe.await??.waits.map(|wait| wait.as_secs_f64() * 1000.0));
    }
    Ok(waits)
}

fn are_all_installed(site: &Site) -> Result<bool> {
    let mut curl = site.controller.command("curl");
    let metrics = curl.args(["-s", "http://muster/metrics", "--unix-socket"]).arg(site.path("api.sock")).checked()?;
    Ok(metrics.lines().any(|line| line == format!("muster_machines{{state=\"installed\"}} {MACHINES}")))
}

/// The seconds until the last has booted and until the last is installed, DHCP's 99th percentile, and the memory.
fn storm(programs: &[Program]) -> Result<[f64; 4]> {
    let (site, is_muster) = (Site::new()?, matches!(programs, [Program::Muster]));
    FILES.iter().try_for_each(|(name, bytes)| site.supply(name, *bytes))?;
    let origin = format!("http://{SERVER}:{HTTP_PORT}");
    site.write("files/boot.ipxe", format!("#!ipxe\nkernel {origin}/vmlinuz\ninitrd {origin}/initrd.img\nboot\n"))?;
    for name in ["vmlinuz", "initrd.img"] {
        site.write(&format!("state/ramdisk/x86_64/{name}"), std::fs::read(site.path("files").join(name))?)?;
    }
    let servers: Vec<_> = programs.iter().map(|it| Server::start(&site, *it, MACHINES)).collect::<Result<_>>()?;
    if is_muster {
        muster(&site, &["image", "pull"]).checked()?;
    }
    site.load(async {
        let (relay, orders) = (Relay::open()?, Orders::default());
        let room = Room { host_key: sshd::start(orders.clone())?, relay: relay.clone(), orders, began: Instant::now() };
        // On a thread of their own, or they would wait behind the machines before they asked.
        let (end, ended) = tokio::sync::oneshot::channel::<()>();
        let prober = std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(probe(relay, ended))
        });
        let machines = all_at_once((0..MACHINES).map(|number| boot(room.clone(), Machine(number))));
        let booted = timeout(PATIENCE, machines).await??.into_iter().max().unwrap_or_default();
        drop(end);
        if is_muster {
            wait_until("all to be installed", PATIENCE, || are_all_installed(&site))?;
        }
        let (installed, waits) = (room.began.elapsed(), prober.join().expect("it does not panic")?);
        Ok([booted.as_secs_f64(), installed.as_secs_f64(), quantile(waits, 0.99), servers[0].memory_mib()?[1]])
    })
}

pub fn compare() -> Result<()> {
    let [ours, pair] = medians([&[Program::Muster][..], &[Program::Dnsmasq, Program::Nginx]], storm)?;
    let what = format!("Storm: all have booted, s (all are installed after {} s)", rounded(ours[1]));
    print_row(&what, ours[0], &[("dnsmasq with nginx", pair[0])], Aim::AtMost(1.0));
    print_row(
        &format!("Storm: DHCP's 99th percentile, ms (dnsmasq: {})", rounded(pair[2])),
        ours[2],
        &[],
        Aim::AtMost(50.0),
    );
    print_row("Storm: memory at its highest, MiB", ours[3], &[], Aim::AtMost(150.0));
    Ok(())
}
