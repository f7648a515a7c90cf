//! Other people's DHCP servers, on `eth0` at 10.0.1.2, with muster's lines pasted in.

use std::fs;

use anyhow::Result;
use muster_lab::{Peer, Process};

use crate::clients::Client;

pub type Start = fn(&Client, &str) -> Result<Process>;

pub fn dnsmasq(host: &Client, lines: &str) -> Result<Process> {
    let [leases, pid] = ["leases", "pid"].map(|name| host.path(name).display().to_string());
    let config = format!(
        "port=0\ninterface=eth0\nno-ping\ndhcp-range=10.0.1.100,10.0.1.199\n\
         dhcp-leasefile={leases}\npid-file={pid}\n{lines}"
    );
    start(host, Peer::Dnsmasq, &["--no-daemon", "--log-dhcp", "--conf-file=server.conf"], &config)
}

pub fn kea(host: &Client, lines: &str) -> Result<Process> {
    let rest = r#"
        "interfaces-config": { "interfaces": ["eth0"] },
        "lease-database": { "type": "memfile", "persist": false },
        "subnet4": [{ "id": 1, "subnet": "10.0.1.0/24", "pools": [{ "pool": "10.0.1.100 - 10.0.1.199" }] }]
    "#;
    start(host, Peer::Kea, &["-c", "server.conf"], &format!("{{ \"Dhcp4\": {{\n{lines}{rest}}} }}\n"))
}

pub fn isc(host: &Client, lines: &str) -> Result<Process> {
    start_isc(host, lines, "")
}

pub fn isc_for_one_subnet(host: &Client, lines: &str) -> Result<Process> {
    let (definitions, decisions) = lines.split_at(lines.find("\nif ").unwrap_or(0));
    start_isc(host, definitions, decisions)
}

fn start_isc(host: &Client, at_the_top: &str, in_the_subnet: &str) -> Result<Process> {
    fs::write(host.path("leases"), "")?;
    let config = format!(
        "{at_the_top}\nping-check false;\n\
         subnet 10.0.1.0 netmask 255.255.255.0 {{\nrange 10.0.1.100 10.0.1.199;\n{in_the_subnet}}}\n"
    );
    start(host, Peer::Dhcpd, &["-4", "-d", "-cf", "server.conf", "-lf", "leases", "-pf", "pid", "eth0"], &config)
}

fn start(host: &Client, peer: Peer, arguments: &[&str], config: &str) -> Result<Process> {
    fs::write(host.path("server.conf"), config)?;
    let mut command = peer.command(&host.namespace)?;
    command.args(arguments).current_dir(host.path(""));
    command.envs(["KEA_PIDFILE_DIR", "KEA_LOCKFILE_DIR", "KEA_DHCP_DATA_DIR"].map(|name| (name, host.path(""))));
    Process::spawn_logged(&mut command, &host.path("server.log"))
}
