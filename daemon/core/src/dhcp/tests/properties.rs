use std::collections::HashMap;

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const CLIENTS: u8 = 5;

#[derive(Debug, Clone)]
enum Step {
    Discover,
    Select(u8),
    InitReboot(u8),
    Renew,
    Release,
    Decline,
    Wait(u64),
    Reserve(Option<u8>),
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    let address = || 99..=103_u8;
    prop_oneof![
        2 => Just(Step::Discover),
        4 => address().prop_map(Step::Select),
        1 => address().prop_map(Step::InitReboot),
        2 => Just(Step::Renew),
        1 => Just(Step::Release),
        1 => Just(Step::Decline),
        1 => select(vec![1, 30, 600, 3000]).prop_map(Step::Wait),
        1 => proptest::option::of(address()).prop_map(Step::Reserve),
        1 => Just(Step::Restart),
    ]
}

/// The server, its store, and what each client believes from the packets that reached it.
struct World {
    bench: Bench,
    stored: Stored,
    beliefs: HashMap<MacAddr, (Ipv4Addr, Timestamp)>,
}

impl World {
    fn take(&mut self, client: MacAddr, step: Step, reply_is_lost: bool) {
        // A client keeps using its address only while it renews.
        let held = match step {
            Step::Renew | Step::Wait(_) | Step::Reserve(_) | Step::Restart => self.beliefs.get(&client).copied(),
            _ => self.beliefs.remove(&client),
        };
        let packet = match (step, held.map(|(address, _)| address)) {
            (Step::Discover, _) => Packet::new(DISCOVER, client),
            (Step::Select(last), _) => Packet::select(client, ip(last)),
            (Step::InitReboot(last), _) => Packet::init_reboot(client, ip(last)),
            (Step::Renew, Some(held)) => Packet::renew(client, held),
            (Step::Release, Some(held)) => Packet::new(RELEASE, client).ciaddr(held),
            (Step::Decline, Some(held)) => Packet::new(DECLINE, client).option(50, &held.octets()),
            (Step::Renew | Step::Release | Step::Decline, None) => return,
            (Step::Wait(seconds), _) => return self.wait(seconds),
            (Step::Reserve(last), _) => return self.reserve(client, last.map(ip)),
            (Step::Restart, _) => return self.bench.restart(&self.stored),
        };
        let decision = self.bench.send(packet);
        store(&mut self.stored, decision.changes);
        if let Some(reply) = decision.reply.filter(|_| !reply_is_lost) {
            self.hear(client, &Seen(reply));
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.bench.wait(seconds);
        self.beliefs.retain(|_, (_, until)| *until > self.bench.now);
    }

    fn reserve(&mut self, client: MacAddr, address: Option<Ipv4Addr>) {
        self.bench.edit(|plan| plan.hosts.retain(|_, host| host.reserved != address)).declare(client, address);
    }

    fn hear(&mut self, client: MacAddr, reply: &Seen) {
        let address = reply.address();
        let mut other_hosts = self.bench.plan.hosts.iter().filter(|(mac, _)| **mac != client);
        assert!(other_hosts.all(|(_, host)| host.reserved != Some(address)), "{client} got another's {address}");
        if reply.kind() != OFFER {
            self.beliefs.remove(&client);
        }
        if reply.kind() == ACK {
            assert!(self.beliefs.values().all(|(held, _)| *held != address), "{address} has two holders");
            self.beliefs.insert(client, (address, self.bench.now + Duration::from_secs(reply.seconds(51).into())));
        }
    }
}

fn answer_any(bytes: &[u8]) {
    let Ok(request) = Request::parse(bytes) else { return };
    let mut bench = Bench::new();
    bench.declare(mac(1), Some(ip(11)));
    let decision = bench.server.decide(&request, bench.arrival, bench.netboot, bench.now);
    assert!(!decision.reason.to_string().contains(char::is_control));
    if let Some(reply) = decision.reply {
        assert!((300..=1472).contains(&reply.bytes.len()));
        assert!([OFFER, ACK, NAK].contains(&Seen(reply).kind()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(2131),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_address_ever_has_two_holders(steps in vec((0..CLIENTS, step(), prop::bool::weighted(0.2)), 1..150)) {
        let mut world = World { bench: Bench::new(), stored: Stored::new(), beliefs: HashMap::new() };
        for (client, step, reply_is_lost) in steps {
            world.take(mac(client), step, reply_is_lost);
        }
    }

    #[test]
    fn no_bytes_cause_a_panic(bytes in vec(any::<u8>(), 0..600)) {
        answer_any(&bytes);
    }

    /// Random bytes seldom get past the header, so this starts from a good packet.
    #[test]
    fn no_damage_to_a_request_causes_a_panic(
        kind in 0..10_u8,
        options in vec((
            select(vec![12, 50, 52, 53, 54, 57, 60, 61, 77, 82, 93, 97, 118, 175]),
            prop_oneof![vec(0..12_u8, 0..8), vec(any::<u8>(), 0..256)],
        ), 0..8),
        damage in vec((0..240_usize, any::<u8>()), 0..6),
        cut in 0..4_usize,
    ) {
        let packet = Packet::new(kind, mac(1)).option(60, b"PXEClient");
        let packet = options.iter().fold(packet, |packet, (code, data)| packet.option(*code, data));
        let packet = damage.iter().fold(packet, |packet, (offset, byte)| packet.at(*offset, &[*byte]));
        answer_any(&packet.0[..packet.0.len() - cut]);
    }
}
