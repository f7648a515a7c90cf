//! Taking over from a real dnsmasq and a real ISC dhcpd, by the steps of docs/moving-in.md.

use std::fs;

use anyhow::{Context, Result};
use muster_lab::{skip_unless_enabled, wait_until};

use crate::{
    clients::Client,
    firmware::assert_has,
    foreign_dhcp::servers::{self, Start},
    site::{PATIENCE, Site, leases},
};

const NETWORK: &str = "[network.lab]\ninterface = 'lab0'\nrange = '10.0.1.100-10.0.1.199'\nprobe = false\n";

fn address_of(client: &Client, wish: &[&str]) -> Result<String> {
    let line = client.udhcpc(wish)?.next("event bound")?;
    Ok(line.split_whitespace().nth(2).context("no address")?.to_owned())
}

fn take_over_from(start: Start, hosts: &str) -> Result<()> {
    let site = Site::new("[network.lab]\ninterface = 'lab0'\ndhcp = 'off'\n")?;
    let [old, reserved, leased, newcomer] = [0xfe, 1, 2, 3].map(|number| site.plug("lab0", number).unwrap());
    old.namespace.ip("address add 10.0.1.2/24 dev eth0")?;
    let mut server = start(&old, hosts)?;
    assert_eq!(address_of(&reserved, &[])?, "10.0.1.11");
    assert_eq!(address_of(&leased, &["-r", "10.0.1.150"])?, "10.0.1.150");
    wait_until("the lease file", PATIENCE, || Ok(fs::read_to_string(old.path("leases"))?.contains("10.0.1.150")))?;
    server.terminate(PATIENCE)?;

    let mut daemon = site.serve()?;
    let [config, lease_file] = ["server.conf", "leases"].map(|name| old.path(name).display().to_string());
    daemon.cli(&["machine", "import", &config, "--profile", "own", "--installed"])?;
    assert_has(&daemon.cli(&["leases", "import", &lease_file, "--dry-run"])?, &["would take over"]);
    assert_eq!(leases(&daemon)?, []);
    daemon.cli(&["leases", "import", &lease_file])?;
    let carried = leases(&daemon)?;
    assert_has(&daemon.cli(&["leases", "import", &lease_file])?, &["0 running, 0 ended"]);
    assert_eq!(leases(&daemon)?, carried);
    site.configure(NETWORK)?;
    daemon.cli(&["reload"])?;

    let elsewhere = address_of(&newcomer, &["-r", "10.0.1.150"])?;
    assert_ne!(elsewhere, "10.0.1.150");
    for _ in 0..2 {
        assert_eq!([address_of(&reserved, &[])?, address_of(&leased, &[])?], ["10.0.1.11", "10.0.1.150"]);
        daemon.kill()?;
        daemon.start()?;
    }
    assert_eq!(daemon.state("node")?, "installed");

    fs::write(&lease_file, format!("0 52:54:00:00:00:08 10.0.1.160 * *\n0 52:54:00:00:00:09 {elsewhere} * *\n"))?;
    let refused = daemon.command(&["leases", "import", &lease_file]).output()?;
    assert_has(
        &String::from_utf8(refused.stderr)?,
        &[&format!("line 2: muster has leased {elsewhere} to 52:54:00:00:00:03")],
    );
    assert_eq!(leases(&daemon)?.len(), 3);
    fs::write(&config, "name,mac,ip\nfar,52:54:00:00:00:11,10.9.9.9")?;
    let refused = daemon.command(&["machine", "import", &config]).output()?;
    assert_has(&String::from_utf8(refused.stderr)?, &["row 2: the address 10.9.9.9 of machine far is outside"]);
    Ok(())
}

#[test]
fn no_client_of_dnsmasq_is_renumbered() -> Result<()> {
    skip_unless_enabled!();
    take_over_from(servers::dnsmasq, "dhcp-host=52:54:00:00:00:01,set:web,node.lab.example,10.0.1.11,12h\n")
}

#[test]
fn no_client_of_dhcpd_is_renumbered() -> Result<()> {
    skip_unless_enabled!();
    let hosts = "group { host generic1 { hardware ethernet 52:54:0:0:0:1; fixed-address 10.0.1.11; option host-name \"node\"; } }";
    take_over_from(servers::isc, hosts)
}
