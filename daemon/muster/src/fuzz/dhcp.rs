//! DHCP, from the bytes of requests to the bytes of replies.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    time::Duration,
};

use jiff::Timestamp;
use muster_core::{
    dhcp::{Arrival, Attachment, Extras, Host, Inquiry, Overheard, Plan, Request, Scope, Server, Services, Wishes},
    firmware::Loader,
    lifecycle::Netboot,
    mac::MacAddr,
};

use super::{Parser, SEPARATOR, assert_one_line, pieces};

const US: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 1);
const RESERVED: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 11);
const RELAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 1);
const DECLARED: [u8; 6] = [0x52, 0x54, 0, 0, 0, 1];
const STRANGER: [u8; 6] = [0x52, 0x54, 0, 0, 0, 2];

pub const REQUESTS: Parser = Parser {
    name: "dhcp-requests",
    check: |input| {
        let packets = pieces(input);
        [false, true].into_iter().for_each(|is_proxy| converse(&packets, is_proxy));
        packets.iter().all(|packet| Request::parse(packet).is_ok())
    },
    seeds: || {
        let discover = packet(STRANGER, b"\x35\x01\x01\x0c\x04node");
        let select = packet(STRANGER, b"\x35\x01\x03\x32\x04\x0a\0\x01\x64\x36\x04\x0a\0\x01\x01");
        let mut relayed = packet(STRANGER, b"\x35\x01\x01\x39\x02\x05\xc0\x52\x06\x05\x04\x0a\0\x02\x01");
        relayed[24..28].copy_from_slice(&RELAY.octets());
        vec![
            [discover, select].join(SEPARATOR),
            relayed,
            packet(DECLARED, b"\x35\x01\x01\x3c\x14PXEClient:Arch:00007\x5d\x02\0\x07\x61\x11\0machines-own-id!"),
            packet(DECLARED, b"\x35\x01\x01\x3c\x09PXEClient\x5d\x02\0\0\x4d\x04iPXE\xaf\x06\x13\x01\x01\x18\x01\x01"),
        ]
    },
};

pub const OVERHEARD: Parser = Parser {
    name: "dhcp-overheard",
    check: |input| {
        let offerer = Inquiry { mac: STRANGER, xid: 0xcafe_0000 }.offerer(input, RELAY);
        assert!(offerer.is_none() || Request::parse(input).is_err());
        let Some(overheard) = Overheard::parse(input) else { return false };
        assert!(Request::parse(input).is_err() && !overheard.server.is_unspecified());
        assert_one_line(overheard.boot_file.unwrap_or_default());
        true
    },
    seeds: || {
        let mut offer = packet(STRANGER, b"\x35\x01\x02\x36\x04\x0a\0\x01\x02\x43\x05a.efi");
        offer[0] = 2;
        vec![offer]
    },
};

fn packet(mac: [u8; 6], options: &[u8]) -> Vec<u8> {
    [&[1, 1, 6, 0, 0xca, 0xfe][..], &[0; 22], &mac, &[0; 202], &[99, 130, 83, 99], options, &[0xff]].concat()
}

fn converse(packets: &[&[u8]], is_proxy: bool) {
    let mut server = Server::new([]);
    server.set_plan(plan(is_proxy));
    for (minute, packet) in (0..).zip(packets) {
        let Ok(request) = Request::parse(packet) else { continue };
        // The server reads nothing from the count of hops, so that says how the packet came.
        let [unicast, on_proxy_port, has_system] = [1, 2, 4].map(|bit| packet[3] & bit != 0);
        let arrival = Arrival {
            interface: "eth1",
            address: US,
            services: Services::ALL,
            sender: SocketAddrV4::new(if unicast { RESERVED } else { Ipv4Addr::UNSPECIFIED }, 68),
            on_proxy_port,
            can_probe: false,
            mtu: 1500,
            unicast,
        };
        let netboot = if has_system { Netboot::Disk } else { Netboot::Runtime };
        let decision = server.decide(&request, arrival, netboot, Timestamp::UNIX_EPOCH + Duration::from_mins(minute));
        assert_one_line(&decision.reason);
        let Some(reply) = decision.reply.map(|reply| reply.bytes) else { continue };
        assert!((300..=1472).contains(&reply.len()));
        assert_eq!((reply[0], &reply[4..8]), (2, &packet[4..8]), "it is no reply to this transaction");
        match reply[16..20] {
            [0, 0, 0, 0] => {}
            [10, 0, 1 | 2, 100..=102] => assert!(!is_proxy),
            [10, 0, 1, 11] => assert_eq!(request.client.mac(), Some(MacAddr::new(DECLARED))),
            ref other => panic!("{other:?} is neither in a range nor reserved"),
        }
    }
}

fn plan(is_proxy: bool) -> Plan {
    let scope = |name: &str, third: u8, attachment| Scope {
        name: name.parse().unwrap(),
        subnet: ipnet::Ipv4Net::new_assert(Ipv4Addr::new(10, 0, third, 0), 24),
        attachment,
        range: (!is_proxy).then(|| Ipv4Addr::new(10, 0, third, 100)..=Ipv4Addr::new(10, 0, third, 102)),
        gateway: Some(Ipv4Addr::new(10, 0, third, 254)),
        dns: None,
        lease_time: Duration::from_mins(5),
        extras: Extras::default(),
        services: Services::ALL,
        is_proxy,
        probe: false,
        discovery: true,
    };
    let host = Host {
        name: "node".parse().unwrap(),
        reserved: Some(RESERVED),
        network: None,
        default_route: true,
        extras: Extras::default(),
        wishes: Some(Wishes::default()),
    };
    Plan {
        scopes: vec![
            scope("lab", 1, Some(Attachment { interface: "eth1".into(), address: US })),
            scope("rack", 2, None),
        ],
        hosts: [(MacAddr::new(DECLARED), host)].into(),
        own_addresses: [US].into(),
        domain: "lab.example".parse().ok(),
        http_port: 8888,
        loaders: Loader::all().collect(),
    }
}
