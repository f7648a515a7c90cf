//! Checks of what askers, resolvers and resolv.conf say.

use std::{
    net::Ipv4Addr,
    sync::LazyLock,
    time::{Duration, Instant},
};

use hickory_proto::op::Message;

use super::{
    Ends, authority,
    cache::Cache,
    directory::Directory,
    forwarder::Question,
    resolvers,
    wire::{Request, Transport, Unfit},
};
use crate::{
    address_book::AddressBook,
    config::{self, Config},
    fuzz::{Parser, seeds},
    net::Layout,
};

const QUESTION: &[u8] = b"\x01a\0\0\x01\0\x01";

pub const REQUEST: Parser = Parser {
    name: "dns-request",
    check: |input| {
        let (reply, is_accepted) = match Request::read(input, Transport::Udp) {
            Ok(request) => (request.encode(request.blank_reply()), true),
            Err(Unfit::Malformed { reply, .. } | Unfit::Unsupported { reply }) => (reply, false),
        };
        if let Some(reply) = reply {
            assert!(reply.len() <= 512 && reply[..2] == input[..2]);
            // Two servers must not keep each other busy.
            assert!(matches!(Request::read(&reply, Transport::Udp), Err(Unfit::Malformed { reply: None, .. })));
        }
        is_accepted
    },
    seeds: || {
        let edns = b"\0\0\x29\x04\xd0\0\0\0\0\0\x0b\0\x08\0\x07\0\x01\x18\0\x0a\0\x01";
        vec![
            [b"\0\x07\x01\0\0\x01\0\0\0\0\0\0", QUESTION].concat(),
            [b"\0\x07\x01\0\0\x01\0\0\0\0\0\x01", QUESTION, edns].concat(),
        ]
    },
};

static LAB: LazyLock<Config> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let lab = "[server]\ndomain = 'lab'\n[network.rack]\nsubnet = '10.0.0.0/22'\n\
               [machine.node]\nmac = '52:54:00:00:00:01'\nip = '10.0.1.11'\n\
               [network.own]\ninterface = 'eth1'\n\
               [dns.records]\n'*.apps' = '10.0.1.5'\nwww = { cname = 'node' }\n\
               '_a._tcp' = { srv = { target = 'node', port = 1 } }\n";
    std::fs::write(folder.path().join("muster.toml"), lab).unwrap();
    config::load(&folder.path().join("muster.toml")).unwrap()
});

pub const OWN_NAME: Parser = Parser {
    name: "dns-own-name",
    check: |input| {
        let Ok(request) = Request::read(input, Transport::Udp) else { return false };
        let ends = Ends { asker: Ipv4Addr::new(10, 0, 1, 2), server: Ipv4Addr::new(10, 0, 1, 1) };
        let (book, layout) = (&AddressBook::new(&LAB, &[]), &Layout::new(&LAB, &[]));
        let mut reply = request.blank_reply();
        authority::answer(&Directory { config: &LAB, book, layout, ends }, &request.query, &mut reply);
        assert!(reply.answers.first().is_none_or(|first| first.name == request.query.name));
        let is_known = !reply.answers.is_empty();
        request.encode(reply).iter().for_each(|reply| assert!(Message::from_vec(reply).is_ok()));
        is_known
    },
    seeds: || {
        let questions: [&[u8]; 4] = [
            b"\x03www\x03lab\0\0\x01",
            b"\x01a\x04apps\x03lab\0\0\x01",
            b"\x02_a\x04_tcp\x03lab\0\0\x21",
            b"\x0211\x011\x010\x0210\x07in-addr\x04arpa\0\0\x0c",
        ];
        questions.map(|question| [b"\0\x07\x01\0\0\x01\0\0\0\0\0\0", question, b"\0\x01"].concat()).into()
    },
};

pub const ANSWER: Parser = Parser {
    name: "dns-answer",
    check: |input| {
        let Ok(answer) = Message::from_vec(input) else { return false };
        let Some(query) = answer.queries.first().cloned() else { return false };
        let question = Question { query, dnssec_ok: false, checking_disabled: false };
        let (mut cache, now) = (Cache::default(), Instant::now());
        cache.put(&question, &answer, now);
        assert!(cache.get(&question, now + Duration::from_hours(1)).is_none());
        let Some(kept) = cache.get(&question, now + Duration::from_secs(1)) else { return false };
        assert!(kept.answers.iter().zip(&answer.answers).all(|(aged, fresh)| aged.ttl < fresh.ttl));
        true
    },
    seeds: || {
        let address = b"\xc0\x0c\0\x01\0\x01\0\0\0\x1e\0\x04\xc0\0\x02\x01";
        let soa = b"\0\0\x06\0\x01\0\0\x03\x84\0\x16\0\0";
        vec![
            [b"\0\x07\x81\x80\0\x01\0\x01\0\0\0\0", QUESTION, address].concat(),
            [b"\0\x07\x81\x83\0\x01\0\0\0\x01\0\0", QUESTION, soa, &[0, 0, 0, 60].repeat(5)].concat(),
        ]
    },
};

pub const RESOLV_CONF: Parser = Parser {
    name: "resolv-conf",
    check: |input| {
        let found = resolvers::named_in(input);
        let with_one_more = resolvers::named_in(&[input, b"\nnameserver 192.0.2.9\n"].concat());
        assert_eq!(with_one_more.len(), found.len() + 1, "an odd line cost a resolver");
        !found.is_empty()
    },
    seeds: || seeds(&["# ours\nsearch lab\noptions ndots:2\nnameserver 192.0.2.1\nnameserver fe80::1%7\n"]),
};
