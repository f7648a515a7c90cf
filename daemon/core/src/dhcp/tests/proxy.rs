use super::*;

const UUID: [u8; 17] = [7; 17];

pub(super) fn as_proxy(mut bench: Bench) -> Bench {
    bench.edit(|plan| plan.scopes.iter_mut().for_each(|scope| scope.is_proxy = true));
    bench
}

pub(super) fn on_port_4011(bench: &mut Bench, sender: &str, packet: Packet) -> Decision {
    let usual = bench.arrival;
    bench.arrival = Arrival { on_proxy_port: true, unicast: true, sender: sender.parse().unwrap(), ..usual };
    let decision = bench.send(packet);
    bench.arrival = usual;
    decision
}

fn proxy() -> Bench {
    as_proxy(declared())
}

#[test]
fn an_offer_names_us_and_gives_no_address_or_settings() {
    let decision = proxy().send(firmware(7).option(97, &UUID));
    assert_eq!(decision.changes, []);
    let offer = Seen(decision.reply.unwrap());
    assert_eq!((offer.kind(), offer.address(), offer.next_server()), (OFFER, Ipv4Addr::UNSPECIFIED, US));
    assert_eq!([60, 54, 97].map(|code| offer.option(code).unwrap()), [&b"PXEClient"[..], &US.octets(), &UUID]);
    assert_eq!([1, 3, 6, 51].map(|code| offer.option(code)), [None; 4]);
}

#[test]
fn only_bios_is_told_to_skip_discovery() {
    let bios = proxy().ask(firmware(0));
    assert_eq!((bios.option(43), bios.file()), (Some(&[6, 1, 8, 255][..]), "undionly.kpxe"));
    for architecture in [7, 9, 11, 16] {
        assert_eq!(proxy().ask(firmware(architecture)).option(43), None);
    }
}

#[test]
fn http_boot_and_ipxe_get_their_urls_in_the_offer() {
    let http = proxy().ask(firmware(16));
    assert_eq!((http.option(60), http.file()), (Some(&b"HTTPClient"[..]), "http://10.0.1.1:8888/_/ipxe/snponly.efi"));
    let ipxe = proxy().ask(firmware(7).option(175, &HTTP_AND_BZIMAGE));
    assert_eq!((ipxe.option(60), ipxe.file()), (Some(&b"PXEClient"[..]), SCRIPT));
}

#[test]
fn port_4011_answers_the_senders_own_port_with_its_boot_item_and_makes_no_lease() {
    for (architecture, sender, file) in [(7, "10.0.1.77:4011", "snponly.efi"), (0, "10.0.1.77:68", "undionly.kpxe")] {
        let request = as_firmware(Packet::renew(mac(1), ip(77)), architecture);
        let decision =
            on_port_4011(&mut proxy(), sender, request.option(97, &UUID).option(43, &[71, 4, 128, 0, 0, 0, 255]));
        assert_eq!(decision.changes, []);
        let ack = Seen(decision.reply.unwrap());
        assert_eq!((ack.kind(), ack.to().as_str(), ack.file(), ack.next_server()), (ACK, sender, file, US));
        let wanted = [&[71, 4, 128, 0, 0, 0, 255][..], &US.octets(), b"PXEClient", &UUID];
        assert_eq!([43, 54, 60, 97].map(|code| ack.option(code).unwrap()), wanted);
    }
}

#[test]
fn a_proxy_is_silent_to_systems_strangers_and_requests_for_an_address() {
    let mut bench = proxy();
    let for_other_server = as_firmware(Packet::init_reboot(mac(1), ip(77)).option(54, &GATEWAY.octets()), 7);
    assert_eq!(bench.send(for_other_server.clone()).reason, Reason::Took { address: ip(77), server: Some(GATEWAY) });
    let stranger = as_firmware(Packet::new(DISCOVER, mac(2)), 7);
    let elsewhere = Packet::init_reboot(mac(1), RELAY);
    for packet in [for_other_server, stranger, elsewhere, Packet::new(DISCOVER, mac(1)), Packet::renew(mac(1), ip(77))]
    {
        assert_eq!(bench.send(packet).reply, None);
    }
}

#[test]
fn a_relayed_client_is_answered_through_its_relay_and_then_directly() {
    let mut bench = proxy();
    assert_eq!(bench.ask(firmware(7).giaddr(RELAY)).to(), "10.0.2.1:67");
    let request = as_firmware(Packet::new(REQUEST, mac(1)), 7);
    assert_eq!(Seen(on_port_4011(&mut bench, "10.0.2.77:4011", request).reply.unwrap()).to(), "10.0.2.77:4011");
}

#[test]
fn another_servers_reply_shows_its_address_and_boot_file() {
    let (with_file, without) = (declared().ask(firmware(7)), Bench::new().ask(firmware(7)));
    let heard = Overheard::parse(&with_file.0.bytes).unwrap();
    assert_eq!(heard, Overheard { server: US, client: ClientId::Mac(mac(1)), boot_file: Some("snponly.efi".into()) });
    assert_eq!(Overheard::parse(&without.0.bytes).unwrap().boot_file, None);
    assert_eq!(Overheard::parse(&firmware(7).option(54, &US.octets()).0), None);
    for length in 0..with_file.0.bytes.len() {
        assert!(Overheard::parse(&with_file.0.bytes[..length]).is_none_or(|heard| heard.server == US));
    }
}
