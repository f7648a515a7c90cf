//! One kind of flood at a time, each beyond its limit, while a declared machine installs.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use muster_lab::{CommandExt, Manners, WebServer, skip_unless_enabled, tethered, wait_until};
use muster_room::{
    LOADER, Machine, SERVER, Usage, all_at_once,
    dhcp::Client,
    http::{self, Refused},
    tftp,
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UdpSocket,
    time::sleep,
};

use crate::rig::{PATIENCE, Rig};

const MOST_MEMORY_MIB: f64 = 100.0;
const MOST_DISK_MIB: u64 = 32;
/// Sockets, the database and the like.
const OWN_DESCRIPTORS: usize = 100;
/// Of TFTP transfers, and of connections.
const PLACES_FOR_STRANGERS: usize = 2048;
/// A flood that took both cores would test nothing but patience.
const BETWEEN_BURSTS: Duration = Duration::from_millis(20);
const BETWEEN_CONNECTIONS: Duration = Duration::from_secs(5);

fn stranger(number: usize) -> Ipv4Addr {
    Ipv4Addr::new(10, 64, 100, 1 + (number % 200) as u8)
}

/// The log counts as disk.
fn assert_installs_within_bounds(rig: &Rig, flood_descriptors: usize) -> Result<()> {
    rig.install(0..1)?;
    let usage = Usage(rig.daemon.id()?);
    let (memory, descriptors) = (usage.highest_memory_mib()?, usage.descriptors()?);
    let used = tethered("du").arg("-sm").arg(rig.site.path("")).checked()?;
    let disk: u64 = used.split_whitespace().next().unwrap_or_default().parse()?;
    assert!(memory < MOST_MEMORY_MIB && disk < MOST_DISK_MIB, "{memory} MiB of memory and {disk} of disk");
    assert!(descriptors < OWN_DESCRIPTORS + flood_descriptors, "{descriptors} descriptors");
    Ok(())
}

#[test]
fn random_macs() -> Result<()> {
    skip_unless_enabled!();
    let (rig, unreserved) = (Rig::new(1)?, Machine(1));
    rig.declare(&format!("[machine.roaming]\nmac = '{}'\n", unreserved.mac()))?;
    let relay = rig.room.relay.clone();
    rig.site.start(async move {
        for burst in 1.. {
            (0..200).for_each(|number| relay.discover(Machine(burst * 200 + number).mac()));
            sleep(BETWEEN_BURSTS).await;
        }
    });
    wait_until("the flood to take the whole range", PATIENCE, || {
        let mut curl = rig.site.controller.command("curl");
        let metrics =
            curl.args(["-s", "http://muster/metrics", "--unix-socket"]).arg(rig.site.path("api.sock")).checked()?;
        Ok(metrics.lines().any(|line| line.contains("pool-full") && !line.ends_with(" 0")))
    })?;
    assert_installs_within_bounds(&rig, 0)?;
    let room = rig.room.clone();
    rig.finish(
        rig.site.start(async move { room.insist(|| room.relay.lease(unreserved.mac(), Client::System)).await }),
    )?;
    assert!(rig.daemon.log()?.lines().count() < 1000);
    Ok(())
}

#[test]
fn tftp_requests_that_are_never_acknowledged() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new(1)?;
    rig.site.start(async {
        for number in 0.. {
            let request = format!("\0\x01{LOADER}\0octet\0blksize\x001468\0windowsize\x008\0");
            UdpSocket::bind((stranger(number), 0)).await?.send_to(request.as_bytes(), (SERVER, 69)).await?;
            if number % 40 == 0 {
                sleep(BETWEEN_BURSTS).await;
            }
        }
        anyhow::Ok(())
    });
    wait_until("a refusal", PATIENCE, || {
        let refusal = rig.site.load(tftp::download(stranger(0), LOADER.to_owned())).err();
        Ok(refusal.is_some_and(|it| it.to_string().contains("too many transfers")))
    })?;
    assert_installs_within_bounds(&rig, PLACES_FOR_STRANGERS)
}

#[test]
fn http_requests_that_never_end() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new(1)?;
    for number in 0..2 * PLACES_FOR_STRANGERS {
        rig.site.start(async move {
            let head = format!("GET / HTTP/1.1\r\nPadding: {}", "a".repeat(15 << 10));
            loop {
                if let Ok(mut stream) = http::connect(stranger(number)).await {
                    let _ = stream.write_all(head.as_bytes()).await;
                    let _ = stream.read(&mut [0]).await;
                }
                sleep(BETWEEN_CONNECTIONS).await;
            }
        });
    }
    let is_refused = || {
        let refusal = rig.site.load(http::text(stranger(0), "GET", "/_/ssh-key.pub", "")).err();
        Ok(refusal.is_some_and(|it| it.to_string().contains("503") && it.to_string().contains("too many connections")))
    };
    wait_until("a refusal", PATIENCE, is_refused)?;
    assert_installs_within_bounds(&rig, PLACES_FOR_STRANGERS + 256)?;
    wait_until("a refusal", PATIENCE, is_refused)
}

#[test]
fn downloads_that_are_never_read() -> Result<()> {
    skip_unless_enabled!();
    const READERS: usize = 1024;
    let rig = Rig::new(1)?;
    rig.site.supply("large", 16 << 20)?;
    rig.declare("[image.tree]\ntree = 'files'\nkernel = 'files/vmlinuz'\ninitrd = 'files/initrd.img'\n")?;
    // The kernel's memory is shared with other tests.
    rig.site.controller.run(|| Ok(std::fs::write("/proc/sys/net/ipv4/tcp_wmem", "4096 16384 16384")?))?;
    let _held = rig.site.load(all_at_once((0..READERS).map(|number| async move {
        let (mut stream, mut status) = (http::connect(stranger(number)).await?, [0; 12]);
        stream.write_all(b"GET /_/repo/tree/large HTTP/1.0\r\n\r\n").await?;
        stream.read_exact(&mut status).await?;
        assert!(status.ends_with(b"200"));
        Ok(stream)
    })))?;
    assert_installs_within_bounds(&rig, 2 * READERS)
}

#[test]
fn tftp_requests_are_dropped_behind_a_stalled_image_and_then_served_again() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new(1)?;
    let web = rig.site.room.run(|| WebServer::start("10.0.1.2"))?;
    web.behave(Manners { stalls_after: Some(1), ..Manners::default() });
    let image = format!("[image.slow]\nkernel = '{}'\n", web.put("kernel", "never whole"));
    rig.declare(&format!("{image}[machine.slow]\nmac = '02:00:00:00:00:09'\ninstaller = 'custom'\nimage = 'slow'\n"))?;
    for _ in 0..3 {
        let refusal = rig.site.load(tftp::download(stranger(0), "_/machines/slow/boot/kernel".to_owned())).unwrap_err();
        assert!(refusal.to_string().contains("not ready"), "{refusal}");
    }
    rig.daemon.wait_for_log("TFTP requests are being dropped")?;
    assert_installs_within_bounds(&rig, 0)
}

#[test]
fn a_head_beyond_its_limit_is_refused_at_once() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new(1)?;
    let refusal = rig.site.load(http::text(stranger(0), "GET", &format!("/{}", "a".repeat(40 << 10)), "")).unwrap_err();
    assert_eq!(refusal.downcast::<Refused>()?.status, 431);
    Ok(())
}

#[test]
fn endless_events() -> Result<()> {
    skip_unless_enabled!();
    const LARGE_BYTES: usize = 250 << 10;
    let (rig, noisy) = (Rig::new(2)?, Machine(1));
    let (url, acknowledged) = (rig.netboot(noisy)?, Arc::<[AtomicU32; 2]>::default());
    let posters = (0..100).map(|number| {
        let (room, url, acknowledged, is_large) = (rig.room.clone(), url.clone(), acknowledged.clone(), number >= 20);
        let event = json!({"stage": "note", "text": "a".repeat(if is_large { LARGE_BYTES } else { 1 })});
        async move {
            while room.post(noisy, &url, &event).await.is_ok() {
                acknowledged[usize::from(is_large)].fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        }
    });
    let flood = rig.site.start(all_at_once(Vec::from_iter(posters)));
    wait_until("more events than the disk may hold", PATIENCE, || {
        let [small, large] = acknowledged.each_ref().map(|count| count.load(Ordering::Relaxed) as usize);
        Ok(small + large > 1000 && large * LARGE_BYTES > (MOST_DISK_MIB as usize) << 20)
    })?;
    assert_installs_within_bounds(&rig, 200)?;
    flood.abort();
    rig.daemon.wait_for_log("too many large events are under way")
}
