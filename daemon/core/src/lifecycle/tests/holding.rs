//! `install --hold` and `--dry-run`.

use super::*;

const WIPE: Input = Input::Order { wipe: true };
const INSTALL: Input = Input::Order { wipe: false };

#[test]
fn a_held_blank_machine_waits_beyond_its_order_and_goes_on_without_a_reboot() {
    let mut bench = Bench::new();
    bench.apply(Input::Hold);
    assert_eq!(bench.boot_runtime(&[blank_disk()]), State::AwaitingInstall);
    assert!(bench.status().ends_with("`muster install node1` goes on"), "{}", bench.status());
    bench.pass(Duration::from_hours(5));
    assert_eq!((bench.post("heartbeat"), bench.told_to_install()), (State::AwaitingInstall, None));
    bench.apply(INSTALL);
    bench.start(bench.told_to_install().unwrap()).unwrap();
}

#[test]
fn a_hold_takes_back_an_order_that_was_delivered() {
    let mut bench = Bench::new();
    bench.apply(WIPE);
    bench.boot_runtime(&[used_disk()]);
    let id = bench.told_to_install().unwrap();
    bench.apply(Input::Hold);
    assert_eq!(bench.start(id), Err(Refusal::NoSuchOrder));
    assert!(bench.try_apply(INSTALL).unwrap_err().to_string().contains("muster install node1 --wipe"));
    bench.apply(WIPE);
    bench.start(bench.told_to_install().unwrap()).unwrap();
}

#[test]
fn a_held_installed_machine_goes_back_to_its_disk_on_cancel() {
    let (mut bench, id) = Bench::installed();
    bench.apply(Input::Hold);
    assert_eq!(bench.boot_runtime(&[stamped_disk(&id.to_string())]), State::AwaitingInstall);
    assert_eq!(bench.record.instruction(), None);
    bench.apply(Input::Cancel);
    assert_eq!(bench.record.instruction(), Some(&Instruction::Reboot));
    assert_eq!(bench.netboot(), Netboot::Disk);
    assert_eq!(bench.answer_as(Some(id), false), State::Installed);
}

#[test]
fn a_machine_without_a_usable_disk_is_held_and_not_failed() {
    let mut bench = Bench::new();
    bench.apply(Input::Hold);
    assert_eq!(bench.boot_runtime(&[]), State::AwaitingInstall);
}

#[test]
fn a_custom_installer_cannot_be_held() {
    let mut bench = Bench::new();
    bench.context.declared.runtime = Some(Runtime::Custom);
    assert!(matches!(bench.try_apply(Input::Hold), Err(Refusal::CannotHold(_))));
}

#[test]
fn a_forecast_names_the_disk_that_the_order_would_take() {
    let forecast = |bench: &Bench, order| bench.record.forecast(order, &bench.context);
    assert_eq!(forecast(&Bench::new(), WIPE), Ok(Forecast::DisksUnknown));
    let (bench, _) = Bench::installed();
    assert!(matches!(forecast(&bench, INSTALL), Err(Refusal::Written(_))));
    assert!(matches!(forecast(&bench, Input::Hold), Ok(Forecast::WritesNothing(_))));
    let Ok(Forecast::Writes(Instruction::Install { disk, wipe, .. })) = forecast(&bench, WIPE) else { panic!() };
    assert_eq!((disk.serial.as_str(), wipe), ("A", true));
}
