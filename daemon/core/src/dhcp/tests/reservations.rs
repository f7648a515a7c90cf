use super::*;

#[test]
fn a_reservation_inside_the_range_goes_to_nobody_else() {
    let mut bench = Bench::new();
    bench.declare(mac(9), Some(ip(100)));
    assert_eq!([1, 2, 3].map(|n| bench.offer(mac(n))), [Some(ip(101)), Some(ip(102)), None]);
    assert_eq!(bench.ask(Packet::select(mac(3), ip(100))).kind(), NAK);
    assert_eq!(bench.lease(mac(9)), ip(100));
}

#[test]
fn a_declared_card_gets_its_name_and_the_router_only_if_it_has_the_default_route() {
    let mut bench = Bench::new();
    bench.edit(|plan| drop(plan.hosts.insert(mac(1), Host { default_route: false, ..host(None) })));
    let offer = bench.ask(Packet::new(DISCOVER, mac(1)));
    assert_eq!((offer.option(12), offer.option(3)), (Some(&b"node"[..]), None));
}

#[test]
fn a_new_or_changed_reservation_moves_the_client_by_nak() {
    let mut bench = Bench::new();
    let mut old = bench.lease(mac(1));
    for reserved in [ip(11), ip(12)] {
        bench.declare(mac(1), Some(reserved));
        assert_eq!(
            bench.send(Packet::renew(mac(1), old)).reason,
            Reason::Refused(old, Refusal::HasReservation(reserved))
        );
        assert_eq!(bench.send(Packet::new(DISCOVER, mac(1))).changes, [Change::Remove(old)]);
        old = bench.lease(mac(1));
        assert_eq!(old, reserved);
    }
}

#[test]
fn a_newly_reserved_address_changes_hands_only_after_its_holder_has_left() {
    let mut bench = Bench::new();
    let contested = bench.lease(mac(1));
    bench.declare(mac(2), Some(contested));

    assert_eq!(bench.ask(Packet::init_reboot(mac(2), contested)).kind(), NAK);
    let stand_in = bench.lease(mac(2));
    assert_ne!(stand_in, contested);

    // The NAK may be lost, so it frees nothing by itself.
    assert_eq!(bench.ask(Packet::renew(mac(1), contested)).kind(), NAK);
    assert_eq!(bench.ask(Packet::renew(mac(2), stand_in)).seconds(51), 600);

    assert_ne!(bench.lease(mac(1)), contested);
    assert_eq!(bench.ask(Packet::renew(mac(2), stand_in)).kind(), NAK);
    assert_eq!(bench.lease(mac(2)), contested);
}

#[test]
fn without_a_range_only_reservations_are_answered() {
    let mut bench = Bench::new();
    bench.declare(mac(1), Some(ip(11))).edit(|plan| plan.scopes[0].range = None);
    assert_eq!(bench.lease(mac(1)), ip(11));
    assert_eq!(bench.offer(mac(2)), None);
    assert_eq!(bench.send(Packet::init_reboot(mac(2), Ipv4Addr::new(192, 168, 0, 9))).reply, None);
}

#[test]
fn a_blocked_reservation_names_its_holder() {
    let mut bench = Bench::new();
    bench.declare(mac(1), Some(ip(11))).lease(mac(1));
    bench.edit(|plan| plan.hosts.clear()).declare(mac(2), Some(ip(11))).edit(|plan| plan.scopes[0].range = None);
    assert_eq!(
        bench.send(Packet::new(DISCOVER, mac(2))).reason.to_string(),
        "cannot have its reserved 10.0.1.11 yet: 52:54:00:00:00:01 holds it until 1970-01-01T01:00:00Z"
    );
}

#[test]
fn not_even_a_reservation_gives_away_our_address_or_the_gateways() {
    for taken in [US, GATEWAY, ip(0), ip(255)] {
        assert_eq!(Bench::new().declare(mac(1), Some(taken)).lease(mac(1)), ip(100));
    }
}

#[test]
fn on_a_shared_wire_a_reservation_picks_its_network() {
    let mut bench = Bench::new();
    let reserved = Ipv4Addr::new(10, 0, 2, 11);
    let address = Ipv4Addr::new(10, 0, 2, 2);
    bench.declare(mac(1), Some(reserved));
    bench.edit(|plan| plan.scopes[1].attachment = Some(Attachment { interface: "eth1".into(), address }));
    let offer = bench.ask(Packet::new(DISCOVER, mac(1)));
    assert_eq!((offer.address(), offer.0.from), (reserved, address));
    assert_eq!(bench.offer(mac(2)), Some(ip(100)));
}

#[test]
fn in_a_full_range_a_declared_card_takes_a_strangers_offer_but_no_lease_and_no_other_machines_offer() {
    let mut bench = Bench::new();
    bench.declare(mac(1), None).declare(mac(2), None).declare(mac(3), None);
    bench.lease(mac(7));
    let (declared, strangers) = (bench.offer(mac(1)), bench.offer(mac(8)));
    assert!(declared.is_some() && strangers.is_some());
    assert_eq!([bench.offer(mac(9)), bench.offer(mac(2)), bench.offer(mac(3))], [None, strangers, None]);
    assert_eq!(bench.ask(Packet::select(mac(8), strangers.unwrap())).kind(), NAK);
    assert_eq!(bench.ask(Packet::select(mac(2), strangers.unwrap())).kind(), ACK);
}
