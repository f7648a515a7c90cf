//! The lab's own promises: it is private, and it leaves nothing behind.

use std::net::UdpSocket;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use muster_lab::{Namespace, Process, skip_unless_enabled, wait_until};

const TIMEOUT: Duration = Duration::from_secs(10);

#[test]
fn a_veth_carries_packets_and_no_route_leads_out() -> Result<()> {
    skip_unless_enabled!();
    let (server, client) = (Namespace::new()?, Namespace::new()?);
    server.add_bridge("lab0", "192.168.25.1/24")?;
    server.add_veth("lab0", &client, "eth0", "52:54:00:00:00:01")?;
    client.ip("address add 192.168.25.2/24 dev eth0")?;

    let listener = server.run(|| Ok(UdpSocket::bind("192.168.25.1:7")?))?;
    listener.set_read_timeout(Some(TIMEOUT))?;
    client.run(|| Ok(UdpSocket::bind("0.0.0.0:0")?.send_to(b"hello", "192.168.25.1:7")?))?;

    assert_eq!(listener.recv(&mut [0; 16])?, 5);
    assert!(client.ip("link show eth0")?.contains("52:54:00:00:00:01"));
    assert_eq!(server.ip("route show default")?, "");
    Ok(())
}

#[test]
fn a_dropped_process_is_gone() -> Result<()> {
    skip_unless_enabled!();
    let namespace = Namespace::new()?;
    let process = Process::spawn(namespace.command("sleep").arg("600"))?;
    let entry = format!("/proc/{}", process.id());
    drop(process);
    assert!(!Path::new(&entry).exists());
    Ok(())
}

#[test]
fn a_process_dies_with_its_parent_though_no_destructor_runs() -> Result<()> {
    skip_unless_enabled!();
    let namespace = Namespace::new()?;
    let mut orphan = namespace.run(|| {
        let process = Process::spawn(namespace.command("sleep").arg("600"))?;
        let name = format!("/proc/{}/comm", process.id());
        wait_until("sleep to start", TIMEOUT, || Ok(std::fs::read_to_string(&name)? == "sleep\n"))?;
        Ok(process)
    })?;
    assert!(!orphan.wait(TIMEOUT)?.success());
    Ok(())
}
