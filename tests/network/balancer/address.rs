//! The VIPs on the interface, and their names.

use std::{fs, net::TcpListener};

use muster_lab::{Peer, skip_unless_enabled};

use super::{connections::serve_under, *};

const OWN: &str = "10.0.1.1/24";
const WITH_API: &str = "10.0.1.1/24 10.0.1.2/32";

fn wait_for_neighbour(of: &Namespace, site: &Site) -> Result<()> {
    let link = site.namespace.ip("-brief link show lab0")?;
    let mac = link.split_whitespace().nth(2).unwrap_or("none");
    wait_until("an announcement", PATIENCE, || Ok(of.ip("neighbour show 10.0.1.2")?.contains(mac)))
}

/// As if the VIP had been another host's.
fn mislead(neighbour: &Namespace) -> Result<String> {
    neighbour.ip("neighbour replace 10.0.1.2 lladdr 02:00:00:00:00:99 dev eth0 nud stale")
}

#[test]
fn a_vip_is_announced_and_named_serves_nothing_else_and_goes_with_the_daemon() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(&format!("{API}\n{INGRESS}"), &[11], &[]))?;
    let neighbour = host(&site, 50)?.namespace;
    mislead(&neighbour)?;
    let mut daemon = site.serve()?;
    wait_for_addresses(&site.namespace, "10.0.1.1/24 10.0.1.2/32 10.0.1.3/32")?;
    wait_for_neighbour(&neighbour, &site)?;

    // A reload lays the networks out anew, with the VIPs there.
    daemon.cli(&["reload"])?;
    let sockets = site.namespace.command("ss").arg("-Htuln").checked()?;
    let locals = sockets.lines().filter_map(|line| line.split_whitespace().nth(4));
    let mut on_vips: Vec<_> = locals.filter(|it| it.starts_with("10.0.1.2") || it.starts_with("10.0.1.3")).collect();
    on_vips.sort();
    assert_eq!(on_vips, ["10.0.1.2:6443", "10.0.1.3:443", "10.0.1.3:80"]);
    let dig = |question: &str| {
        Peer::Dig.command(&neighbour)?.args(["-r", "+short", "@10.0.1.1"]).args(question.split(' ')).checked()
    };
    assert_eq!(dig("api.prod.lab.example")?.trim(), "10.0.1.2");
    assert_eq!(dig("shop.apps.prod.lab.example")?.trim(), "10.0.1.3");
    assert_eq!(dig("-x 10.0.1.2")?.trim(), "api.prod.lab.example.");

    reload(&site, &daemon, &config(&format!("{API}\nload_balancer = 'kube-vip'"), &[11], &[]))?;
    wait_for_addresses(&site.namespace, OWN)?;
    assert_eq!(dig("api.prod.lab.example")?.trim(), "10.0.1.2");
    assert_eq!(dig("shop.apps.prod.lab.example")?.trim(), "");

    reload(&site, &daemon, &config(API, &[11], &[]))?;
    wait_for_addresses(&site.namespace, WITH_API)?;
    assert!(daemon.take_process()?.terminate(PATIENCE)?.success());
    assert_eq!(addresses(&site.namespace)?, OWN);
    Ok(())
}

#[test]
fn what_a_killed_daemon_left_is_cleared_and_nobody_elses_address_is() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(&format!("{API}\n{INGRESS}"), &[11], &[]))?;
    let mut daemon = site.serve()?;
    wait_for_addresses(&site.namespace, "10.0.1.1/24 10.0.1.2/32 10.0.1.3/32")?;
    daemon.kill()?;

    let keys = format!("{API}\ningress_vip = '10.0.1.4'");
    site.namespace.ip("address add 10.0.1.4/32 dev lab0")?;
    site.configure(&config(&keys, &[11], &[]))?;
    daemon.start()?;
    wait_for_metric(&site, r#"listening{service="api"} 1"#)?;
    wait_for_metric(&site, r#"listening{service="http"} 1"#)?;
    assert_eq!(addresses(&site.namespace)?, "10.0.1.1/24 10.0.1.2/32 10.0.1.4/32");
    let log = daemon.log()?;
    assert!(!log.contains("removed the VIP 10.0.1.2") && !log.contains("serving HTTP on 10.0.1.3"), "{log}");
    assert!(!log.contains("serving HTTP on 10.0.1.4"), "{log}");
    daemon.kill()?;

    let other = Site::new(&config(API, &[11], &[]))?;
    let mut second = Daemon::serve(&site.namespace, env!("CARGO_BIN_EXE_muster").as_ref(), &other.path("muster.toml"))?;
    second.wait_for_log("a muster with another `state_dir` has put that address on lab0")?;
    second.take_process()?.terminate(PATIENCE)?;
    assert_eq!(addresses(&site.namespace)?, "10.0.1.1/24 10.0.1.2/32 10.0.1.4/32");

    site.configure("")?;
    daemon.start()?;
    wait_for_addresses(&site.namespace, "10.0.1.1/24 10.0.1.4/32")
}

#[test]
fn an_address_that_another_host_has_is_refused_until_it_is_free() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(API, &[11], &[]))?;
    let rival = host(&site, 2)?.namespace;
    let daemon = site.serve()?;
    let refusal = "cannot balance 10.0.1.2:6443 (api of cluster prod): the host 52:54:00:00:00:02 on lab0 answers";
    daemon.wait_for_log(refusal)?;
    assert!(daemon.cli(&["networks"])?.contains(refusal));
    assert_eq!(addresses(&site.namespace)?, OWN);
    rival.ip("address flush dev eth0")?;
    wait_for_addresses(&site.namespace, WITH_API)?;

    // It was taken while muster was off the wire.
    site.namespace.ip("link set lab0 down")?;
    rival.ip("address add 10.0.1.2/24 dev eth0")?;
    site.namespace.ip("link set lab0 up")?;
    wait_for_addresses(&site.namespace, OWN)
}

#[test]
fn a_vip_comes_back_with_its_interface_and_stays_behind_the_own_address() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(API, &[11], &[]))?;
    let (_daemon, namespace) = (site.serve()?, &site.namespace);
    wait_for_addresses(namespace, WITH_API)?;
    namespace.ip("address del 10.0.1.2/32 dev lab0")?;
    wait_for_addresses(namespace, WITH_API)?;

    fs::write(site.path("batch"), format!("address del {OWN} dev lab0\naddress add {OWN} dev lab0\n"))?;
    namespace.command("ip").arg("-batch").arg(site.path("batch")).checked()?;
    wait_for_addresses(namespace, WITH_API)?;
    assert!(namespace.ip("route get 255.255.255.255 oif lab0")?.contains("src 10.0.1.1 "));

    namespace.ip("link del lab0")?;
    wait_for_metric(&site, r#"listening{service="api"} 0"#)?;
    namespace.add_bridge("lab0", OWN)?;
    let neighbour = host(&site, 50)?.namespace;
    wait_for_addresses(namespace, WITH_API)?;
    namespace.ip("link set lab0 down")?;
    mislead(&neighbour)?;
    namespace.ip("link set lab0 up")?;
    wait_for_neighbour(&neighbour, &site)
}

#[test]
fn a_missing_capability_and_a_taken_port_are_named() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(&format!("{API}\n{INGRESS}"), &[11], &[]))?;
    let _web_server = site.namespace.run(|| Ok(TcpListener::bind("0.0.0.0:443")?))?;
    let mut daemon = serve_under(&site, &["setpriv", "--bounding-set", "-net_admin", "--pdeathsig", "KILL"])?;
    for words in [
        "10.0.1.2:6443 (api of cluster prod): muster may not add an address to lab0; run it as root or with CAP_NET_ADMIN",
        "10.0.1.3:443 (https of cluster prod): the port is taken",
    ] {
        wait_until(words, PATIENCE, || Ok(fs::read_to_string(site.path("muster.log"))?.contains(words)))?;
    }
    daemon.ensure_running()
}

#[test]
fn a_vip_outside_the_interfaces_subnet_stops_the_start() -> Result<()> {
    skip_unless_enabled!();
    let refusal = Site::new(&config("api_vip = '10.0.7.2'", &[11], &[]))?.refusal()?;
    assert!(refusal.contains("10.0.7.2 of cluster prod is no host's address in 10.0.1.0/24"), "{refusal}");
    Ok(())
}

mod full {
    use super::*;

    #[test]
    fn a_host_that_comes_later_is_named_and_does_not_get_the_vip() -> Result<()> {
        skip_unless_enabled!(full);
        let site = Site::new(&config(API, &[11], &[]))?;
        let (rival, neighbour) = (site.plug("lab0", 2)?.namespace, host(&site, 50)?.namespace);
        let daemon = site.serve()?;
        wait_for_metric(&site, r#"listening{service="api"} 1"#)?;
        rival.ip("address add 10.0.1.2/24 dev eth0")?;
        mislead(&neighbour)?;
        daemon.wait_for_log("the host 52:54:00:00:00:02 on lab0 also answers for the VIP 10.0.1.2")?;
        wait_for_neighbour(&neighbour, &site)?;
        assert_eq!(addresses(&site.namespace)?, WITH_API);
        Ok(())
    }
}
