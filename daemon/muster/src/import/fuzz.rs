//! Checks of the files that machines and leases are imported from.

use jiff::Timestamp;

use super::{Import, SourceFormat, findings::Findings, lease_files, machines};
use crate::fuzz::{Parser, assert_one_line, lossy, seeds};

pub const SHEET: Parser = Parser {
    name: "sheet",
    check: |input| imports(input, None, None) | imports(input, Some(SourceFormat::Csv), Some("ilo")),
    seeds: || {
        seeds(&[
            "Title;;\nHost Name;MAC Address;IP-Address;PROFILE\nnode1;'5254000a0001;10.0.0.11/24;web\n# end\n",
            "name,mac,ip,mac 2,ip 2,cluster,role,iLO IP,rack\n\
             a,52:54:00:00:00:01,,52:54:00:00:00:02,10.0.1.2,prod,Master,10.9.0.1,r1\n\
             b,\"52:54:00:00:00:03, 52:54:00:00:00:04\",10.0.0.3,,,,storage,,\n",
        ])
    },
};

pub const DNSMASQ: Parser = Parser {
    name: "dnsmasq",
    check: |input| imports(input, Some(SourceFormat::Dnsmasq), None),
    seeds: || {
        seeds(&[
            "conf-dir=more\ndhcp-host=net:x86_64,52:54:0:A:0:1,node1.lab,10.0.0.11,[fd00::1],12h # web\n\
             dhcp-host=52:54:00:0a:00:08,ignore\ndhcp-host=node1.lab,10.0.1.11,52-54-00-0a-00-03\n",
            "01-52:54:00:0a:00:02, id:*, infinite\n",
        ])
    },
};

pub const DHCPD: Parser = Parser {
    name: "dhcpd",
    check: |input| imports(input, Some(SourceFormat::Dhcpd), None),
    seeds: || {
        seeds(&["include \"more.conf\"; # {\ngroup {\n\
             host a { hardware ethernet 52:54:0:A:0:1; fixed-address 10.0.0.11; option host-name \"Node1\"; } }\n\
             host b { hardware ethernet 52:54:00:0a:00:08; deny booting; }\n"])
    },
};

fn imports(input: &[u8], format: Option<SourceFormat>, bmc: Option<&str>) -> bool {
    let import = Import { text: lossy(input).into(), format, bmc: bmc.map(str::to_owned), ..Import::default() };
    let mut findings = Findings::default();
    let (_, entries) = machines::read(&import, &mut findings);
    for entry in &entries {
        // No cell may break out of its quotes and declare something else.
        let written: toml::Table = entry.to_toml(None, bmc).parse().unwrap();
        assert_eq!((written.len(), written["machine"].as_table().unwrap().len()), (1, 1));
        let profile = written["machine"][entry.name.as_str()].get("profile").and_then(toml::Value::as_str);
        assert_eq!(profile, entry.details.profile.as_deref());
        assert!(!entry.cards.is_empty() && entry.cards.iter().all(|card| card.mac.is_unicast()));
    }
    is_faultless(findings) && !entries.is_empty()
}

pub const LEASES: Parser = Parser {
    name: "leases",
    check: |input| {
        let mut findings = Findings::default();
        let leases = lease_files::read(&lossy(input), Timestamp::constant(1_767_225_600, 0), &mut findings);
        assert!(leases.is_sorted_by(|a, b| a.address < b.address), "an address is leased twice");
        assert!(leases.iter().all(|lease| lease.mac.is_unicast()));
        is_faultless(findings) && !leases.is_empty()
    },
    seeds: || {
        seeds(&[
            "0 52:54:00:00:00:02 10.0.0.2 * *\n1767323045 52:54:00:00:00:01 10.0.0.1 a *\nduid 00:01\n",
            "lease 10.0.0.1 { hardware ethernet 52:54:00:00:00:01; ends 5 2026/01/02 03:04:05;\n\
             binding state active; client-hostname \"a\"; uid \"\\001}\"; }\n\
             lease 10.0.0.2 { hardware ethernet 52:54:00:00:00:02; ends epoch 1767323045; }\n",
        ])
    },
};

fn is_faultless(findings: Findings) -> bool {
    let outcome = findings.conclude();
    let told = outcome.as_ref().map_or_else(ToString::to_string, |notes| notes.join("\n"));
    assert!(told.lines().count() <= 52);
    told.split('\n').for_each(assert_one_line);
    outcome.is_ok()
}
