use super::*;

#[test]
fn each_architecture_gets_its_loader_in_the_fixed_header() {
    for (architecture, file) in [
        (0, "undionly.kpxe"),
        (7, "snponly.efi"),
        (9, "snponly.efi"),
        (11, "snponly-arm64.efi"),
        (16, "http://10.0.1.1:8888/_/ipxe/snponly.efi"),
        (19, "http://10.0.1.1:8888/_/ipxe/snponly-arm64.efi"),
    ] {
        let offer = declared().ask(firmware(architecture));
        assert_eq!((offer.file(), offer.next_server(), offer.option(52)), (file, US, None));
    }
}

#[test]
fn without_option_93_the_vendor_class_tells_the_architecture() {
    let discover = Packet::new(DISCOVER, mac(1)).option(60, b"PXEClient:Arch:00007:UNDI:003016");
    assert_eq!(declared().ask(discover).file(), "snponly.efi");
}

#[test]
fn an_unsupported_architecture_is_named() {
    assert!(why_no_boot(&mut declared(), firmware(6)).to_string().contains("architecture 6"));
}

#[test]
fn only_http_boot_firmware_is_sent_a_vendor_class() {
    assert_eq!(declared().ask(firmware(16)).option(60), Some(&b"HTTPClient"[..]));
    assert_eq!(declared().ask(firmware(7)).option(60), None);
}

#[test]
fn a_roms_boot_file_option_ends_in_a_nul() {
    assert_eq!(declared().ask(firmware(7)).option(67), Some(&b"snponly.efi\0"[..]));
}

#[test]
fn only_netbooting_machines_with_a_profile_get_a_boot_file() {
    let mut bench = Bench::new();
    assert_eq!(why_no_boot(&mut bench, firmware(7)), NoBoot::Undeclared);
    bench.edit(|plan| drop(plan.hosts.insert(mac(1), Host { wishes: None, ..host(None) })));
    assert_eq!(why_no_boot(&mut bench, firmware(0).option(175, &HTTP_AND_BZIMAGE)), NoBoot::NoProfile);
    assert_eq!(why_no_boot(&mut declared(), Packet::new(DISCOVER, mac(1))), NoBoot::NotAsked);
}

#[test]
fn discovery_boots_undeclared_cards_and_a_rescue_boots_machines_without_a_profile() {
    let ipxe = || firmware(0).option(175, &HTTP_AND_BZIMAGE);
    let mut bench = Bench::new();
    bench.edit(|plan| plan.scopes[0].discovery = true);
    assert_eq!(bench.ask(firmware(0)).file(), "undionly.kpxe");
    assert_eq!(bench.ask(firmware(7)).file(), "snponly.efi");
    assert_eq!(bench.ask(ipxe()).file(), SCRIPT.replace("node", &mac(1).to_string().replace(':', "-")));

    bench.edit(|plan| drop(plan.hosts.insert(mac(1), Host { wishes: None, ..host(None) })));
    assert_eq!(why_no_boot(&mut bench, ipxe()), NoBoot::NoProfile);
    bench.netboot = Netboot::Rescue;
    assert_eq!(bench.ask(ipxe()).file(), SCRIPT);
}

#[test]
fn firmware_is_not_sent_to_what_is_not_served() {
    let mut bench = declared();
    bench.edit(|plan| plan.scopes[0].services.tftp = false);
    assert_eq!(why_no_boot(&mut bench, firmware(7)), NoBoot::TftpOff);
    assert_ne!(bench.ask(firmware(16)).file(), "");
    bench.edit(|plan| plan.loaders.clear());
    assert_eq!(why_no_boot(&mut bench, firmware(16)), NoBoot::LoaderMissing(Loader::Efi(Arch::X86_64, Efi::SnpOnly)));
}

#[test]
fn a_raspberry_pi_never_gets_an_x86_loader() {
    let pi = MacAddr::new([0xdc, 0xa6, 0x32, 1, 2, 3]);
    let mut bench = Bench::new();
    bench.declare(pi, None);
    for architecture in [0, 7, 9, 16] {
        assert_eq!(why_no_boot(&mut bench, as_firmware(Packet::new(DISCOVER, pi), architecture)), NoBoot::RaspberryPi);
    }
    assert_eq!(bench.ask(as_firmware(Packet::new(DISCOVER, pi), 11)).file(), "snponly-arm64.efi");
}

#[test]
fn a_capable_ipxe_gets_the_script_whatever_it_calls_itself() {
    let repeated_sub_option = [0x13, 1, 1, 0x13, 1, 1, 0x24, 1, 1];
    for packet in [
        firmware(0).option(77, b"iPXE").option(175, &HTTP_AND_BZIMAGE),
        firmware(7).option(77, b"\x04iPXE").option(175, &repeated_sub_option),
        firmware(0).option(175, &HTTP_AND_BZIMAGE),
    ] {
        assert_eq!(declared().ask(packet).file(), SCRIPT);
    }
}

#[test]
fn a_limited_ipxe_is_chained_to_the_build_with_its_own_drivers() {
    let mut bench = declared();
    for packet in
        [firmware(0).option(175, &HTTP_ONLY), firmware(0).option(77, b"iPXE"), firmware(0).option(77, b"\x04iPXE")]
    {
        assert_eq!(bench.ask(packet).file(), "tftp://10.0.1.1/ipxe.pxe");
    }
    bench.edit(|plan| plan.loaders.retain(|loader| *loader != Loader::BiosNative));
    assert_eq!(bench.ask(firmware(0).option(175, &HTTP_ONLY)).file(), "tftp://10.0.1.1/undionly.kpxe");
}

fn boot_attempt(xid: u8) -> Packet {
    as_firmware(Packet::select(mac(1), ip(11)).at(7, &[xid]), 0)
}

#[test]
fn a_chainload_loop_is_broken() {
    let mut bench = declared();
    for xid in [1, 1, 2, 3, 3] {
        assert_ne!(bench.ask(boot_attempt(xid).option(175, &HTTP_ONLY)).file(), "");
    }
    assert_eq!(why_no_boot(&mut bench, boot_attempt(4).option(175, &HTTP_ONLY)), NoBoot::Loop(Loader::BiosNative));
    bench.wait(300);
    assert_ne!(bench.ask(boot_attempt(5).option(175, &HTTP_ONLY)).file(), "");
}

#[test]
fn firmware_that_keeps_fetching_the_loader_is_reported_and_still_served() {
    let mut bench = declared();
    let is_reported = |bench: &mut Bench, xid| {
        bench.send(boot_attempt(xid)).reason.grant().unwrap().boot.as_ref().unwrap().keeps_loading
    };
    assert_eq!([1, 2, 3, 4].map(|xid| is_reported(&mut bench, xid)), [false, false, false, true]);
    assert_eq!(bench.ask(boot_attempt(5)).file(), "undionly.kpxe");
    bench.ask(boot_attempt(6).option(175, &HTTP_AND_BZIMAGE));
    assert!(!is_reported(&mut bench, 7));
}
