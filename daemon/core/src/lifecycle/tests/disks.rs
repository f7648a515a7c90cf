//! No disk is lost by accident.

use super::*;

const WIPE: Input = Input::Order { wipe: true };

#[test]
fn a_used_disk_waits_for_wipe() {
    let mut bench = Bench::new();
    assert_eq!(bench.boot_runtime(&[used_disk()]), State::AwaitingInstall);
    assert_eq!(bench.told_to_install(), None);
    assert!(bench.status().contains("muster install node1 --wipe"));
    assert!(matches!(bench.try_apply(Input::Order { wipe: false }), Err(Refusal::Held(_))));
    assert_eq!(bench.start(InstallId(1)), Err(Refusal::NoSuchOrder));
    bench.apply(WIPE);
    bench.start(bench.told_to_install().unwrap()).unwrap();
    assert_eq!(bench.record.order, None, "an order is used once");
}

#[test]
fn a_report_that_says_nothing_of_contents_is_not_blank() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[json!({"path": "/dev/vda", "bytes": 8_u64 << 30})]);
    assert_eq!(bench.told_to_install(), None);
}

#[test]
fn an_order_may_come_before_the_boot() {
    let mut bench = Bench::new();
    assert_eq!(bench.apply(WIPE), State::Pending);
    bench.boot_runtime(&[used_disk()]);
    assert!(bench.told_to_install().is_some());
}

#[test]
fn a_delivered_order_is_void_once_cancelled_expired_protected_or_aimed_elsewhere() {
    let voiders: [fn(&mut Bench); 4] = [
        |bench| _ = bench.apply(Input::Cancel),
        |bench| bench.context.clock.now += Timeouts::default().order,
        |bench| bench.context.declared.protected = true,
        |bench| bench.context.declared.disk = Some(DiskHint::serial("B")),
    ];
    for void in voiders {
        let mut bench = Bench::new();
        bench.apply(WIPE);
        bench.boot_runtime(&[used_disk()]);
        let id = bench.told_to_install().unwrap();
        void(&mut bench);
        assert_eq!(bench.start(id), Err(Refusal::NoSuchOrder));
        assert_eq!(bench.record.install, None);
    }
}

#[test]
fn cancel_also_stops_a_blank_machine_until_the_next_order() {
    let mut bench = Bench::new();
    bench.apply(Input::Cancel);
    bench.boot_runtime(&[blank_disk()]);
    assert_eq!(bench.told_to_install(), None);
    bench.apply(Input::Order { wipe: false });
    assert!(bench.told_to_install().is_some());
}

#[test]
fn an_order_that_is_never_begun_leaves_an_installed_machine_as_it_was() {
    let (mut bench, _) = Bench::installed();
    assert!(matches!(bench.try_apply(Input::Order { wipe: false }), Err(Refusal::Written(_))));
    assert_eq!(bench.apply(WIPE), State::Pending);
    assert_eq!(bench.pass(Timeouts::default().order), State::Installed);
    assert_eq!(bench.netboot(), Netboot::Disk);
}

#[test]
fn cancelling_a_reinstall_sends_the_waiting_runtime_back_to_the_disk() {
    let (mut bench, id) = Bench::installed();
    bench.apply(WIPE);
    bench.boot_runtime(&[stamped_disk(&id.to_string())]);
    assert_eq!(bench.apply(Input::Cancel), State::Rebooting);
    assert_eq!(bench.record.instruction(), Some(&Instruction::Reboot));
    assert_eq!(bench.netboot(), Netboot::Disk);
    assert_eq!(bench.answer_as(Some(id), false), State::Installed);
}

#[test]
fn protected_refuses_every_order_and_never_installs() {
    let mut bench = Bench::new();
    bench.context.declared.protected = true;
    assert!(matches!(bench.try_apply(WIPE), Err(Refusal::Protected(_))));
    bench.boot_runtime(&[blank_disk()]);
    assert_eq!(bench.told_to_install(), None);
    bench.context.declared.runtime = Some(Runtime::Custom);
    assert_eq!(bench.netboot(), Netboot::Disk);
}

#[test]
fn a_hint_that_matches_nothing_stops_the_install_and_closes_the_order() {
    let mut bench = Bench::new();
    bench.context.declared.disk = Some(DiskHint::serial("other"));
    bench.apply(WIPE);
    assert_eq!(bench.boot_runtime(&[used_disk()]), State::Failed);
    assert!(bench.status().contains("no disk has serial \"other\""));
    assert_eq!(bench.record.order, None);
}

#[test]
fn a_reinstall_takes_the_recorded_disk_and_no_other_that_holds_data() {
    let smaller = json!({"path": "/dev/vdb", "bytes": 5_u64 << 30, "serial": "B", "contents": "used"});
    let (mut bench, _) = Bench::installed();
    bench.apply(WIPE);
    bench.boot_runtime(&[smaller.clone(), used_disk()]);
    assert!(matches!(bench.record.instruction(), Some(Instruction::Install { disk, .. }) if disk.serial == "A"));
    assert_eq!(bench.boot_runtime(&[smaller]), State::Failed);
}

#[test]
fn a_forgotten_install_is_booted_and_not_wiped() {
    let mut bench = Bench::new();
    assert_eq!(bench.boot_runtime(&[stamped_disk(STAMP)]), State::Rebooting);
    assert_eq!(bench.record.instruction(), Some(&Instruction::Reboot));
    assert_eq!(bench.netboot(), Netboot::Disk);
    assert_eq!(bench.answer_as(STAMP.parse().ok(), false), State::Installed);
}

#[test]
fn an_order_in_an_old_copy_of_the_database_is_not_carried_out_twice() {
    let mut bench = Bench::new();
    bench.apply(WIPE);
    let backup = bench.record.clone();
    bench.boot_runtime(&[used_disk()]);
    let id = bench.told_to_install().unwrap();
    bench.record = backup;
    assert_eq!(bench.boot_runtime(&[stamped_disk(&id.to_string())]), State::Rebooting);
    assert_eq!(bench.record.order, None);
}

#[test]
fn each_install_has_its_own_token() {
    let (mut bench, _) = Bench::installed();
    let old = bench.record.attempt.clone().unwrap().token;
    assert!(bench.record.accepts_token(old.expose()) && !bench.record.serves_documents());
    bench.apply(WIPE);
    bench.netboot();
    assert!(!bench.record.accepts_token(old.expose()));
}

fn data_disk() -> Value {
    json!({"path": "/dev/vdb", "bytes": 80_u64 << 30, "serial": "B", "contents": "used"})
}

fn also_wiped(bench: &Bench) -> Vec<&str> {
    let Some(Instruction::Install { wipe_disks, .. }) = bench.record.instruction() else { panic!("no order") };
    wipe_disks.iter().map(|disk| disk.serial.as_str()).collect()
}

#[test]
fn wipe_disks_waits_for_wipe_and_an_edit_voids_the_order() {
    let mut bench = Bench::new();
    bench.context.declared.wipe_disks = vec![DiskHint::serial("B")];
    bench.boot_runtime(&[blank_disk(), data_disk()]);
    assert_eq!(bench.told_to_install(), None);
    assert!(bench.status().ends_with("would erase /dev/vda and /dev/vdb"), "{}", bench.status());
    bench.apply(WIPE);
    assert_eq!(also_wiped(&bench), ["B"]);
    bench.context.declared.wipe_disks.clear();
    assert_eq!(bench.start(bench.told_to_install().unwrap()), Err(Refusal::NoSuchOrder));
}

#[test]
fn an_install_without_wipe_leaves_wipe_disks_alone_but_must_find_them() {
    let mut bench = Bench::new();
    let mut other = data_disk();
    other["contents"] = "blank".into();
    bench.context.declared.wipe_disks = vec![DiskHint::serial("B")];
    bench.boot_runtime(&[blank_disk(), other]);
    assert!(also_wiped(&bench).is_empty());
    assert_eq!(bench.boot_runtime(&[blank_disk()]), State::Failed);
}

#[test]
fn a_stamp_on_a_disk_that_the_hint_rules_out_is_neither_booted_nor_wiped() {
    let mut bench = Bench::new();
    bench.context.declared.disk = Some(DiskHint::serial("B"));
    assert_eq!(bench.boot_runtime(&[stamped_disk(STAMP), data_disk()]), State::AwaitingInstall);
    assert_eq!(bench.record.instruction(), None);
    assert!(bench.status().contains("/dev/vda carries an install"));
    bench.context.declared.disk = Some(DiskHint::serial("A"));
    assert_eq!(bench.apply(Input::Tick), State::Rebooting);
}

#[test]
fn disks_without_names_that_change_places_are_told_apart_or_left_alone() {
    let disk = |path: &str, gib: u64, contents: &str, stamp: Option<InstallId>| json!({"path": path, "bytes": gib << 30, "contents": contents, "install_id": stamp});
    for (data_gib, is_stamped) in [(900, true), (50, true), (900, false), (50, false)] {
        let mut bench = Bench::new();
        bench.boot_runtime(&[disk("/dev/sda", 50, "blank", None), disk("/dev/sdb", data_gib, "blank", None)]);
        let id = bench.told_to_install().unwrap();
        bench.start(id).unwrap();
        bench.post("completed");
        bench.apply(Input::Order { wipe: true });
        bench.boot_runtime(&[
            disk("/dev/sda", data_gib, "used", None),
            disk("/dev/sdb", 50, "used", Some(id).filter(|_| is_stamped)),
        ]);
        match bench.record.instruction() {
            Some(Instruction::Install { disk, .. }) => assert_eq!((is_stamped, disk.path.as_str()), (true, "/dev/sdb")),
            _ => assert_eq!((is_stamped, bench.record.state), (false, State::Failed)),
        }
    }
}

#[test]
fn a_held_machine_says_if_its_hint_fits_no_disk() {
    let mut bench = Bench::new();
    bench.context.declared.disk = Some(DiskHint::serial("NOPE"));
    bench.apply(Input::Hold);
    assert_eq!(bench.boot_runtime(&[blank_disk()]), State::AwaitingInstall);
    assert!(bench.status().contains("could not go on: no disk has"), "{}", bench.status());
}
