use super::*;

fn probing() -> Bench {
    let mut bench = Bench::new();
    bench.arrival.can_probe = true;
    bench
}

fn discover(bench: &mut Bench, card: u8) -> Reason {
    bench.send(Packet::new(DISCOVER, mac(card))).reason
}

fn answer(bench: &mut Bench, card: u8, address: Ipv4Addr, user: Option<MacAddr>) -> bool {
    bench.server.probed(&ClientId::Mac(mac(card)), address, user, bench.now)
}

#[test]
fn an_offer_waits_for_its_probe_while_other_clients_go_on() {
    let mut bench = probing();
    assert_eq!(bench.offer(mac(1)), None);
    assert_eq!(discover(&mut bench, 1), Reason::Probing(ip(100)), "asking again is no way round");
    assert_eq!(discover(&mut bench, 2), Reason::Probing(ip(101)));
    assert!(answer(&mut bench, 2, ip(101), None));
    assert_eq!(bench.lease(mac(2)), ip(101));
}

#[test]
fn an_address_in_use_rests_and_the_next_is_probed() {
    let mut bench = probing();
    discover(&mut bench, 1);
    assert!(answer(&mut bench, 1, ip(100), Some(mac(9))));
    assert_eq!(discover(&mut bench, 1), Reason::Probing(ip(101)));
    assert_eq!(bench.ask(Packet::select(mac(2), ip(100))).kind(), NAK);
}

#[test]
fn a_late_probe_takes_nothing_from_a_lease() {
    let mut bench = probing();
    discover(&mut bench, 1);
    assert_eq!(bench.ask(Packet::select(mac(1), ip(100))).kind(), ACK);
    assert!(!answer(&mut bench, 1, ip(100), Some(mac(9))));
    assert_eq!(bench.ask(Packet::renew(mac(1), ip(100))).kind(), ACK);
}

#[test]
fn own_leases_reservations_and_relayed_requests_are_not_probed() {
    let mut bench = Bench::new();
    let own = bench.lease(mac(1));
    bench.declare(mac(2), Some(ip(11))).arrival.can_probe = true;
    assert_eq!([bench.offer(mac(1)), bench.offer(mac(2))], [Some(own), Some(ip(11))]);
    assert_eq!(bench.ask(Packet::new(DISCOVER, mac(3)).giaddr(RELAY)).kind(), OFFER);
    assert!(bench.edit(|plan| plan.scopes[0].probe = false).offer(mac(4)).is_some());
}
