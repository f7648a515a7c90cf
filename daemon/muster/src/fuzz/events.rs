//! What a runtime posts, and the choice of a disk from the facts in it.

use std::net::Ipv4Addr;

use muster_core::{
    disk::{self, DiskHint, Pick},
    facts::Disk,
    lifecycle::Report,
};

use super::{Parser, assert_one_line, lossy, seeds};

const SSH_READY: &str = r#"{"stage": "ssh-ready", "boot_id": "b", "sshPort": "22", "host_keys": ["ssh-ed25519 AAAA c"],
"facts": {"arch": "x86_64", "nics": [{"name": "eth0", "mac": "52:54:00:00:00:01"}], "disks": [
{"path": "/dev/sda", "bytes": 500107862016, "serial": "S1", "model": "Fast SSD", "contents": "blank",
"read_only": false},
{"path": "/dev/sdb", "bytes": 8000000000, "wwn": "0x5a", "links": ["/dev/disk/by-path/a"], "contents": "used",
"signature": "xfs", "removable": false, "install_id": "0123456789abcdef0123456789abcdef"}]}}"#;

pub const EVENT: Parser = Parser {
    name: "event",
    check: |input| {
        let Ok(fields) = serde_json::from_str(&lossy(input)) else { return false };
        let Ok(report) = Report::read(&fields, Ipv4Addr::LOCALHOST, Ipv4Addr::LOCALHOST) else { return false };
        assert_one_line(report.summary() + &report.log.concat());
        assert!(report.log.len() <= 30 && report.host_keys.len() <= 8 && report.ssh_port != 0);
        report.facts.iter().for_each(|facts| choose_among(&facts.disks));
        true
    },
    seeds: || {
        seeds(&[SSH_READY, r#"{"stage": "failed", "detail": "no\ndisk", "log": "a\n\u001b[2Jb", "sshPort": 2222}"#])
    },
};

fn choose_among(disks: &[Disk]) {
    let described = DiskHint { model: Some("ssd".into()), size: ">= 400GB".parse().ok(), ..DiskHint::default() };
    let largest = DiskHint { pick: Some(Pick::Largest), ..DiskHint::default() };
    for hint in [None, Some(DiskHint::serial("s1")), Some(DiskHint::wwn("naa.5a")), Some(described), Some(largest)] {
        for recorded in [None, disks.last()] {
            match disk::target(disks, hint.as_ref(), recorded) {
                Ok(chosen) => assert!(!chosen.read_only && disks.contains(chosen)),
                Err(why) => assert_one_line(why),
            }
        }
    }
}
