use super::*;

const ON_RACK: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 100);

fn discover() -> Packet {
    Packet::new(DISCOVER, mac(1))
}

#[test]
fn malformed_packets_are_told_apart() {
    for (packet, why) in [
        (Packet(vec![1; 239]), Malformed::TooShort),
        (discover().at(0, &[2]), Malformed::NotARequest),
        (discover().at(2, &[255]), Malformed::HardwareLength),
        (discover().at(236, &[0]), Malformed::NoMessageType),
        (discover().at(28, &[0xff; 6]), Malformed::NoIdentity),
        (discover().at(2, &[0]), Malformed::NoIdentity),
        (discover().giaddr(Ipv4Addr::BROADCAST), Malformed::Relay),
    ] {
        assert_eq!(Request::parse(&packet.0).unwrap_err(), why);
    }
}

#[test]
fn options_after_an_odd_one_are_still_read() {
    let packet = discover().option(12, b"caf\xe9\n\0").option(81, b"\0\0\0a.b").option(50, &ip(102).octets());
    assert_eq!(Request::parse(&packet.0).unwrap().hostname().unwrap(), "caf\u{fffd}\\n");
    assert_eq!(Bench::new().ask(packet).address(), ip(102));
}

#[test]
fn overloaded_options_are_read_from_file_and_then_sname() {
    let packet = discover().option(12, b"a").at(108, &[12, 1, b'b', 255]).at(44, &[12, 1, b'c', 255]);
    assert_eq!(Request::parse(&packet.0).unwrap().hostname().unwrap(), "a");
    assert_eq!(Request::parse(&packet.option(52, &[3]).0).unwrap().hostname().unwrap(), "abc");
}

#[test]
fn a_shared_uuid_is_echoed_and_joins_no_machines() {
    let uuid = [0, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8, 0, 9];
    let mut bench = Bench::new();
    let [first, second] = [1, 2].map(|n| bench.ask(Packet::new(DISCOVER, mac(n)).option(97, &uuid)));
    assert_ne!(first.address(), second.address());
    assert_eq!(first.option(97), Some(&uuid[..]));
    let shown = Request::parse(&discover().option(97, &uuid).0).unwrap().uuid().unwrap().to_string();
    assert_eq!(shown, "03000200-0400-0500-0006-000700080009");
}

#[test]
fn a_client_without_an_address_is_answered_by_broadcast_despite_a_stale_ciaddr() {
    let mut bench = Bench::new();
    let stale = Ipv4Addr::new(192, 168, 0, 9);
    for packet in [discover().at(10, &[0x80]), discover().ciaddr(stale), Packet::select(mac(1), ip(100)).ciaddr(stale)]
    {
        let flags = packet.0[10];
        let reply = bench.ask(packet);
        assert_eq!((reply.address(), reply.to().as_str(), reply.0.bytes[10]), (ip(100), "255.255.255.255:68", flags));
    }
}

#[test]
fn one_card_has_one_address_whatever_identifier_it_sends() {
    let mut bench = Bench::new();
    let address = bench.lease(mac(1));
    for identifier in [&b"\x01\x52\x54\0\0\0\x01"[..], b"\xffduid a", b"\xffduid b"] {
        let offer = bench.ask(discover().option(61, identifier));
        assert_eq!((offer.address(), offer.option(61)), (address, Some(identifier)));
    }
}

#[test]
fn infiniband_clients_are_known_by_their_identifier() {
    let port = |middle: u8, last: u8| {
        let identifier = [0xff, 0, 0, 0, 0, 0, 2, 0, 0, 2, 0xc9, 0, 0x52, 0x54, 0, middle, 0, 0, 0, last];
        discover().at(1, &[32, 0]).at(28, &[0; 6]).option(61, &identifier)
    };
    let mut bench = Bench::new();
    let flexboot = bench.lease(mac(1));
    let offers = [port(3, 1), port(4, 1), port(4, 2), port(4, 1)].map(|packet| bench.ask(packet));
    assert_eq!(offers.each_ref().map(Seen::address), [flexboot, ip(101), ip(102), ip(101)]);
    assert_eq!((offers[1].to().as_str(), &offers[1].0.bytes[1..3]), ("255.255.255.255:68", &[32, 0][..]));

    let client = Request::parse(&port(4, 1).0).unwrap().client;
    assert_eq!(client.to_string().parse(), Ok(client));
}

#[test]
fn replies_are_padded_to_300_bytes_and_fit_what_the_client_and_the_link_take() {
    let mut bench = Bench::new();
    assert_eq!(bench.ask(Packet::select(mac(1), ip(7))).0.bytes.len(), 300);

    bench.edit(|plan| plan.scopes[0].dns = Some(vec![ip(53); 63]));
    for (stated, mtu, limit) in [(None, 1500, 548), (Some(300), 1500, 548), (Some(65_280_u16), 700, 672)] {
        bench.arrival.mtu = mtu;
        let packet = discover().option(61, &[7; 200]);
        let offer = bench.ask(stated.iter().fold(packet, |packet, size| packet.option(57, &size.to_be_bytes())));
        assert!(offer.0.bytes.len() <= limit && offer.option(1).is_some() && offer.option(6).is_none());
    }
    bench.arrival.mtu = 1500;
    assert!(bench.ask(discover().option(61, &[7; 200]).option(57, &1260_u16.to_be_bytes())).option(6).is_some());
}

#[test]
fn a_relay_gets_its_option_back_untouched_and_last() {
    let unsorted = [2, 2, b'r', b'1', 1, 1, 7, 1, 1, 8];
    let offer = Bench::new().ask(discover().giaddr(RELAY).option(82, &unsorted).option(61, b"id"));
    assert_eq!((offer.address(), offer.address_at(24), offer.to().as_str()), (ON_RACK, RELAY, "10.0.2.1:67"));
    assert_eq!(offer.options().last(), Some(&(82, &unsorted[..])));
    assert_eq!(offer.options().iter().filter(|(code, _)| *code == 82).count(), 1);
}

#[test]
fn the_subnet_is_chosen_by_link_selection_then_subnet_selection_then_the_relay() {
    let elsewhere = Ipv4Addr::new(172, 16, 0, 1);
    let mut bench = Bench::new();
    assert_eq!(bench.send(discover().giaddr(elsewhere)).reason, Reason::UnknownRelay(elsewhere));
    let selecting_lab = discover().giaddr(RELAY).option(118, &ip(0).octets());
    assert_eq!(bench.ask(selecting_lab.clone()).address(), ip(100));
    let offer = bench.ask(selecting_lab.giaddr(elsewhere).option(82, &[5, 4, 10, 0, 2, 0]));
    assert_eq!((offer.address(), offer.to().as_str()), (ON_RACK, "172.16.0.1:67"));
}

#[test]
fn a_relay_can_override_the_server_identifier() {
    let request = Packet::init_reboot(mac(1), ON_RACK).option(54, &RELAY.octets());
    let ack = Bench::new().ask(request.giaddr(RELAY).option(82, &[11, 4, 10, 0, 2, 1]));
    assert_eq!((ack.kind(), ack.option(54), ack.0.from), (ACK, Some(&RELAY.octets()[..]), US));
}

#[test]
fn a_relay_is_told_to_broadcast_a_nak() {
    let nak = Bench::new().ask(Packet::init_reboot(mac(1), ip(100)).giaddr(RELAY));
    assert_eq!((nak.kind(), nak.0.bytes[10], nak.to().as_str()), (NAK, 0x80, "10.0.2.1:67"));
}

#[test]
fn a_relayed_client_renews_directly_but_cannot_rebind_on_another_wire() {
    let mut bench = Bench::new();
    bench.ask(Packet::select(mac(1), ON_RACK).giaddr(RELAY));
    assert_eq!(bench.ask(Packet::renew(mac(1), ON_RACK)).kind(), NAK);
    bench.arrival.unicast = true;
    let ack = bench.ask(Packet::renew(mac(1), ON_RACK));
    assert_eq!((ack.kind(), ack.to().as_str()), (ACK, "10.0.2.100:68"));
}

#[test]
fn a_client_that_renews_from_behind_a_router_hears_its_nak() {
    let mut bench = Bench::new();
    bench.ask(Packet::select(mac(1), ON_RACK).giaddr(RELAY));
    bench.declare(mac(1), Some(Ipv4Addr::new(10, 0, 2, 11))).arrival.unicast = true;
    let nak = bench.ask(Packet::renew(mac(1), ON_RACK));
    assert_eq!((nak.kind(), nak.to().as_str()), (NAK, "10.0.2.100:68"));
}
