//! Clients are played byte by byte, so that no test depends on the parser that it checks.

mod booting;
mod captures;
mod clock;
mod extras;
mod leasing;
mod loaders;
mod packets;
mod probing;
mod properties;
mod proxy;
mod reservations;
mod room;

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use jiff::Timestamp;

use super::*;
use crate::{
    firmware::{Arch, Efi, Loader},
    lifecycle::Netboot,
    mac::MacAddr,
};

const DISCOVER: u8 = 1;
const OFFER: u8 = 2;
const REQUEST: u8 = 3;
const DECLINE: u8 = 4;
const ACK: u8 = 5;
const NAK: u8 = 6;
const RELEASE: u8 = 7;
const INFORM: u8 = 8;

const LEASE_SECONDS: u64 = 3600;
const US: Ipv4Addr = ip(1);
const GATEWAY: Ipv4Addr = ip(254);
const RELAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 1);

const fn ip(last: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 1, last)
}

const fn mac(last: u8) -> MacAddr {
    MacAddr::new([0x52, 0x54, 0, 0, 0, last])
}

/// `lab` is on `eth1` with a range of .100 to .102, and `rack` is behind [`RELAY`].
fn plan() -> Plan {
    let lab = Scope {
        name: "lab".parse().unwrap(),
        subnet: "10.0.1.0/24".parse().unwrap(),
        attachment: Some(Attachment { interface: "eth1".into(), address: US }),
        range: Some(ip(100)..=ip(102)),
        gateway: Some(GATEWAY),
        dns: Some(vec![ip(53)]),
        lease_time: Duration::from_secs(LEASE_SECONDS),
        extras: Extras::default(),
        services: Services::ALL,
        is_proxy: false,
        probe: true,
        discovery: false,
    };
    let rack = Scope {
        name: "rack".parse().unwrap(),
        subnet: "10.0.2.0/24".parse().unwrap(),
        attachment: None,
        range: Some(Ipv4Addr::new(10, 0, 2, 100)..=Ipv4Addr::new(10, 0, 2, 102)),
        gateway: Some(RELAY),
        ..lab.clone()
    };
    Plan {
        scopes: vec![lab, rack],
        hosts: Default::default(),
        own_addresses: [US].into(),
        domain: Some("lab.example".parse().unwrap()),
        http_port: 8888,
        loaders: Loader::all().filter(|loader| !matches!(loader, Loader::Efi(_, Efi::IpxeShim))).collect(),
    }
}

fn host(reserved: Option<Ipv4Addr>) -> Host {
    Host {
        name: "node".parse().unwrap(),
        reserved,
        network: None,
        default_route: true,
        extras: Extras::default(),
        wishes: Some(Wishes::default()),
    }
}

type Stored = BTreeMap<Ipv4Addr, Lease>;

fn store(stored: &mut Stored, changes: Vec<Change>) {
    for change in changes {
        match change {
            Change::Put(lease) => drop(stored.insert(lease.address, lease)),
            Change::End { address, at: end } | Change::Prolong { address, until: end } => {
                stored.entry(address).and_modify(|lease| lease.expires = end);
            }
            Change::Remove(address) => drop(stored.remove(&address)),
        }
    }
}

struct Bench {
    server: Server,
    plan: Plan,
    arrival: Arrival<'static>,
    netboot: Netboot,
    now: Timestamp,
}

impl Bench {
    fn new() -> Self {
        let arrival = Arrival {
            interface: "eth1",
            address: US,
            services: Services::ALL,
            sender: "0.0.0.0:68".parse().unwrap(),
            on_proxy_port: false,
            can_probe: false,
            mtu: 1500,
            unicast: false,
        };
        let mut bench = Self {
            server: Server::new([]),
            plan: plan(),
            arrival,
            netboot: Netboot::Runtime,
            now: Timestamp::UNIX_EPOCH,
        };
        bench.edit(|_| {});
        bench
    }

    fn edit(&mut self, change: impl FnOnce(&mut Plan)) -> &mut Self {
        change(&mut self.plan);
        self.server.set_plan(self.plan.clone());
        self
    }

    fn restart(&mut self, stored: &Stored) {
        self.server = Server::new(stored.values().cloned());
        self.edit(|_| {});
    }

    /// Sets the server's clock forward, though no time passes.
    fn set_forward(&mut self, by: Duration) -> Vec<Change> {
        let from = self.now;
        self.now += by;
        self.server.clock_set_forward(from, self.now)
    }

    fn declare(&mut self, mac: MacAddr, reserved: Option<Ipv4Addr>) -> &mut Self {
        self.edit(|plan| drop(plan.hosts.insert(mac, host(reserved))))
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    fn send(&mut self, packet: Packet) -> Decision {
        self.server.decide(&Request::parse(&packet.0).unwrap(), self.arrival, self.netboot, self.now)
    }

    fn ask(&mut self, packet: Packet) -> Seen {
        let decision = self.send(packet);
        Seen(decision.reply.unwrap_or_else(|| panic!("no reply: {}", decision.reason)))
    }

    fn offer(&mut self, mac: MacAddr) -> Option<Ipv4Addr> {
        self.send(Packet::new(DISCOVER, mac)).reply.map(|reply| Seen(reply).address())
    }

    fn lease(&mut self, mac: MacAddr) -> Ipv4Addr {
        let address = self.offer(mac).unwrap();
        let ack = self.ask(Packet::select(mac, address));
        assert_eq!((ack.kind(), ack.address()), (ACK, address));
        address
    }
}

const SCRIPT: &str = "http://10.0.1.1:8888/_/boot/node.ipxe";
const HTTP_AND_BZIMAGE: [u8; 6] = [0x13, 1, 1, 0x18, 1, 1];
const HTTP_ONLY: [u8; 3] = [0x13, 1, 1];

fn declared() -> Bench {
    let mut bench = Bench::new();
    bench.declare(mac(1), Some(ip(11)));
    bench
}

fn as_firmware(packet: Packet, architecture: u16) -> Packet {
    let vendor = if matches!(architecture, 16 | 19) { "HTTPClient" } else { "PXEClient" };
    packet.option(60, format!("{vendor}:Arch:{architecture:05}").as_bytes()).option(93, &architecture.to_be_bytes())
}

fn firmware(architecture: u16) -> Packet {
    as_firmware(Packet::new(DISCOVER, mac(1)), architecture)
}

fn why_no_boot(bench: &mut Bench, packet: Packet) -> NoBoot {
    let decision = bench.send(packet);
    let offer = Seen(decision.reply.unwrap());
    assert_eq!((offer.file(), offer.option(67), offer.next_server()), ("", None, Ipv4Addr::UNSPECIFIED));
    decision.reason.grant().unwrap().boot.clone().unwrap_err()
}

/// Has no end marker, which a server must do without anyway, so options can be appended.
#[derive(Debug, Clone)]
struct Packet(Vec<u8>);

impl Packet {
    fn new(kind: u8, mac: MacAddr) -> Self {
        let blank = Self(vec![0; 240]).at(0, &[1, 1, 6, 0, 0xca, 0xfe, 0, 0]);
        blank.at(28, &mac.octets()).at(236, &[99, 130, 83, 99]).option(53, &[kind])
    }

    fn init_reboot(mac: MacAddr, address: Ipv4Addr) -> Self {
        Self::new(REQUEST, mac).option(50, &address.octets())
    }

    fn select(mac: MacAddr, address: Ipv4Addr) -> Self {
        Self::init_reboot(mac, address).option(54, &US.octets())
    }

    fn renew(mac: MacAddr, address: Ipv4Addr) -> Self {
        Self::new(REQUEST, mac).ciaddr(address)
    }

    fn at(mut self, offset: usize, bytes: &[u8]) -> Self {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    fn ciaddr(self, address: Ipv4Addr) -> Self {
        self.at(12, &address.octets())
    }

    fn giaddr(self, address: Ipv4Addr) -> Self {
        self.at(24, &address.octets())
    }

    fn option(mut self, code: u8, data: &[u8]) -> Self {
        self.0.extend([code, data.len().try_into().unwrap()]);
        self.0.extend(data);
        self
    }
}

struct Seen(Reply);

impl Seen {
    fn options(&self) -> Vec<(u8, &[u8])> {
        let mut rest = &self.0.bytes[240..];
        let mut options = Vec::new();
        while rest[0] != 255 {
            let (data, tail) = rest[2..].split_at(rest[1].into());
            options.push((rest[0], data));
            rest = tail;
        }
        options
    }

    fn option(&self, wanted: u8) -> Option<&[u8]> {
        self.options().into_iter().find(|(code, _)| *code == wanted).map(|(_, data)| data)
    }

    fn seconds(&self, code: u8) -> u32 {
        u32::from_be_bytes(self.option(code).unwrap().try_into().unwrap())
    }

    fn kind(&self) -> u8 {
        self.option(53).unwrap()[0]
    }

    fn address_at(&self, offset: usize) -> Ipv4Addr {
        Ipv4Addr::from(*self.0.bytes[offset..].first_chunk::<4>().unwrap())
    }

    fn address(&self) -> Ipv4Addr {
        self.address_at(16)
    }

    fn next_server(&self) -> Ipv4Addr {
        self.address_at(20)
    }

    fn file(&self) -> &str {
        str::from_utf8(&self.0.bytes[108..236]).unwrap().trim_end_matches('\0')
    }

    fn to(&self) -> String {
        self.0.to.to_string()
    }
}
