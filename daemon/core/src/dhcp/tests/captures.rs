//! Packets of real clients, from the folder that `MUSTER_TEST_DATA` names.

use std::{fs, io::Write, path::PathBuf};

use super::*;

fn capture(name: &str) -> Option<Vec<u8>> {
    let Some(data) = std::env::var_os("MUSTER_TEST_DATA") else {
        // The test harness would swallow `eprintln!`.
        let _ = writeln!(std::io::stderr(), "skipped: the test of {name} needs MUSTER_TEST_DATA");
        return None;
    };
    Some(fs::read(PathBuf::from(data).join("captures").join(name)).unwrap())
}

/// What a little-endian pcap file of UDP over Ethernet shows sent to `port`.
fn requests(pcap: &[u8], port: u16) -> Vec<Packet> {
    let mut rest = &pcap[24..];
    let mut packets = Vec::new();
    while let Some((header, tail)) = rest.split_first_chunk::<16>() {
        let frame;
        (frame, rest) = tail.split_at(u32::from_le_bytes(header[8..12].try_into().unwrap()) as usize);
        let udp = &frame[14 + 4 * usize::from(frame[14] & 0xf)..];
        if udp[2..4] == port.to_be_bytes() {
            packets.push(Packet(udp[8..].to_vec()));
        }
    }
    packets
}

/// A server at the address that the captured one had, with the client declared.
fn bench_for(packet: &Packet, server: Ipv4Addr, reserved: Option<Ipv4Addr>) -> Bench {
    let mut bench = Bench::new();
    bench.declare(Request::parse(&packet.0).unwrap().client.mac().unwrap(), reserved).edit(|plan| {
        let subnet = ipnet::Ipv4Net::new(server, 24).unwrap().trunc();
        plan.own_addresses = [server].into();
        plan.scopes[0].subnet = subnet;
        plan.scopes[0].range = Some(subnet.network()..=subnet.broadcast());
        plan.scopes[0].attachment = Some(Attachment { interface: "eth1".into(), address: server });
    });
    bench
}

#[test]
fn a_physical_pcs_bios_is_leased_an_address_and_sent_to_its_loader() {
    let Some(pcap) = capture("netboot-Apache2/bios_pxe_full.pcap") else { return };
    let packets: [Packet; 2] = requests(&pcap, 67).try_into().unwrap();
    let (server, reserved) = (Ipv4Addr::new(192, 168, 16, 1), Ipv4Addr::new(192, 168, 16, 12));
    let mut bench = bench_for(&packets[0], server, Some(reserved));
    for (packet, kind) in packets.into_iter().zip([OFFER, ACK]) {
        let reply = bench.ask(packet);
        assert_eq!((reply.kind(), reply.address(), reply.next_server()), (kind, reserved, server));
        assert_eq!((reply.file(), reply.option(97).unwrap().len()), ("undionly.kpxe", 17));
    }
}

#[test]
fn hyper_vs_bios_is_offered_its_loader() {
    let Some(text) = capture("dhcp-dotnet-MIT/hyperv_bios_discover.hex") else { return };
    let packet = Packet(hex::decode(text.trim_ascii()).unwrap());
    let offer = bench_for(&packet, US, None).ask(packet);
    assert_eq!((offer.kind(), offer.file(), offer.to().as_str()), (OFFER, "undionly.kpxe", "255.255.255.255:68"));
}

#[test]
fn an_operating_system_with_user_classes_gets_the_address_it_wants_and_no_boot_file() {
    let Some(pcap) = capture("tcpdump-BSD/dhcp-rfc3004.pcap") else { return };
    let packets: [Packet; 2] = requests(&pcap, 67).try_into().unwrap();
    let mut bench = bench_for(&packets[0], Ipv4Addr::new(192, 168, 1, 1), None);
    for (packet, kind) in packets.into_iter().zip([OFFER, ACK]) {
        let reply = bench.ask(packet);
        assert_eq!((reply.kind(), reply.address(), reply.file()), (kind, Ipv4Addr::new(192, 168, 1, 4), ""));
    }
}

#[test]
fn the_same_pc_is_answered_by_a_proxy_on_both_ports() {
    let Some(pcap) = capture("netboot-Apache2/bios_pxe_full.pcap") else { return };
    let [discover, request] = requests(&pcap, 67).try_into().unwrap();
    let server = Ipv4Addr::new(192, 168, 16, 10);
    let mut bench = proxy::as_proxy(bench_for(&discover, server, None));
    let offer = bench.ask(discover);
    assert_eq!((offer.address(), offer.next_server(), offer.file()), (Ipv4Addr::UNSPECIFIED, server, "undionly.kpxe"));
    assert_eq!(bench.send(request).reply, None);

    let [for_boot_file] = requests(&pcap, 4011).try_into().unwrap();
    let item = Request::parse(&for_boot_file.0).unwrap().option(43).unwrap()[..6].to_vec();
    let ack = Seen(proxy::on_port_4011(&mut bench, "192.168.16.12:4011", for_boot_file).reply.unwrap());
    assert_eq!((ack.kind(), ack.to().as_str(), ack.file()), (ACK, "192.168.16.12:4011", "undionly.kpxe"));
    assert_eq!((item[0], &ack.option(43).unwrap()[..6], ack.option(97).unwrap().len()), (71, &item[..], 17));
}
