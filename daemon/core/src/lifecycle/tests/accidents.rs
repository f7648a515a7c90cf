//! Lost, repeated and late events, restarts and silence.

use super::*;

const EVERY_STAGE: [&str; 7] =
    ["ephemeral-boot", "ssh-ready", "heartbeat", "installing", "completed", "failed", "other"];

#[test]
fn a_repeated_ssh_ready_keeps_the_order() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[blank_disk()]);
    let id = bench.told_to_install();
    bench.ssh_ready(&[blank_disk()]);
    assert_eq!(bench.post("ephemeral-boot"), State::AwaitingInstall);
    assert_eq!(bench.told_to_install(), id);
}

#[test]
fn install_start_can_be_repeated_but_not_for_another_install() {
    let (mut bench, id) = Bench::installing();
    assert!(bench.start(id).is_ok());
    assert_eq!(bench.start(InstallId(7)), Err(Refusal::NoSuchOrder));
}

#[test]
fn late_events_do_not_move_an_installed_machine() {
    for runtime in [Runtime::Ours, Runtime::Custom] {
        let (mut bench, _) = Bench::installed();
        bench.context.declared.runtime = Some(runtime);
        for stage in EVERY_STAGE {
            assert_eq!(bench.post(stage), State::Installed, "{stage}");
        }
    }
}

#[test]
fn events_of_an_earlier_boot_are_only_recorded() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[blank_disk()]);
    let stale = bench.told_to_install().unwrap();
    bench.boot_runtime(&[blank_disk()]);
    let before = bench.record.clone();
    for stage in EVERY_STAGE {
        bench.try_post(json!({"stage": stage, "boot_id": "boot-1"})).unwrap();
    }
    let start = json!({"stage": "install-start", "boot_id": "boot-1", "install_id": stale});
    assert_eq!(bench.try_post(start), Err(Refusal::NoSuchOrder));
    assert_eq!(bench.record, before);
}

#[test]
fn failed_shows_at_once_and_late_progress_does_not_hide_it() {
    let (mut bench, _) = Bench::installing();
    bench.try_post(json!({"stage": "failed", "detail": "disk on fire\n", "log": "a\nb"})).unwrap();
    for stage in EVERY_STAGE {
        assert_eq!(bench.post(stage), State::Failed, "{stage}");
    }
    assert_eq!(bench.status(), "failed at step install: disk on fire\\n; to go on, run `muster install node1 --wipe`");
    assert_eq!(bench.record.failure.as_ref().unwrap().log, ["a", "b"]);
    assert_eq!(bench.netboot(), Netboot::Disk);
}

#[test]
fn a_runtime_that_failed_takes_a_new_order_without_a_restart() {
    let (mut bench, first) = Bench::installing();
    bench.post("failed");
    bench.apply(Input::Order { wipe: true });
    bench.post("heartbeat");
    assert_eq!(bench.record.instruction(), Some(&Instruction::Refresh));
    bench.ssh_ready(&[used_disk()]);
    assert_ne!(bench.told_to_install().unwrap(), first);
}

#[test]
fn a_lost_completed_still_ends_installed() {
    let (mut bench, id) = Bench::installing();
    assert_eq!(bench.record.work(bench.context.clock.now), None);
    assert_eq!(bench.netboot(), Netboot::Disk);
    assert_eq!(bench.answer_as(Some(id), false), State::Installed);

    let (mut disk_first, id) = Bench::installing();
    disk_first.pass(Duration::from_mins(2));
    assert_eq!(disk_first.answer_as(Some(id), false), State::Installed);
}

#[test]
fn a_restart_in_mid_install_fails_and_is_not_wiped_again() {
    let (mut bench, _) = Bench::installing();
    assert_eq!(bench.netboot(), Netboot::Disk);
    assert_eq!(bench.pass(Timeouts::default().reboot), State::Failed);
    assert!(bench.status().contains("half written"), "{}", bench.status());
    assert_eq!(bench.netboot(), Netboot::Disk);
}

#[test]
fn a_timeout_says_what_was_seen_and_expected_and_progress_takes_it_back() {
    let mut bench = Bench::new();
    bench.netboot();
    assert_eq!(bench.pass(Duration::from_mins(14)), State::Booting);
    assert_eq!(bench.pass(Duration::from_mins(1)), State::Failed);
    assert!(
        bench
            .status()
            .contains("waited 15m for the event `ssh-ready`; last seen at 2023-11-14T22:13:20Z: its loader fetching")
    );
    assert_eq!(bench.ssh_ready(&[blank_disk()]), State::AwaitingInstall);
}

#[test]
fn the_daemons_downtime_is_not_held_against_a_machine() {
    let (mut bench, _) = Bench::installing();
    bench.context.clock.listening_since += Duration::from_hours(5);
    assert_eq!(bench.pass(Duration::from_hours(5)), State::Installing);
    assert_eq!(bench.pass(Timeouts::default().silence), State::Failed);
}

#[test]
fn waiting_for_an_operator_never_fails() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[used_disk()]);
    assert_eq!(bench.pass(Duration::from_hours(48)), State::Pending);
    assert_eq!(bench.post("heartbeat"), State::AwaitingInstall);
}

#[test]
fn the_outcome_of_work_that_is_no_longer_wanted_is_dropped() {
    let (mut bench, _) = Bench::installed();
    bench.context.declared.in_cluster = true;
    bench.apply(Input::Tick);
    bench.call();
    let work = Box::new(bench.record.work(bench.context.clock.now).unwrap());
    bench.apply(Input::Order { wipe: true });
    assert_eq!(bench.apply(Input::Worked { work, outcome: Outcome::Joined }), State::Pending);
}

#[test]
fn a_restored_record_writes_nothing_without_a_new_order() {
    let mut told_to_wipe = Bench::new();
    told_to_wipe.apply(Input::Order { wipe: true });
    told_to_wipe.boot_runtime(&[used_disk()]);
    let mut found_blank = Bench::new();
    found_blank.boot_runtime(&[blank_disk()]);
    for mut bench in [told_to_wipe, found_blank] {
        let id = bench.told_to_install().unwrap();
        assert!(bench.record.disarm());
        assert!(bench.start(id).is_err());
        bench.apply(Input::Tick);
        assert_eq!(bench.told_to_install(), None);
        bench.apply(Input::Order { wipe: true });
        assert!(bench.told_to_install().is_some());
    }

    let (mut bench, _) = Bench::installed();
    assert!(!bench.record.clone().disarm());
    bench.apply(Input::Order { wipe: true });
    assert!(bench.record.disarm());
    assert_eq!((bench.netboot(), bench.record.state), (Netboot::Disk, State::Installed));
}

#[test]
fn a_restored_order_does_not_boot_a_custom_installer() {
    let mut bench = Bench::new();
    bench.context.declared.runtime = Some(Runtime::Custom);
    bench.apply(Input::Order { wipe: true });
    assert!(bench.record.disarm());
    assert_eq!(bench.try_apply(Input::Tick).unwrap(), [Note::OrderNotRestored]);
    assert_eq!(bench.netboot(), Netboot::Disk);
}

#[test]
fn the_token_of_a_cancelled_reinstall_opens_no_secrets() {
    let (mut bench, _) = Bench::installed();
    bench.apply(Input::Order { wipe: true });
    bench.netboot();
    assert!(bench.record.serves_documents());
    bench.apply(Input::Cancel);
    bench.ssh_ready(&[used_disk()]);
    assert!(bench.record.serves_orders() && !bench.record.serves_documents());
}
