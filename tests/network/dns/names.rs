//! What muster answers by itself.

use std::fs;

use anyhow::Result;
use muster_lab::{skip_unless_enabled, wait_until};
use nix::sys::signal::Signal;

use super::{LAB, dig, dig_at, dnsmasq, host};
use crate::site::{PATIENCE, Site};

const NAMES: &str = r#"
[network.rack]
subnet = "10.0.4.0/22"

[network.small]
subnet = "10.0.2.128/25"

[machine.node1]
nics = [{ mac = "52:54:00:00:01:01", ip = "10.0.1.11" }, { mac = "52:54:00:00:01:02", ip = "10.0.6.11" }]

[machine.tiny]
mac = "52:54:00:00:01:03"
ip = "10.0.2.130"

[machine.roamer]
mac = "52:54:00:00:00:09"

[dns]
forwarders = []
ttl = "2m"

[dns.records]
registry = "10.0.1.5"
"*.apps.prod" = "10.0.1.6"
"fixed.apps.prod" = { txt = "no address" }
www = { cname = "node1" }
gone = { cname = "nothing" }
"*.circle" = { cname = "again.circle" }
"_ldap._tcp" = { srv = { target = "registry", port = 389 } }
"mirror.example.org." = "10.0.1.7"
"#;

#[test]
fn machines_and_static_records_are_answered_with_authority() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NAMES}"))?;
    let (_daemon, near) = (site.serve()?, host(&site, 1, "10.0.1.50")?);
    for (question, answer) in [
        ("node1.lab.example", &["node1.lab.example. A 10.0.1.11"][..]),
        ("+tcp NoDe1.LAB.example", &["NoDe1.LAB.example. A 10.0.1.11"]),
        ("+noedns registry.lab.example", &["registry.lab.example. A 10.0.1.5"]),
        ("a.b.apps.prod.lab.example", &["a.b.apps.prod.lab.example. A 10.0.1.6"]),
        ("fixed.apps.prod.lab.example TXT", &["fixed.apps.prod.lab.example. TXT \"no address\""]),
        ("www.lab.example", &["www.lab.example. CNAME node1.lab.example.", "node1.lab.example. A 10.0.1.11"]),
        ("www.lab.example CNAME", &["www.lab.example. CNAME node1.lab.example."]),
        ("_ldap._tcp.lab.example SRV", &["_ldap._tcp.lab.example. SRV 0 0 389 registry.lab.example."]),
        ("mirror.example.org", &["mirror.example.org. A 10.0.1.7"]),
        ("mirror.example.org AAAA", &[]),
        ("lab.example SOA", &["lab.example. SOA muster.lab.example. hostmaster.lab.example. 1 3600 600 604800 120"]),
    ] {
        dig(&near, question)?.is("NOERROR aa", answer);
    }
    for name in ["node1.lab.example AAAA", "prod.lab.example", "fixed.apps.prod.lab.example", "roamer.lab.example"] {
        dig(&near, name)?.is("NOERROR aa", &[]).has_soa_of("lab.example.");
    }
    for name in ["nothing.lab.example", "x.node1.lab.example", "x.fixed.apps.prod.lab.example"] {
        dig(&near, name)?.is("NXDOMAIN aa", &[]).has_soa_of("lab.example.");
    }
    dig(&near, "gone.lab.example")?.is("NXDOMAIN aa", &["gone.lab.example. CNAME nothing.lab.example."]);
    dig(&near, "a.circle.lab.example")?.is("SERVFAIL aa", &[]);
    dig(&near, "example.org")?.is("REFUSED", &[]);

    let both = ["node1.lab.example. A 10.0.1.11", "node1.lab.example. A 10.0.6.11"];
    dig(&host(&site, 2, "10.0.5.50")?, "node1.lab.example")?.is("NOERROR aa", &both[1..]);
    dig(&host(&site, 3, "10.9.9.9")?, "node1.lab.example")?.is("NOERROR aa", &both);
    Ok(())
}

#[test]
fn reverse_zones_cover_the_subnets_and_no_more() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NAMES}"))?;
    let (_daemon, near) = (site.serve()?, host(&site, 1, "10.0.1.50")?);
    for (address, record) in [
        ("10.0.1.11", "11.1.0.10.in-addr.arpa. PTR node1.lab.example."),
        ("10.0.6.11", "11.6.0.10.in-addr.arpa. PTR node1.lab.example."),
        ("10.0.2.130", "130.2.0.10.in-addr.arpa. PTR tiny.lab.example."),
        ("10.0.1.1", "1.1.0.10.in-addr.arpa. PTR muster.lab.example."),
        ("10.0.1.5", "5.1.0.10.in-addr.arpa. PTR registry.lab.example."),
    ] {
        dig(&near, &format!("-x {address}"))?.is("NOERROR aa", &[record]);
    }
    for (question, zone) in [
        ("-x 10.0.1.6", "1"),
        ("-x 10.0.7.255", "7"),
        ("-x 10.0.2.128", "2"),
        ("011.1.0.10.in-addr.arpa PTR", "1"),
        ("x.11.1.0.10.in-addr.arpa PTR", "1"),
    ] {
        dig(&near, question)?.is("NXDOMAIN aa", &[]).has_soa_of(&format!("{zone}.0.10.in-addr.arpa."));
    }
    dig(&near, "5.0.10.in-addr.arpa NS")?.is("NOERROR aa", &["5.0.10.in-addr.arpa. NS muster.lab.example."]);
    for question in ["-x 10.0.2.127", "-x 10.0.8.0", "2.0.10.in-addr.arpa SOA", "0.10.in-addr.arpa SOA", "arpa", "."] {
        dig(&near, question)?.is("REFUSED", &[]);
    }
    Ok(())
}

#[test]
fn dhcp_names_muster_which_knows_a_lease_while_it_lasts() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NAMES}"))?;
    let (_daemon, near) = (site.serve()?, host(&site, 1, "10.0.1.50")?);
    let laptop = site.plug("lab0", 2)?;
    let mut udhcpc = laptop.udhcpc(&["-x", "hostname:Laptop"])?;
    udhcpc.next("event bound 10.0.1.100 router= dns=10.0.1.1 ")?;
    dig(&laptop, "laptop.lab.example")?.is("NOERROR aa", &["laptop.lab.example. A 10.0.1.100"]);
    dig(&laptop, "-x 10.0.1.100")?.is("NOERROR aa", &["100.1.0.10.in-addr.arpa. PTR laptop.lab.example."]);

    site.plug("lab0", 9)?.udhcpc(&["-x", "hostname:other"])?.next("event bound 10.0.1.101")?;
    dig(&near, "roamer.lab.example")?.is("NOERROR aa", &["roamer.lab.example. A 10.0.1.101"]);
    dig(&near, "-x 10.0.1.101")?.is("NOERROR aa", &["101.1.0.10.in-addr.arpa. PTR roamer.lab.example."]);

    udhcpc.signal(Signal::SIGUSR2)?;
    wait_until("the name to go", PATIENCE, || Ok(dig(&near, "laptop.lab.example")?.head == "NXDOMAIN aa"))
}

#[test]
fn a_lease_takes_no_name_that_means_something() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{NAMES}"))?;
    let (mut daemon, near) = (site.serve()?, host(&site, 1, "10.0.1.50")?);
    let lease = |number: u8, name: &str| {
        let client = site.plug("lab0", 20 + number)?;
        client.udhcpc(&["-x", &format!("hostname:{name}")])?.next(&format!("event bound 10.0.1.10{number}"))
    };
    for (number, name) in (0..).zip(["node1", "roamer", "registry", "prod", "muster", "WPAD", "isatap", "localhost"]) {
        let before = dig(&near, &format!("{name}.lab.example"))?;
        lease(number, name)?;
        let after = dig(&near, &format!("{name}.lab.example"))?;
        assert_eq!((after.head, after.answer), (before.head, before.answer));
        dig(&near, &format!("-x 10.0.1.10{number}"))?.is("NXDOMAIN aa", &[]);
    }

    lease(8, "shop")?;
    daemon.kill()?;
    site.configure(&format!("{LAB}{NAMES}'*' = '10.0.1.8'"))?;
    daemon.start()?;
    dig(&near, "shop.lab.example")?.is("NOERROR aa", &["shop.lab.example. A 10.0.1.8"]);
    dig(&near, "-x 10.0.1.108")?.is("NXDOMAIN aa", &[]);
    Ok(())
}

#[test]
fn a_companys_resolver_can_hand_the_zone_to_muster() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}{}", NAMES.replace("ttl =", "name_server = 'ns.infra'\nttl =")))?;
    let (_daemon, company) = (site.serve()?, host(&site, 1, "10.9.9.9")?);
    let servers = dig(&company, "+norecurse lab.example NS")?;
    servers.is("NOERROR aa", &["lab.example. NS ns.infra.lab.example."]);
    assert_eq!(servers.additional, ["ns.infra.lab.example. A 10.0.1.1"]);
    dig(&company, "+norecurse infra.lab.example")?.is("NOERROR aa", &[]);

    let _resolver = dnsmasq(&company, &["--server=/lab.example/10.0.1.1"])?;
    let found = dig_at("10.9.9.9", &company.namespace, "tiny.lab.example")?;
    assert_eq!(found.answer, ["tiny.lab.example. A 10.0.2.130"]);
    Ok(())
}

#[test]
fn an_answer_is_cut_to_what_the_asker_takes() -> Result<()> {
    skip_unless_enabled!();
    let (long, longer) = ("x".repeat(700), "x".repeat(2000));
    let site = Site::new(&format!("{LAB}{NAMES}long.txt = '{long}'\nlonger.txt = '{longer}'"))?;
    let (_daemon, near) = (site.serve()?, host(&site, 1, "10.0.1.50")?);
    dig(&near, "+ignore +noedns long.lab.example TXT")?.is("NOERROR aa tc", &[]);
    dig(&near, "+ignore +bufsize=600 long.lab.example TXT")?.is("NOERROR aa tc", &[]);
    dig(&near, "+ignore +bufsize=4096 longer.lab.example TXT")?.is("NOERROR aa tc", &[]);
    for (question, text) in [("+ignore long.lab.example TXT", long), ("longer.lab.example TXT", longer)] {
        assert!(dig(&near, question)?.answer.concat().replace("\" \"", "").ends_with(&format!("\"{text}\"")));
    }
    Ok(())
}

#[test]
fn without_a_domain_there_are_only_static_records() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}[dns]\nforwarders = []\n[dns.records]\n'*.apps.example' = '10.0.1.6'"))?;
    let config = site.path("muster.toml");
    fs::write(&config, fs::read_to_string(&config)?.replace("domain = \"lab.example\"", ""))?;
    let (_daemon, near) = (site.serve()?, host(&site, 1, "10.0.1.50")?);
    dig(&near, "a.b.apps.example")?.is("NOERROR aa", &["a.b.apps.example. A 10.0.1.6"]);
    for question in ["apps.example", "muster.lab.example", "-x 10.0.1.1"] {
        dig(&near, question)?.is("REFUSED", &[]);
    }
    Ok(())
}
