//! Checks of what is read before the TFTP library sees a packet.

use super::{junk, request::Request};
use crate::fuzz::{Parser, assert_one_line, lossy, seeds};

pub const REQUEST: Parser = Parser {
    name: "tftp-request",
    check: |input| {
        let request = Request::parse(input);
        if let Ok(Request::Mended(packet)) = &request {
            // It is sent on to the same port, where mending it again would never end.
            assert!(matches!(Request::parse(packet), Ok(Request::Understood { .. })));
            assert!(packet.len() <= 1024);
        }
        request.is_ok()
    },
    seeds: || seeds(&[&b"\0\x01a/b.efi\xff\0Octet\0tsize\x000\0"[..], b"\0\x02name\0netascii\0"]),
};

pub const JUNK_NAME: Parser = Parser {
    name: "tftp-junk-name",
    check: |input| {
        let path = lossy(input);
        let shown = junk::escaped(&path);
        assert!(shown.chars().count() <= 101 && shown.trim_end_matches('…').is_ascii());
        assert_one_line(shown);
        let is_label = junk::is_dell_label(&path);
        assert!(!is_label || junk::is_junk(&path));
        is_label
    },
    seeds: || seeds(&["êOnboard", "node/\u{7}USB"]),
};
