//! Checks of what is read from packet sockets.

use etherparse::PacketBuilder;

use super::{Datagram, arp};
use crate::fuzz::{Parser, seeds};

pub const DATAGRAM: Parser = Parser {
    name: "datagram",
    check: |input| {
        let Some(Datagram { from, to, payload }) = Datagram::parse(input) else { return false };
        assert_eq!(input[12..20], [from.ip().octets(), to.ip().octets()].concat());
        assert!(payload.len() + 28 <= input.len());
        true
    },
    seeds: || {
        let mut packet = Vec::new();
        PacketBuilder::ipv4([10, 0, 0, 1], [255; 4], 64).udp(67, 68).write(&mut packet, b"payload").unwrap();
        vec![packet]
    },
};

pub const ARP: Parser = Parser {
    name: "arp",
    check: |input| {
        let Some((address, mac)) = arp::sender(input) else { return false };
        assert_eq!(input[22..32], [&mac.octets()[..], &address.octets()].concat());
        true
    },
    seeds: || {
        seeds(&[b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02\x08\x06\0\x01\x08\0\x06\x04\0\x02\
                  \x02\0\0\0\0\x02\x0a\0\0\x02\x02\0\0\0\0\x01\x0a\0\0\x01"])
    },
};
