//! `muster boot --once rescue`.

use super::*;

impl Bench {
    pub(super) fn post_from_rescue(&mut self, token: &Secret, mut event: Value) -> Result<Vec<Note>, Refusal> {
        event["boot_id"] = "rescue".into();
        let report = Report::read(event.as_object().unwrap(), [10, 0, 0, 9].into(), [10, 0, 0, 254].into()).unwrap();
        self.try_apply(Input::RescueReport { token: token.clone(), report: Box::new(report) })
    }

    pub(super) fn boot_rescue(&mut self, disks: &[Value]) -> Secret {
        assert_eq!(self.netboot(), Netboot::Rescue);
        let token = self.record.rescue_request.clone().unwrap().token;
        let ready = json!({"stage": "ssh-ready", "host_keys": ["ssh-ed25519 RESCUE"], "facts": {"disks": disks}});
        self.post_from_rescue(&token, ready).unwrap();
        token
    }
}

#[test]
fn an_installed_machine_is_rescued_once_and_loses_nothing() {
    let (mut bench, _) = Bench::installed();
    let before = bench.record.clone();
    bench.apply(Input::Rescue);
    assert_eq!(bench.netboot(), Netboot::Rescue, "a loader that starts over gets the same");
    let token = bench.boot_rescue(&[used_disk()]);
    assert_eq!(bench.record.ssh_target().unwrap().host_keys, [HostKey("ssh-ed25519 RESCUE".into())]);
    assert_ne!(bench.record.facts, before.facts);
    for stage in ["installing", "completed", "failed"] {
        bench.post_from_rescue(&token, json!({"stage": stage})).unwrap();
    }
    assert_eq!(bench.netboot(), Netboot::Disk);
    assert!(!bench.record.accepts_rescue_token(token.expose()));
    assert_eq!(bench.record.ssh_target(), before.ssh_target());
    assert_eq!((bench.record.state, bench.record.install), (State::Installed, before.install));
}

#[test]
fn every_kind_of_machine_is_rescued_and_then_boots_as_before() {
    for runtime in [None, Some(Runtime::Ours), Some(Runtime::Custom)] {
        for protected in [false, true] {
            let mut bench = Bench::new();
            (bench.context.declared.runtime, bench.context.declared.protected) = (runtime, protected);
            let before = bench.record.netboot(&bench.context.declared, bench.context.clock.now);
            bench.apply(Input::Rescue);
            bench.boot_rescue(&[blank_disk()]);
            assert_eq!((bench.record.state, bench.record.work(bench.context.clock.now)), (State::Pending, None));
            assert_eq!(bench.netboot(), before);
        }
    }
}

#[test]
fn an_order_waits_for_the_boot_after_the_rescue() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[blank_disk()]);
    let id = bench.told_to_install().unwrap();
    bench.apply(Input::Rescue);
    let token = bench.boot_rescue(&[blank_disk()]);
    bench.apply(Input::Order { wipe: true });
    assert!(!bench.record.accepts_token(token.expose()) && bench.record.delivery().is_none());
    assert!(bench.post_from_rescue(&token, json!({"stage": "install-start", "install_id": id})).is_err());
    bench.boot_runtime(&[used_disk()]);
    assert!(bench.told_to_install().is_some());
}

#[test]
fn a_request_expires_or_is_cancelled_and_a_running_rescue_ends_only_on_cancel() {
    let (mut bench, _) = Bench::installed();
    bench.apply(Input::Rescue);
    bench.context.clock.now += Duration::from_hours(4);
    assert_eq!(bench.netboot(), Netboot::Disk);
    bench.apply(Input::Rescue);
    bench.apply(Input::Cancel);
    assert_eq!(bench.netboot(), Netboot::Disk);

    bench.apply(Input::Rescue);
    let token = bench.boot_rescue(&[]);
    bench.pass(Duration::from_hours(5));
    assert_eq!(bench.record.in_rescue(), None);
    bench.post_from_rescue(&token, json!({"stage": "heartbeat"})).unwrap();
    bench.apply(Input::Order { wipe: true });
    bench.apply(Input::Cancel);
    assert!(bench.record.in_rescue().is_some(), "withdrawing an order must not restart it");
    assert_eq!(bench.apply(Input::Cancel), State::Installed);
    assert!(!bench.record.accepts_rescue_token(token.expose()));
}

#[test]
fn time_in_the_rescue_system_counts_against_no_deadline() {
    let (mut bench, id) = Bench::installing();
    bench.post("completed");
    bench.apply(Input::Rescue);
    let token = bench.boot_rescue(&[]);
    for _ in 0..60 {
        bench.pass(Duration::from_secs(30));
        bench.post_from_rescue(&token, json!({"stage": "heartbeat"})).unwrap();
    }
    bench.netboot();
    assert_eq!(bench.pass(Duration::from_mins(19)), State::Rebooting);
    assert_eq!(bench.answer_as(Some(id), false), State::Installed);
}

#[test]
fn a_waiting_installer_writes_nothing_while_a_rescue_is_requested() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[used_disk()]);
    bench.apply(Input::Order { wipe: true });
    let told = bench.told_to_install().unwrap();
    bench.apply(Input::Rescue);
    assert_eq!(bench.start(told), Err(Refusal::NoSuchOrder));
    bench.apply(Input::Order { wipe: true });
    assert_eq!((bench.told_to_install(), &bench.record.hold), (None, &Some(Hold::RescueFirst)));
    bench.boot_rescue(&[used_disk()]);
    assert!(bench.status().contains("order to wipe its disk waits"), "{}", bench.status());
}
