//! Machines of an OpenShift cluster.

use super::*;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

impl Bench {
    fn in_openshift(self) -> Self {
        let declared = Declared { in_cluster: true, openshift: "prod".parse().ok(), ..self.context.declared };
        Self { context: Context { declared, ..self.context }, ..self }
    }

    fn berth(&mut self, input: BerthInput) -> bool {
        self.try_apply(Input::Berth(input)).is_ok()
    }
}

#[test]
fn a_member_is_neither_started_nor_booted_before_its_cluster_is_ready_for_it() {
    let mut bench = Bench::new().in_openshift();
    bench.apply(Input::Order { wipe: true });
    bench.apply(Input::Power(PowerInput::Start));
    assert_eq!((bench.netboot(), bench.record.due_start()), (Netboot::Disk, None));
    assert!(bench.status().contains("muster cluster create prod"));
    bench.berth(BerthInput::Granted(Part::Node));
    assert_eq!(bench.record.due_start(), Some(StartStage::Restart));

    bench.boot_runtime(&[used_disk()]);
    let id = bench.told_to_install().unwrap();
    bench.berth(BerthInput::Withdrawn);
    assert_eq!(bench.start(id), Err(Refusal::NoSuchOrder));
}

#[test]
fn a_berth_is_no_order_and_serves_for_one_write() {
    let mut bench = Bench::new().in_openshift();
    bench.berth(BerthInput::Granted(Part::Node));
    bench.boot_runtime(&[used_disk()]);
    assert_eq!(bench.told_to_install(), None);
    bench.apply(Input::Order { wipe: true });
    let id = bench.told_to_install().unwrap();
    bench.start(id).unwrap();
    bench.post("completed");
    bench.answer_as(Some(id), false);
    assert_eq!(bench.apply(Input::Tick), State::Joining);
    assert!(!bench.record.wants_berth(&bench.context.declared));
    bench.apply(Input::Order { wipe: true });
    assert!(bench.record.wants_berth(&bench.context.declared));
}

#[test]
fn only_a_system_that_was_written_as_a_node_joins() {
    let mut earlier = Bench::installed().0.in_openshift();
    assert_eq!(earlier.apply(Input::Tick), State::Installed);
    assert!(earlier.status().contains("was not made for cluster prod"));

    let mut bench = Bench::new().in_openshift();
    bench.berth(BerthInput::Granted(Part::Bootstrap { is_reused: true }));
    bench.berth(BerthInput::Cloned(ADDRESS));
    bench.answer_as(bench.record.install.as_ref().unwrap().id, false);
    assert_eq!(bench.apply(Input::Tick), State::Installed);
    // A restored backup does not know that it has been a worker since.
    bench.record.disarm();
    assert_eq!(bench.record.written_part(&"prod".parse().unwrap()), Some(Part::Bootstrap { is_reused: false }));
}

#[test]
fn an_agent_boots_only_for_a_wipe_and_only_once() {
    let mut bench = Bench::new().in_openshift();
    bench.berth(BerthInput::Granted(Part::Agent));
    for order in [Input::Tick, Input::Order { wipe: false }, Input::Hold] {
        bench.apply(order);
        assert_eq!(bench.netboot(), Netboot::Disk);
        assert!(!bench.berth(BerthInput::HandedOver(ADDRESS)));
    }
    bench.apply(Input::Order { wipe: true });
    assert_eq!(bench.netboot(), Netboot::Runtime);
    assert!(bench.berth(BerthInput::HandedOver(ADDRESS)));
    assert_eq!((bench.netboot(), bench.record.work(bench.context.clock.now)), (Netboot::Disk, None));

    assert_eq!(bench.pass(Duration::from_hours(1)), State::Installing);
    assert_eq!(bench.pass(Duration::from_hours(2)), State::Failed);
    bench.berth(BerthInput::Arrived);
    assert_eq!(bench.apply(Input::Tick), State::Joining);
}

#[test]
fn a_clone_gets_its_ignition_until_it_has_answered() {
    let mut bench = Bench::new().in_openshift();
    assert!(!bench.berth(BerthInput::Cloned(ADDRESS)));
    bench.berth(BerthInput::Granted(Part::Node));
    let token = bench.record.berth.clone().unwrap().token;
    bench.berth(BerthInput::Cloned(ADDRESS));
    assert!(bench.record.serves_clone(token.expose()) && !bench.record.serves_clone("other"));
    bench.answer_as(bench.record.install.as_ref().unwrap().id, false);
    assert!(!bench.record.serves_clone(token.expose()));
}
