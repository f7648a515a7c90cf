//! One protocol at a time, and the daemon's start.

use std::{
    collections::HashSet,
    os::unix::net::UnixDatagram,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use muster_lab::{CommandExt, Process, sha256};
use muster_room::{LOADER, RELAY, Site, Usage, all_at_once, dhcp, http, tftp};

use crate::{
    figures::{Aim, medians, mib_per_second, print_figure, print_row},
    servers::{Program, Server, muster, spawn},
};

const LEASES: u32 = 10_000;
const IN_FLIGHT: u32 = 64;
const TFTP_CLIENTS: usize = 100;
const TFTP_BYTES: usize = 4 << 20;
const DOWNLOADS: usize = 32;
const DOWNLOAD_BYTES: usize = 64 << 20;
/// So that the ticks in which CPU time is counted are many.
const DOWNLOAD_REPEATS: usize = 8;

fn leases_per_second(program: Program) -> Result<[f64; 1]> {
    let site = Site::new()?;
    site.supply(LOADER, 1024)?;
    let _server = Server::start(&site, program, 0)?;
    let began = Instant::now();
    let addresses = site.room.run(|| dhcp::take_leases(LEASES, IN_FLIGHT))?;
    let time = began.elapsed();
    ensure!(HashSet::<_>::from_iter(addresses).len() == LEASES as usize, "an address was given twice");
    Ok([f64::from(LEASES) / time.as_secs_f64()])
}

pub fn leases() -> Result<()> {
    let [[ours], [old_kea], [kea]] = medians([Program::Muster, Program::OldKea, Program::Kea], leases_per_second)?;
    // Once, as it takes most of a minute.
    let [dnsmasq] = leases_per_second(Program::Dnsmasq)?;
    print_row("New leases a second", ours, &[("Kea 2.2", old_kea), ("dnsmasq", dnsmasq)], Aim::AtLeast(2.0));
    print_row("The same against a newer Kea", ours, &[("Kea 2.6", kea)], Aim::AtLeast(2.0));
    Ok(())
}

pub fn tftp() -> Result<()> {
    let [[ours], [dnsmasq], [hpa]] = medians([Program::Muster, Program::Dnsmasq, Program::Tftpd], |program| {
        let site = Site::new()?;
        site.supply(LOADER, TFTP_BYTES)?;
        let _server = Server::start(&site, program, 0)?;
        let began = Instant::now();
        let lengths = site.load(all_at_once((0..TFTP_CLIENTS).map(|_| tftp::download(RELAY, LOADER.to_owned()))))?;
        ensure!(lengths == [TFTP_BYTES; TFTP_CLIENTS], "a file came short");
        Ok([mib_per_second(TFTP_BYTES * TFTP_CLIENTS, began.elapsed())])
    })?;
    let mut peers = [("dnsmasq", dnsmasq), ("tftpd-hpa", hpa)];
    peers.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    print_row("TFTP, MiB/s", ours, &peers, Aim::AtLeast(1.5));
    Ok(())
}

pub fn http() -> Result<()> {
    let [ours, nginx] = medians([Program::Muster, Program::Nginx], |program| {
        let site = Site::new()?;
        site.supply("disk", DOWNLOAD_BYTES)?;
        let server = Server::start(&site, program, 0)?;
        let mut path = "/disk".to_owned();
        if matches!(program, Program::Muster) {
            muster(&site, &["image", "pull"]).checked()?;
            path = format!("/_/images/{}", sha256(&site.path("files/disk"))?);
        }
        let (began, cpu_before) = (Instant::now(), server.usage().cpu_seconds()?);
        let mut bytes = 0;
        for _ in 0..DOWNLOAD_REPEATS {
            bytes += site
                .load(all_at_once((0..DOWNLOADS).map(|_| http::download(RELAY, path.clone()))))?
                .iter()
                .sum::<usize>();
        }
        ensure!(bytes == DOWNLOAD_BYTES * DOWNLOADS * DOWNLOAD_REPEATS, "another file came");
        Ok([
            mib_per_second(bytes, began.elapsed()),
            (server.usage().cpu_seconds()? - cpu_before) / (bytes >> 30) as f64,
        ])
    })?;
    print_row("HTTP, MiB/s", ours[0], &[("nginx", nginx[0])], Aim::AtLeast(1.0));
    print_row("HTTP, CPU seconds a GiB", ours[1], &[("nginx", nginx[1])], Aim::AtMost(1.2));
    Ok(())
}

/// With the seconds until systemd would be told that it is ready.
fn serve(site: &Site) -> Result<(Process, f64)> {
    let supervisor = UnixDatagram::bind(site.path("notify"))?;
    supervisor.set_read_timeout(Some(Duration::from_secs(60)))?;
    let began = Instant::now();
    let server = spawn(site, muster(site, &["serve"]).env("NOTIFY_SOCKET", site.path("notify")))?;
    let mut word = [0; 512];
    while supervisor.recv(&mut word).map(|_| !word.starts_with(b"READY=1"))? {}
    let seconds = began.elapsed().as_secs_f64();
    std::fs::remove_file(site.path("notify"))?;
    Ok((server, seconds))
}

/// The seconds of a start and of `muster reload`, and the memory between them. Each machine has a lease and a record.
fn start_and_reload(machines: u32) -> Result<[f64; 3]> {
    let site = Site::new()?;
    site.supply("disk", 1024)?;
    site.declare(machines)?;
    let (first, _) = serve(&site)?;
    site.room.run(|| dhcp::take_leases(machines, IN_FLIGHT))?;
    muster(&site, &["install", "node*", "--yes"]).checked()?;
    drop(first);
    let (server, started) = serve(&site)?;
    let (memory, began) = (Usage(server.id()).memory_mib()?, Instant::now());
    muster(&site, &["reload"]).checked()?;
    Ok([started, began.elapsed().as_secs_f64(), memory])
}

pub fn start() -> Result<()> {
    let [thousand, large] = medians([1000, 10_000], start_and_reload)?;
    print_row("Memory when idle with 1,000 machines, MiB", thousand[2], &[], Aim::AtMost(25.0));
    print_figure("The same with 10,000", large[2]);
    for (figure, what) in ["Start", "Reload"].into_iter().enumerate() {
        print_row(&format!("{what} with 10,000 machines, s"), large[figure], &[], Aim::AtMost(1.0));
        print_row("The same against 1,000", large[figure], &[("1,000:", thousand[figure])], Aim::AtMost(12.0));
    }
    Ok(())
}
