//! `muster doctor` and `muster init` on a host with real troubles, and their mends pasted as printed.

mod files;
mod firewalls;
mod host;
mod init;

use anyhow::Result;
use muster_lab::{Peer, Process, skip_unless_enabled, wait_until};

use crate::{
    neighbours::other_server,
    site::{LAB, PATIENCE, leases},
};
use host::{AS_STRANGER, Host};

#[test]
fn a_sound_host_passes_with_or_without_its_daemon_and_nothing_is_changed() -> Result<()> {
    skip_unless_enabled!();
    let host = Host::with(LAB)?;
    let _machine = host.site.plug("lab0", 1)?;
    let listing = || host.sh("find /run/upper /run/muster /srv -printf '%p %T@ %m %u\\n'; nft list ruleset");
    let before = listing()?;
    let report = host.doctor()?;
    assert!(report.ok, "{report:#?}");
    report.expect("daemon", "warn", "not running");
    assert_eq!(listing()?, before);

    let daemon = host.serve()?;
    let report = host.doctor()?;
    for check in ["daemon", "interfaces", "dhcp", "ports", "firewall", "loaders", "permissions", "secrets"] {
        report.expect_well(check);
    }
    assert_eq!(host.sh("muster leases --json")?.trim(), "[]");

    host.doctor_as(AS_STRANGER)?.expect("configuration", "fail", "you may not read");
    host.sh("chmod 644 /etc/muster/muster.toml")?;
    let report = host.doctor_as(AS_STRANGER)?;
    assert!(report.ok, "{report:#?}");
    for check in ["daemon", "dhcp", "ports", "firewall", "images", "permissions"] {
        assert_eq!(report.expect(check, "unseen", "only root can see").commands, ["sudo muster doctor"]);
    }

    host.sh(&format!("kill -STOP {}", daemon.id()))?;
    host.doctor()?.expect("daemon", "fail", "does not answer");
    Ok(())
}

#[test]
fn who_has_a_port_is_named_even_beside_a_mistake_in_the_file() -> Result<()> {
    skip_unless_enabled!();
    let host = Host::with(&format!("server.metrics_listen = '127.0.0.1:53'\n{LAB}[machine.a]\nmca = 'x'"))?;
    let mut dnsmasq = Peer::Dnsmasq.command(&host.site.namespace)?;
    dnsmasq.args(["-d", "-C", "/dev/null", "--no-resolv", "--leasefile-ro", "--dhcp-range=10.0.1.50,10.0.1.59"]);
    let mut holder = Process::spawn_logged(&mut dnsmasq, &host.site.path("dnsmasq.log"))?;
    wait_until("dnsmasq to listen", PATIENCE, || Ok(host.sh("ss -Htln")?.contains(":53")))?;

    let report = host.doctor()?;
    report.expect("configuration", "fail", "has a mistake");
    let finding = report.expect("ports", "fail", &format!("(pid {})", holder.id()));
    assert!(finding.summary.contains("67/udp (DHCP) on lab0, 53/udp"), "{finding:?}");
    assert_eq!(finding.commands, [format!("kill {}", holder.id())]);
    report.expect("ports", "fail", "127.0.0.1:53 (metrics)");
    holder.terminate(PATIENCE)?;
    host.doctor()?.expect_well("ports");
    Ok(())
}

#[test]
fn an_interface_is_brought_up_and_given_an_address() -> Result<()> {
    skip_unless_enabled!();
    let host = Host::with(&LAB.replace("lab0", "it's").replace("10.0.1", "10.0.2"))?;
    host.doctor()?.expect("interfaces", "fail", "does not exist");
    host.sh(r#"ip link add "it's" type veth peer name far; ip link set far up"#)?;
    let report = host.doctor()?;
    report.expect("interfaces", "fail", "is down");
    report.expect("interfaces", "fail", "to have an IPv4 address");
    host.mend(&report, &["interfaces"])?.expect("interfaces", "ok", "10.0.2.1");

    host.sh("ip link set far down")?;
    host.write("/etc/muster/muster.toml", &LAB.replace("lab0", "it's"))?;
    let report = host.doctor()?;
    report.expect("interfaces", "fail", "no carrier");
    report.expect("interfaces", "fail", "is outside 10.0.2.0/24");
    Ok(())
}

#[test]
fn another_dhcp_server_fails_a_server_and_completes_a_proxy() -> Result<()> {
    skip_unless_enabled!();
    let host = Host::with(LAB)?;
    let _other = other_server(&host.site, &[])?;
    host.doctor()?.expect("dhcp", "fail", "10.0.1.2 also answers on lab0");
    host.write("/etc/muster/muster.toml", &LAB.replace("\"server\"", "\"proxy\""))?;
    host.doctor()?.expect("dhcp", "ok", "10.0.1.2 hands out");
    Ok(())
}

#[test]
fn a_power_command_that_cannot_run_is_named() -> Result<()> {
    skip_unless_enabled!();
    let host =
        Host::with(&format!("{LAB}[machine.a]\nmac = '52:54:00:00:00:0a'\nbmc.address = 'command:/srv/my pdu'"))?;
    host.doctor()?.expect("power", "fail", "/srv/my pdu cannot be run");
    host.sh("touch '/srv/my pdu'")?;
    let report = host.doctor()?;
    report.expect("power", "fail", "is not executable");
    host.mend(&report, &["power"])?.expect_well("power");
    Ok(())
}

#[test]
fn looking_takes_no_lease() -> Result<()> {
    skip_unless_enabled!();
    let site = crate::site::Site::new(LAB)?;
    let (daemon, neighbour) = (site.serve()?, site.plug("lab0", 1)?);
    let mut init = neighbour.namespace.command(env!("CARGO_BIN_EXE_muster"));
    let run = init.args(["init", "--interface=eth0", "--config"]).arg(neighbour.path("muster.toml")).output()?;
    assert!(String::from_utf8_lossy(&run.stderr).contains("the DHCP server 10.0.1.1 answers"), "{run:?}");
    assert_eq!(leases(&daemon)?, []);
    Ok(())
}

#[test]
fn images_must_be_there_and_fit_on_the_disk() -> Result<()> {
    skip_unless_enabled!();
    let host = Host::with(
        "[image.big]\ndisk_image = 'http://127.0.0.1:8000/big.raw'\n[profile.p]\ninstaller = 'disk-image'\nimage = 'big'\n\
         [image.gone]\niso = 'http://127.0.0.1:8000/gone.iso'\n[image.lost]\niso = '/srv/lost.iso'",
    )?;
    host.doctor()?.expect("images", "fail", "cannot download http://127.0.0.1:8000/big.raw");
    host.sh("truncate -s 3G /srv/big.raw")?;
    let _server = host.start("busybox httpd -f -p 127.0.0.1:8000 -h /srv", "ss -Htln | grep -q :8000")?;
    let report = host.doctor()?;
    assert_eq!(report.expect("images", "fail", "ramdisk").commands, ["muster image ramdisk"]);
    report.expect("images", "warn", "404");
    report.expect("images", "warn", "cannot read /srv/lost.iso");
    report.expect("space", "fail", "still need 3 GiB");
    Ok(())
}

#[test]
fn without_any_loader_nothing_boots() -> Result<()> {
    skip_unless_enabled!();
    let host = Host::with(LAB)?;
    host.sh("for it in /usr/lib/ipxe /usr/share/ipxe /usr/lib/shim /boot
         do ! test -d $it || mount -t tmpfs tmpfs $it; done")?;
    host.doctor()?.expect("loaders", "fail", "no loader for BIOS or UEFI");
    Ok(())
}

#[test]
fn the_load_balancers_ports_are_checked_on_their_vips() -> Result<()> {
    skip_unless_enabled!();
    let cluster =
        "[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\napi_vip = '10.0.1.2'\ningress_vip = '10.0.1.3'\n";
    let host = Host::with(&format!("{LAB}{cluster}"))?;
    let listen = |address| host.site.namespace.run(|| Ok(std::net::TcpListener::bind(address)?));
    let _others = (listen("0.0.0.0:443")?, listen("10.0.1.1:80")?);
    host.sh("nft 'add table ip f; add chain ip f in { type filter hook input priority 0; }; \
        add rule ip f in ip daddr 10.0.1.2 drop'")?;
    let report = host.doctor()?;
    report.expect("ports", "fail", "has 443/tcp (load balancer) on lab0, so a cluster cannot be reached there");
    report.expect("firewall", "fail", "drops 6443/tcp (load balancer) from lab0");
    host.mend(&report, &["firewall"])?.expect_well("firewall");
    Ok(())
}
