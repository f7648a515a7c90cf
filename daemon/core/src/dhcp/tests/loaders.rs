//! Which of several loaders a machine gets.

use super::*;
use crate::firmware::{DiskBoot, LoaderChoice};

const IPXE: Loader = Loader::Efi(Arch::X86_64, Efi::SnpOnly);
const SHIM: Loader = Loader::Efi(Arch::X86_64, Efi::Shim);
const NODE: ClientId = ClientId::Mac(mac(1));

fn wishing(wishes: Wishes) -> Bench {
    let mut bench = Bench::new();
    bench.edit(|plan| drop(plan.hosts.insert(mac(1), Host { wishes: Some(wishes), ..host(Some(ip(11))) })));
    bench
}

fn only(program: Efi) -> Bench {
    wishing(Wishes { loader: LoaderChoice::Only(program), ..Wishes::default() })
}

/// UEFI firmware that takes its lease and fetches what it is sent to. Returns that name.
fn boot(bench: &mut Bench) -> String {
    bench.ask(firmware(7));
    let ack = bench.ask(as_firmware(Packet::select(mac(1), ip(11)), 7));
    let loader = bench.server.last_loader(&NODE).unwrap();
    bench.server.loader_fetched(&NODE, loader, bench.now);
    ack.file().to_owned()
}

#[test]
fn a_machine_can_be_given_a_build_of_its_own() {
    for (program, architecture, file) in [
        (Efi::Snp, 7, "snp.efi"),
        (Efi::Ipxe, 7, "ipxe.efi"),
        (Efi::Ipxe, 11, "ipxe-arm64.efi"),
        (Efi::Ipxe, 0, "ipxe.pxe"),
        (Efi::Shim, 0, "undionly.kpxe"),
        (Efi::Shim, 7, "node/shimx64.efi"),
        (Efi::Shim, 19, "http://10.0.1.1:8888/_/ipxe/node/shimaa64.efi"),
    ] {
        assert_eq!(only(program).ask(firmware(architecture)).file(), file);
    }
}

#[test]
fn the_longest_name_of_a_boot_file_fits_the_header() {
    let mut bench = only(Efi::IpxeShim);
    bench.edit(|plan| {
        plan.loaders = Loader::all().collect();
        plan.hosts.get_mut(&mac(1)).unwrap().name = "n".repeat(63).parse().unwrap();
    });
    let widest = "http://255.255.255.255:65535".len() - "http://10.0.1.1:8888".len();
    assert!(bench.ask(firmware(19)).file().len() + widest < 128);
}

#[test]
fn a_shim_is_offered_only_with_its_second_stage_from_the_host_or_the_image() {
    let grub = Loader::Efi(Arch::X86_64, Efi::Grub);
    let mut bench = only(Efi::Shim);
    bench.edit(|plan| plan.loaders = [SHIM].into());
    assert_eq!(why_no_boot(&mut bench, firmware(7)), NoBoot::LoaderMissing(grub));
    bench.edit(|plan| plan.hosts.get_mut(&mac(1)).unwrap().wishes.as_mut().unwrap().own_loaders = vec![Efi::Grub]);
    assert_eq!(bench.ask(firmware(7)).file(), "node/shimx64.efi");
}

#[test]
fn a_signed_ipxe_is_preferred_where_the_operator_has_supplied_it() {
    let mut bench = declared();
    bench.edit(|plan| plan.loaders = Loader::all().collect());
    assert_eq!(bench.ask(firmware(7)).file(), "node/ipxe-shimx64.efi");
}

#[test]
fn a_loader_that_is_fetched_and_never_starts_gives_way_to_the_next() {
    let mut bench = declared();
    assert_eq!([boot(&mut bench), boot(&mut bench)], ["snponly.efi"; 2], "it has not had time to start");
    bench.wait(20);
    assert_eq!(bench.send(firmware(7)).reason.boot().unwrap().as_ref().unwrap().instead_of, Some(IPXE));
    assert_eq!(boot(&mut bench), "node/shimx64.efi");

    bench.server.loader_started(&NODE);
    bench.wait(600);
    assert_eq!(boot(&mut bench), "node/shimx64.efi", "what has worked stays");
    bench.wait(600);
    assert_eq!(boot(&mut bench), "snponly.efi");
}

#[test]
fn a_loader_that_starts_or_is_chosen_or_never_arrives_is_kept() {
    let mut started = declared();
    boot(&mut started);
    started.ask(firmware(7).option(175, &HTTP_AND_BZIMAGE));
    let mut chosen = only(Efi::SnpOnly);
    boot(&mut chosen);
    let mut unfetched = declared();
    unfetched.ask(as_firmware(Packet::select(mac(1), ip(11)), 7));
    let mut slow = declared();
    boot(&mut slow);
    slow.server.loader_spoke(&NODE);
    for mut bench in [started, chosen, unfetched, slow] {
        bench.wait(60);
        assert_eq!(boot(&mut bench), "snponly.efi");
    }
}

#[test]
fn ipxe_on_arm64_is_sent_to_the_script_for_arm64() {
    let file = declared().ask(firmware(11).option(175, &[0x13, 1, 1, 0x24, 1, 1])).file().to_owned();
    assert_eq!(file, "http://10.0.1.1:8888/_/boot/aarch64/node.ipxe");
}

#[test]
fn no_offer_withholds_the_boot_file_only_from_a_machine_that_is_to_boot_its_disk() {
    let mut bench = wishing(Wishes { disk_boot: DiskBoot::NoOffer, ..Wishes::default() });
    assert_eq!(bench.ask(firmware(7)).file(), "snponly.efi");
    bench.netboot = Netboot::Disk;
    assert_eq!(why_no_boot(&mut bench, firmware(7)), NoBoot::BootsDisk);
}

#[test]
fn only_an_offer_to_firmware_is_delayed() {
    let delay = Duration::from_secs(2);
    let mut bench = wishing(Wishes { offer_delay: delay, ..Wishes::default() });
    assert_eq!(bench.send(firmware(0)).delay, delay);
    let request = as_firmware(Packet::select(mac(1), ip(11)), 0);
    for other in [request, Packet::new(DISCOVER, mac(1)), firmware(0).option(175, &HTTP_AND_BZIMAGE)] {
        assert_eq!(bench.send(other).delay, Duration::ZERO);
    }
}

#[test]
fn each_card_of_a_machine_has_its_own_lease_and_the_same_script() {
    let mut bench = Bench::new();
    bench.declare(mac(1), None).declare(mac(2), None);
    assert_ne!(bench.lease(mac(1)), bench.lease(mac(2)));
    for card in [1, 2] {
        assert_eq!(
            bench.ask(as_firmware(Packet::new(DISCOVER, mac(card)), 0).option(175, &HTTP_AND_BZIMAGE)).file(),
            SCRIPT
        );
    }
}
