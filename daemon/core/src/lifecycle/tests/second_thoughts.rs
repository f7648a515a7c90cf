//! Operators who change their mind or the configuration, and things that come late.

use super::*;

fn other_disk(mut disk: Value) -> Value {
    (disk["path"], disk["serial"], disk["bytes"]) = ("/dev/vdb".into(), "B".into(), (16_u64 << 30).into());
    disk
}

fn target(bench: &Bench) -> &str {
    match bench.record.instruction() {
        Some(Instruction::Install { disk, .. }) => &disk.serial,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_cancelled_custom_machine_is_kept_from_its_installer() {
    let mut bench = Bench::new();
    bench.context.declared.runtime = Some(Runtime::Custom);
    assert_eq!(bench.try_apply(Input::Cancel).unwrap(), [Note::OrderCancelled]);
    assert_eq!(bench.netboot(), Netboot::Disk);
    bench.apply(Input::Order { wipe: false });
    assert_eq!(bench.netboot(), Netboot::Runtime);
    assert_eq!(bench.try_apply(Input::Cancel).unwrap(), [Note::CancelledTooLate]);
}

#[test]
fn a_changed_disk_key_changes_what_is_said_and_what_is_ordered() {
    let mut bench = Bench::new();
    bench.context.declared.disk = Some(DiskHint::serial("B"));
    bench.boot_runtime(&[used_disk(), other_disk(used_disk())]);
    assert!(bench.status().ends_with("would erase /dev/vdb"));
    bench.context.declared.disk = None;
    bench.apply(Input::Tick);
    assert!(bench.status().ends_with("would erase /dev/vda"));

    bench.apply(Input::Order { wipe: true });
    assert_eq!(target(&bench), "A");
    bench.context.declared.disk = Some(DiskHint::serial("B"));
    bench.apply(Input::Tick);
    assert_eq!(target(&bench), "B");
}

#[test]
fn without_a_record_a_wipe_goes_to_the_stamped_disk_and_stops_at_two() {
    let mut bench = Bench::new();
    bench.apply(Input::Order { wipe: true });
    bench.boot_runtime(&[used_disk(), other_disk(stamped_disk(STAMP))]);
    assert_eq!(target(&bench), "B");
    assert_eq!(bench.ssh_ready(&[stamped_disk(STAMP), other_disk(stamped_disk(STAMP))]), State::Failed);
}

#[test]
fn a_late_installing_neither_uses_up_an_order_nor_hides_the_install() {
    let (mut bench, id) = Bench::installing();
    bench.post("failed");
    bench.apply(Input::Order { wipe: true });
    assert_eq!(bench.post("installing"), State::Booting);
    assert_eq!((bench.record.order.is_some(), bench.record.install.unwrap().id), (true, Some(id)));

    let mut bench = Bench::new();
    bench.boot_runtime(&[stamped_disk(STAMP)]);
    bench.netboot();
    bench.answer_as(STAMP.parse().ok(), false);
    bench.try_post(json!({"stage": "installing", "boot_id": null})).unwrap();
    assert_eq!(bench.record.state, State::Installed);
}

#[test]
fn resume_sends_a_reinstall_that_wrote_nothing_back_to_its_disk() {
    let (mut bench, id) = Bench::installed();
    bench.apply(Input::Order { wipe: true });
    bench.boot_runtime(&[stamped_disk(&id.to_string())]);
    bench.work(Outcome::Failed { step: Step::Image, cause: "gone".into(), log: vec![] });
    assert_eq!(bench.apply(Input::Resume), State::Rebooting);
    assert_eq!(bench.record.instruction(), Some(&Instruction::Reboot));
}

#[test]
fn a_slow_download_of_musters_own_does_not_time_the_machine_out() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[blank_disk()]);
    for _ in 0..3 {
        bench.work(Outcome::Preparing("fetching".into()));
        assert_eq!(bench.pass(Duration::from_mins(10)), State::AwaitingInstall);
    }
    assert!(bench.status().ends_with("fetching"));
}

#[test]
fn a_boot_failure_stands_while_ipxe_retries_and_ends_when_the_file_is_served() {
    let mut bench = Bench::new();
    let retry = |bench: &mut Bench, problem: Option<&str>| {
        bench.apply(Input::ScriptFetched);
        bench.apply(Input::FileFetched { file: "kernel".into(), problem: None });
        bench.apply(Input::FileFetched { file: "initrd0".into(), problem: problem.map(str::to_owned) })
    };
    retry(&mut bench, Some("gone"));
    assert_eq!(bench.pass(Duration::from_mins(16)), State::Failed);
    assert_eq!(retry(&mut bench, Some("gone")), State::Failed);
    assert!(bench.status().contains("cannot serve its initrd0: gone"));
    assert_eq!(retry(&mut bench, None), State::Booting);
}
