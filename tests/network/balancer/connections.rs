//! Who gets a connection, and how long it lives.

use std::{
    io::{ErrorKind, Read, Write},
    net::Shutdown,
    path::Path,
    time::{Duration, Instant},
};

use muster_lab::{Process, skip_unless_enabled};

use super::{
    backend::{Call, Echo, answerers},
    *,
};

const WEB: &str = "10.0.1.3:80";

#[test]
fn connections_go_round_skip_a_refusal_and_outlive_their_backends_place() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(INGRESS, &[11], &[21, 22, 23]))?;
    let (one, two, client) = (host(&site, 21)?, host(&site, 22)?, host(&site, 50)?.namespace);
    let daemon = site.serve()?;
    wait_for_backend(&site, "http", 21, false)?;
    assert_eq!(Call::new(&client, WEB)?.backend, "");
    wait_for_metric(&site, r#"connections_total{service="http",outcome="no-backend"} 1"#)?;

    let (first, began) = (Echo::start(&one.namespace, 80, "m21")?, Instant::now());
    wait_until("the first backend", PATIENCE, || Ok(Call::new(&client, WEB)?.backend == "m21"))?;
    assert!(began.elapsed() < Duration::from_secs(3), "{:?}", began.elapsed());
    let mut old = Call::new(&client, WEB)?;
    let _second = (Echo::start(&two.namespace, 80, "m22")?, Echo::start(&two.namespace, 443, "tls")?);
    wait_for_backend(&site, "http", 22, true)?;
    assert_eq!(answerers(&client, WEB, 4)?, "m21 m21 m22 m22");
    assert_eq!(answerers(&site.namespace, "10.0.1.3:443", 1)?, "tls");

    drop(first);
    assert_eq!(answerers(&client, WEB, 4)?, "m22 m22 m22 m22");
    daemon.wait_for_log("m21: is down behind 10.0.1.3:80 (http of cluster prod): it refuses connections")?;
    let mut newer = Call::new(&client, WEB)?;
    reload(&site, &daemon, &config(INGRESS, &[11], &[23]))?;
    daemon.wait_for_log("no backend is up behind 10.0.1.3:80")?;
    assert!(old.is_alive() && newer.is_alive());

    // More than all buffers hold, and an answer that comes after the client has closed its side.
    let sent: Vec<u8> = (0..2_000_000_u32).flat_map(u32::to_le_bytes).collect();
    let (mut writer, mut heard) = (old.stream.get_ref().try_clone()?, Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| writer.write_all(&sent).and_then(|()| writer.shutdown(Shutdown::Write)).unwrap());
        old.stream.read_to_end(&mut heard)
    })?;
    assert!(heard.strip_suffix(b"bye\n") == Some(&sent));
    wait_for_metric(&site, r#"open_connections{service="http"} 1"#)?;

    reload(&site, &daemon, NETWORK)?;
    assert_eq!(newer.hear().unwrap_err().kind(), ErrorKind::ConnectionReset);
    Ok(())
}

#[test]
fn a_backend_is_followed_from_lease_to_lease_on_the_clusters_network() -> Result<()> {
    skip_unless_enabled!();
    let machine = "[network.other]\ninterface = 'lab1'\n[machine.m21]\ncluster = 'prod'\n\
        nics = [{ mac = '52:54:00:00:01:15', ip = '10.0.2.21' }, { mac = '52:54:00:00:00:15' }]\n";
    let config = config(INGRESS, &[11], &[]) + machine;
    let site = Site::new(&config)?;
    site.namespace.add_bridge("lab1", "10.0.2.1/24")?;
    let worker = site.plug("lab0", 21)?;
    let (daemon, _echo) = (site.serve()?, Echo::start(&worker.namespace, 80, "m21")?);
    worker.udhcpc(&[])?.next("event bound 10.0.1.10")?;
    wait_for_backend(&site, "http", 21, true)?;

    reload(&site, &daemon, &config.replace("10.0.1.100-10.0.1.101", "10.0.1.150-10.0.1.150"))?;
    worker.udhcpc(&[])?.next("event bound 10.0.1.150")?;
    daemon.wait_for_log("its address has changed")?;
    wait_until("the new address", PATIENCE, || Ok(Call::new(&site.namespace, WEB)?.backend == "m21"))
}

#[test]
fn machines_behind_a_relay_are_balanced_from_musters_own_network() -> Result<()> {
    skip_unless_enabled!();
    let rack = "[network.rack]\nsubnet = '10.0.2.0/24'\ngateway = '10.0.2.1'\n";
    let config = config(INGRESS, &[11], &[]).replace("network = 'lab'", "network = 'rack'");
    let site = Site::new(&(config.replace("10.0.1.11", "10.0.2.11") + rack))?;
    let (router, machine) = (host(&site, 254)?.namespace, Namespace::new()?);
    router.add_bridge("rack0", "10.0.2.1/24")?;
    router.add_veth("rack0", &machine, "eth0", "52:54:00:00:00:0b")?;
    router.run(|| Ok(std::fs::write("/proc/sys/net/ipv4/ip_forward", "1")?))?;
    machine.ip("address add 10.0.2.11/24 dev eth0")?;
    machine.ip("route add default via 10.0.2.1")?;
    site.namespace.ip("route add 10.0.2.0/24 via 10.0.1.254")?;
    let (_daemon, _echo) = (site.serve()?, Echo::start(&machine, 80, "m11")?);
    wait_for_backend(&site, "http", 11, true)?;
    assert_eq!(answerers(&machine, WEB, 1)?, "m11");
    Ok(())
}

#[test]
fn a_flood_of_the_ingress_leaves_descriptors_for_the_api_and_the_daemon() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(&format!("{API}\n{INGRESS}"), &[11], &[]))?;
    let machine = host(&site, 11)?.namespace;
    let _echo = Echo::start(&machine, 80, "m11")?;
    let _daemon = serve_under(&site, &["prlimit", "--nofile=200"])?;
    wait_for_backend(&site, "http", 11, true)?;
    let mut calls = (0..60).map(|_| Call::new(&machine, WEB)).collect::<Result<Vec<_>>>()?;
    assert_eq!(calls.iter_mut().map(Call::is_alive).filter(|alive| *alive).count(), 36);
    let _api = Call::new(&machine, "10.0.1.2:6443");
    wait_for_metric(&site, r#"connections_total{service="api",outcome="no-backend"} 1"#)?;
    wait_for_metric(&site, r#"connections_total{service="http",outcome="over-limit"} 24"#)?;
    drop(calls);
    wait_for_metric(&site, r#"open_connections{service="http"} 0"#)?;
    assert!(Call::new(&machine, WEB)?.is_alive());
    Ok(())
}

/// Runs the daemon through `wrapper`, until its socket is there.
pub(super) fn serve_under(site: &Site, wrapper: &[&str]) -> Result<Process> {
    let mut command = site.namespace.command(wrapper[0]);
    command.args(&wrapper[1..]).arg(Path::new(env!("CARGO_BIN_EXE_muster")));
    command.arg("--config").arg(site.path("muster.toml")).arg("serve");
    let process = Process::spawn_logged(&mut command, &site.path("muster.log"))?;
    wait_until("muster's socket", PATIENCE, || Ok(site.path("api.sock").exists()))?;
    Ok(process)
}

mod full {
    use super::*;

    #[test]
    fn an_idle_connection_lives_and_those_with_a_vanished_end_do_not() -> Result<()> {
        skip_unless_enabled!(full);
        let site = Site::new(&config(INGRESS, &[11], &[21, 22]))?;
        let [stays, vanishes, client, lost_client] =
            [21, 22, 50, 51].map(|number| host(&site, number).unwrap().namespace);
        let (_daemon, _stays) = (site.serve()?, Echo::start(&stays, 443, "m21")?);
        let _vanishes = Echo::start(&vanishes, 80, "m22")?;
        wait_for_backend(&site, "https", 21, true)?;
        wait_for_backend(&site, "http", 22, true)?;
        let (mut idle, _lost) = (Call::new(&client, "10.0.1.3:443")?, Call::new(&lost_client, "10.0.1.3:443")?);
        let (mut quiet, mut busy) = (Call::new(&client, WEB)?, Call::new(&client, WEB)?);
        vanishes.ip("link set eth0 down")?;
        lost_client.ip("link set eth0 down")?;
        assert!(!busy.is_alive());
        assert_eq!(quiet.hear().unwrap_err().kind(), ErrorKind::ConnectionReset);
        wait_for_metric(&site, r#"open_connections{service="http"} 0"#)?;
        wait_for_metric(&site, r#"open_connections{service="https"} 1"#)?;
        wait_for_backend(&site, "http", 22, false)?;
        assert!(idle.is_alive());
        Ok(())
    }
}
