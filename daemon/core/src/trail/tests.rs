use std::time::Duration;

use super::*;
use crate::{
    dhcp::{Boot, BootFile, Grant},
    firmware::{Arch, Efi, Loader},
    lifecycle::Netboot,
    mac::MacAddr,
};

const NODE: ClientId = ClientId::Mac(MacAddr::new([2, 0, 0, 0, 0, 1]));
const IPXE: Loader = Loader::Efi(Arch::X86_64, Efi::SnpOnly);
const SHIM: Loader = Loader::Efi(Arch::X86_64, Efi::Shim);

#[derive(Default)]
struct Bench {
    trails: Trails,
    now: Timestamp,
}

impl Bench {
    fn after(steps: &[Step]) -> Self {
        let mut bench = Self::default();
        bench.then(steps);
        bench
    }

    fn then(&mut self, steps: &[Step]) -> Cause {
        for step in steps {
            self.now += Duration::from_secs(1);
            self.trails.note(&NODE, true, step.clone(), self.now);
        }
        diagnose(&self.boot(), true).cause
    }

    fn boot(&self) -> Vec<Entry> {
        self.trails.of(&NODE).cloned().collect()
    }
}

fn leased(asker: Asker, file: BootFile) -> Step {
    let boot = Ok(Boot { file, instead_of: None, keeps_loading: false });
    let grant = Grant { address: [10, 0, 0, 2].into(), network: "lab".parse().unwrap(), boot, instead_of: None };
    Step::Dhcp { asker, reason: Reason::Leased(grant) }
}

fn firmware() -> Step {
    leased(Asker::Firmware(7), BootFile::Tftp(IPXE))
}

fn system(last: u8) -> Step {
    Step::Dhcp { asker: Asker::System, reason: Reason::Informed([10, 0, 0, last].into()) }
}

fn fetch(file: File, outcome: Outcome) -> Step {
    Step::Fetch { channel: Channel::Tftp, file, outcome }
}

fn whole_boot() -> [(Step, Cause); 7] {
    [
        (firmware(), Cause::LoaderNotFetched),
        (fetch(File::Loader(IPXE), Outcome::Begun), Cause::TransferBroken),
        (fetch(File::Loader(IPXE), Outcome::Sent), Cause::LoaderNotStarted),
        (leased(Asker::Ipxe, BootFile::Script(Arch::X86_64)), Cause::ScriptNotFetched),
        (fetch(File::Script, Outcome::Told(Netboot::Runtime)), Cause::KernelNotFetched),
        (fetch(File::Kernel, Outcome::Sent), Cause::KernelNotAccepted),
        (fetch(File::Initrd(0), Outcome::Sent), Cause::NoEvent),
    ]
}

#[test]
fn each_place_where_a_boot_can_stop_has_its_own_cause() {
    let mut bench = Bench::default();
    assert_eq!(bench.then(&[]), Cause::NeverSeen);
    assert_eq!(bench.then(&[system(1)]), Cause::NotNetbooting);
    for (step, cause) in whole_boot() {
        assert_eq!(bench.then(&[step]), cause);
    }
}

#[test]
fn a_size_probe_is_neither_a_failure_nor_a_download() {
    let [begun, sent, dropped] = [Outcome::Begun, Outcome::Sent, Outcome::Broken { sent: 512, total: 9000 }]
        .map(|outcome| fetch(File::Loader(IPXE), outcome));
    for ends in [[&sent, &dropped], [&dropped, &sent]] {
        let bench = Bench::after(&[&begun, &begun, ends[0], ends[1]].map(Step::clone));
        assert_eq!(
            bench.boot().into_iter().map(|entry| (entry.step, entry.times)).collect::<Vec<_>>(),
            [(sent.clone(), 1)]
        );
    }
}

#[test]
fn a_probe_shows_that_a_loader_has_started_and_only_a_junk_name_is_blamed_on_shim() {
    let missing = |file| [fetch(file, Outcome::NotFound)];
    let mut bench = Bench::default();
    assert_eq!(bench.then(&[fetch(File::Loader(SHIM), Outcome::Sent)]), Cause::ShimNotStarted);
    assert_eq!(bench.then(&missing(File::Optional("revocations.efi".into()))), Cause::LoaderStalled);
    for (name, is_junk) in [("mmx64.efi", false), (r"\xeaOnboard", true)] {
        assert_eq!(bench.then(&missing(File::Unknown(name.into()))), Cause::UnknownFile);
        assert_eq!(diagnose(&bench.boot(), true).why.contains("shim 15.8"), is_junk);
    }
}

#[test]
fn starting_over_does_not_hide_where_a_boot_stops() {
    let mut bench = Bench::after(&[firmware(), fetch(File::Loader(IPXE), Outcome::Sent)]);
    assert_eq!(bench.then(&[firmware()]), Cause::LoaderNotStarted);
    let script = |netboot| fetch(File::Script, Outcome::Told(netboot));
    let refused = fetch(File::Kernel, Outcome::Refused("gone".into()));
    assert_eq!(bench.then(&[script(Netboot::Runtime), refused, script(Netboot::Runtime)]), Cause::FileRefused);
    assert_eq!(bench.then(&[script(Netboot::Disk)]), Cause::SentToDisk);
}

#[test]
fn a_new_boot_replaces_the_last_and_a_retry_does_not() {
    let mut bench = Bench::after(&whole_boot().map(|(step, _)| step));
    bench.then(&[firmware(), fetch(File::Loader(IPXE), Outcome::Sent), firmware()]);
    assert_eq!(bench.boot().len(), 3);
    bench.now += Duration::from_mins(3);
    bench.then(&[firmware()]);
    assert_eq!(bench.boot().len(), 1);
}

#[test]
fn a_running_system_neither_grows_the_trail_nor_pushes_its_boot_out() {
    let mut bench = Bench::after(&whole_boot().map(|(step, _)| step));
    bench.then(&[fetch(File::Unknown("favicon.ico".into()), Outcome::NotFound)]);
    assert_eq!(bench.then(&(0..=255).map(system).collect::<Vec<_>>()), Cause::NoEvent);
    assert_eq!((bench.boot().len(), &bench.boot()[0].step), (STEPS_PER_CLIENT, &firmware()));
}

#[test]
fn a_flood_of_strangers_is_bounded_keeps_the_latest_and_costs_a_machine_nothing() {
    let mut bench = Bench::after(&[firmware()]);
    let stranger = |number: u16| ClientId::Opaque(number.to_be_bytes().into());
    for number in 0..10_000 {
        bench.now += Duration::from_secs(1);
        bench.trails.note(&stranger(number), false, firmware(), bench.now);
    }
    let remembered = bench.trails.netbooting_strangers();
    assert!((STRANGERS..=2 * STRANGERS).contains(&remembered.len()));
    assert_eq!((remembered[0], bench.boot().len()), (&stranger(9_999), 1));
}
