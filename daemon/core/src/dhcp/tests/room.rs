//! More clients than addresses, on a bad network, with a server that crashes and whose clock is set.
//!
//! Nothing is probed, as behind a relay, so only the server's own books keep two clients apart.

use super::*;
use crate::simulation::{Dice, Wire};

/// In seconds, as are all times here. A step takes one.
const LEASE: u32 = 120;
const LONGEST_DELAY: u32 = 5;
const RETRY: u32 = 8;

#[test]
fn no_address_has_two_holders_among_two_thousand_clients() {
    let room = Room::new(0, 2000, 500).run(3 * LEASE);
    assert!(room.changes_of_hands > 500 && room.crashes > 10, "{} and {}", room.changes_of_hands, room.crashes);
}

#[test]
fn no_address_has_two_holders_though_the_server_crashes_at_every_packet() {
    let changes_of_hands: u32 = (0..40).map(|seed| Room::new(seed, 8, 1).run(8 * LEASE).changes_of_hands).sum();
    assert!(changes_of_hands > 200, "{changes_of_hands}");
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Discovering,
    Selecting(Ipv4Addr),
    Rebooting(Ipv4Addr),
    Renewing(Ipv4Addr),
    Bound(Ipv4Addr),
}

/// As in RFC 2131, section 4.4.
struct Client {
    phase: Phase,
    transaction: u32,
    /// Of the transaction. A lease counts from here.
    began: u32,
    acts_at: u32,
    lease: Option<(Ipv4Addr, u32)>,
}

impl Client {
    fn begin(&mut self, phase: Phase, at: u32) {
        *self = Self { phase, transaction: self.transaction + 1, began: at, acts_at: at, lease: self.lease };
    }

    fn holds(&self, address: Ipv4Addr, now: u32) -> bool {
        self.lease.is_some_and(|(held, until)| held == address && now < until)
    }
}

struct Room {
    seed: u64,
    dice: Dice,
    bench: Bench,
    stored: Stored,
    /// The true time, which the server's clock does not show.
    now: u32,
    clients: Vec<Client>,
    last_holders: BTreeMap<Ipv4Addr, usize>,
    /// With the client's number and transaction.
    requests: Wire<(usize, u32, Packet)>,
    replies: Wire<(usize, u32, Reply)>,
    packets_per_crash: u32,
    crashes: u32,
    changes_of_hands: u32,
}

impl Room {
    fn new(seed: u64, clients: u32, packets_per_crash: u32) -> Self {
        let (mut dice, mut bench) = (Dice::new(seed), Bench::new());
        let first = Ipv4Addr::new(10, 0, 2, 1);
        bench.edit(|plan| {
            plan.scopes.truncate(1);
            plan.scopes[0].subnet = "10.0.0.0/16".parse().unwrap();
            plan.scopes[0].range = Some(first..=Ipv4Addr::from_bits(first.to_bits() + clients * 3 / 4 - 1));
            plan.scopes[0].lease_time = Duration::from_secs(LEASE.into());
        });
        let client =
            |_| Client { phase: Phase::Discovering, transaction: 0, began: 0, acts_at: dice.below(RETRY), lease: None };
        Self {
            clients: (0..clients).map(client).collect(),
            seed,
            dice,
            bench,
            stored: Stored::new(),
            now: 0,
            last_holders: BTreeMap::new(),
            requests: Wire::new(LONGEST_DELAY),
            replies: Wire::new(LONGEST_DELAY),
            packets_per_crash,
            crashes: 0,
            changes_of_hands: 0,
        }
    }

    fn run(mut self, seconds: u32) -> Self {
        for _ in 0..seconds {
            self.tick();
            (0..self.clients.len()).for_each(|number| self.act(number));
            for (number, transaction, packet) in self.requests.step() {
                if let Some(reply) = self.serve(packet) {
                    self.replies.send((number, transaction, reply), &mut self.dice);
                }
            }
            for (number, transaction, reply) in self.replies.step() {
                if self.clients[number].transaction == transaction {
                    self.hear(number, &Seen(reply));
                }
            }
        }
        self
    }

    fn tick(&mut self) {
        self.now += 1;
        self.bench.wait(1);
        match self.dice.below(100) {
            0 | 1 => {
                let by = Duration::from_secs(self.dice.below(20 * LEASE).into());
                store(&mut self.stored, self.bench.set_forward(by));
            }
            2 => self.bench.now -= Duration::from_secs(self.dice.below(LEASE).into()),
            _ => {}
        }
    }

    /// A crash comes before the changes are stored, before the reply has left, or after both.
    fn serve(&mut self, packet: Packet) -> Option<Reply> {
        let Decision { changes, reply, .. } = self.bench.send(packet);
        let crash = self.dice.one_in(self.packets_per_crash).then(|| self.dice.below(8));
        if crash != Some(0) {
            store(&mut self.stored, changes);
        }
        if crash.is_some() {
            self.crashes += 1;
            self.bench.restart(&self.stored);
        }
        reply.filter(|_| !matches!(crash, Some(0 | 1)))
    }

    fn act(&mut self, number: usize) {
        let (now, client) = (self.now, &mut self.clients[number]);
        if now < client.acts_at {
            return;
        }
        let [.., high, low] = number.to_be_bytes();
        let mac = MacAddr::new([0x52, 0x54, 0, 0, high, low]);
        let mut send = |client: &Client, packet, dice: &mut Dice| {
            self.requests.send((number, client.transaction, packet), dice);
        };
        match client.phase {
            Phase::Bound(address) => match self.dice.below(5) {
                0 | 1 => client.begin(Phase::Renewing(address), now),
                2 => client.begin(Phase::Rebooting(address), now),
                leaving => {
                    if leaving == 3 {
                        send(client, Packet::new(RELEASE, mac).ciaddr(address), &mut self.dice);
                    }
                    client.lease = None;
                    // DHCP cannot tell a late release from one of the next lease.
                    return client.begin(Phase::Discovering, now + LONGEST_DELAY + 1 + self.dice.below(2 * LEASE));
                }
            },
            Phase::Renewing(address) | Phase::Rebooting(address) if !client.holds(address, now) => {
                client.begin(Phase::Discovering, now);
            }
            Phase::Selecting(_) if now > client.began + 4 * RETRY => client.begin(Phase::Discovering, now),
            _ => {}
        }
        let packet = match client.phase {
            Phase::Discovering => Packet::new(DISCOVER, mac),
            Phase::Selecting(address) => Packet::select(mac, address),
            Phase::Rebooting(address) => Packet::init_reboot(mac, address),
            Phase::Renewing(address) | Phase::Bound(address) => Packet::renew(mac, address),
        };
        send(client, packet, &mut self.dice);
        client.acts_at = now + RETRY;
    }

    fn hear(&mut self, number: usize, reply: &Seen) {
        let (now, address, client) = (self.now, reply.address(), &mut self.clients[number]);
        match (client.phase, reply.kind()) {
            (Phase::Discovering, OFFER) => client.begin(Phase::Selecting(address), now),
            (Phase::Discovering | Phase::Bound(_), _) => {}
            (_, NAK) => {
                client.lease = None;
                client.begin(Phase::Discovering, now);
            }
            _ => {
                client.lease = Some((address, client.began + reply.seconds(51)));
                (client.phase, client.acts_at) = (Phase::Bound(address), client.began + reply.seconds(58));
                if let Some(last) = self.last_holders.insert(address, number).filter(|last| *last != number) {
                    self.changes_of_hands += 1;
                    let seed = self.seed;
                    assert!(
                        !self.clients[last].holds(address, now),
                        "seed {seed}, second {now}: {address} has two holders"
                    );
                }
            }
        }
    }
}
