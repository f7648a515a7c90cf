//! Checks of what the host's tools and systemd's files say.

use std::{net::Ipv4Addr, path::Path};

use super::{
    firewall::{
        iptables, nft,
        rules::{Hook, Packet, Table},
    },
    sockets::{Holder, Socket},
};
use crate::{
    fuzz::{Parser, lossy, seeds},
    unit::Unit,
};

const NFT_LISTING: &str = r#"{"nftables": [{"table": {"family": "inet", "name": "t"}},
{"chain": {"family": "inet", "table": "t", "name": "in", "hook": "input", "policy": "drop"}},
{"set": {"family": "inet", "table": "t", "name": "s", "elem": [67, {"range": [68, 69]}]}},
{"rule": {"family": "inet", "table": "t", "chain": "in", "expr": [
{"vmap": {"key": {"ct": {"key": "state"}}, "data": {"set": [["new", {"jump": {"target": "own"}}]]}}}]}},
{"rule": {"family": "inet", "table": "t", "chain": "own", "expr": [
{"match": {"op": "==", "left": {"payload": {"protocol": "udp", "field": "dport"}}, "right": "@s"}},
{"match": {"op": "!=", "left": {"payload": {"protocol": "ip", "field": "saddr"}},
"right": {"prefix": {"addr": "10.9.0.0", "len": 16}}}}, {"accept": null}]}}]}"#;

pub const NFT: Parser = Parser {
    name: "nft",
    check: |input| nft::parse(&lossy(input)).is_ok_and(|tables| filters_input(&tables)),
    seeds: || seeds(&[NFT_LISTING]),
};

pub const IPTABLES: Parser = Parser {
    name: "iptables",
    check: |input| filters_input(&iptables::parse(&lossy(input), "iptables")),
    seeds: || {
        seeds(&["*filter\n:INPUT DROP [0:0]\n:own - [0:0]\n-A INPUT -i eth+ ! -s 10.9.0.0/16 -j own\n\
             -A own -p udp -m multiport --dports 53,67:69 -m comment --comment \"a b\" -j ACCEPT\n\
             -A own -m mark --mark 0x0/0xff -g other\nCOMMIT\n"])
    },
};

fn filters_input(tables: &[Table]) -> bool {
    let packet = Packet {
        from_interface: "eth1",
        to_interface: None,
        transport: "udp",
        source: Ipv4Addr::UNSPECIFIED,
        destination: Ipv4Addr::BROADCAST,
        source_port: 68,
        port: 67,
        is_established: false,
    };
    let fates: Vec<_> = tables.iter().flat_map(|table| table.fates(Hook::Input, &packet)).collect();
    assert!(fates.iter().all(|(_, fates)| fates.passes || fates.is_dropped), "a packet has no fate");
    !fates.is_empty()
}

pub const SOCKET: Parser = Parser {
    name: "ss",
    check: |input| {
        let Some(socket) = Socket::parse(&lossy(input)) else { return false };
        let holder = Holder { is_top_level: true, ..socket.holder };
        if let Some(unit) = &holder.unit {
            // An admin pastes this into a shell.
            assert_eq!(shlex::split(&holder.how_to_stop(67)).unwrap(), ["systemctl", "disable", "--now", unit]);
        }
        true
    },
    seeds: || {
        seeds(&[
            "udp UNCONN 0 0 0.0.0.0%eth1:67 0.0.0.0:* users:((\"dnsmasq\",pid=7,fd=4)) cgroup:/system.slice/a.service",
            "tcp LISTEN 0 128 [::ffff:10.0.0.1]:8888 *:*",
        ])
    },
};

pub const UNIT: Parser = Parser {
    name: "unit",
    check: |input| {
        let text = lossy(input);
        let drop_in = "[Service]\nExecStart=\nExecStart=muster --config=%E/a.toml";
        assert_eq!(Unit::parse(&format!("{text}\n\n{drop_in}")).config(), Path::new("/etc/a.toml"));
        let unit = Unit::parse(&text);
        assert!(unit.own_folders().iter().all(|folder| unit.may_write(folder)));
        unit.hider(&unit.config());
        unit.program().is_some()
    },
    seeds: || {
        seeds(&["[Service]\nExecStart=-/usr/bin/muster \\\n# note\n serve\nEnvironment=\"MUSTER_CONFIG=%h/100%%\"\n\
             StateDirectory=muster\nProtectSystem=strict\nProtectHome=tmpfs\nBindPaths=/srv/x:/root\n[Install]\n"])
    },
};
