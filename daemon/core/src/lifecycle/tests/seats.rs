//! A member that is to be written again.

use super::*;

pub(super) fn joined() -> Bench {
    let (mut bench, _) = Bench::installed();
    bench.context.declared.in_cluster = true;
    bench.apply(Input::Tick);
    bench.call();
    bench.apply(Input::Seat(SeatInput::Admitted(bench.record.seat.as_ref().unwrap().id)));
    assert_eq!(bench.work(Outcome::Joined), State::Joined);
    bench
}

pub(super) fn depart(bench: &mut Bench, trouble: Option<&str>) {
    let departure = bench.record.departure(bench.context.clock.now).unwrap();
    let end = trouble.map_or(DepartureEnd::Done, |trouble| DepartureEnd::Trouble(trouble.to_owned()));
    bench.apply(Input::Seat(SeatInput::Departed { departure, end }));
}

#[test]
fn a_machine_that_waits_for_its_turn_has_no_deadline() {
    let (mut bench, _) = Bench::installed();
    bench.context.declared.in_cluster = true;
    bench.apply(Input::Tick);
    bench.apply(Input::Seat(SeatInput::Queued("cp1 is making the cluster".into())));
    assert_eq!(bench.pass(Duration::from_hours(48)), State::Joining);
    assert_eq!(bench.status(), "waiting for its turn: cp1 is making the cluster");
    bench.call();
    assert_eq!(bench.pass(Duration::from_mins(19)), State::Joining);
    assert_eq!(bench.pass(Duration::from_mins(1)), State::Failed);
}

#[test]
fn an_installer_that_is_up_early_writes_only_after_the_drain_and_the_removal() {
    let mut bench = joined();
    bench.apply(Input::Order { wipe: true });
    bench.boot_runtime(&[used_disk()]);
    for awaited in ["draining its node in cluster prod", "removing its Node from cluster prod"] {
        assert_eq!((bench.status().as_str(), bench.told_to_install()), (awaited, None));
        depart(&mut bench, None);
    }
    bench.start(bench.told_to_install().unwrap()).unwrap();
    assert_eq!(bench.record.seat, None);
}

#[test]
fn a_drain_that_does_not_end_closes_the_order_and_can_be_skipped() {
    let mut bench = joined();
    bench.apply(Input::Order { wipe: true });
    depart(&mut bench, Some("a budget forbids it"));
    assert_eq!(bench.pass(Duration::from_mins(20)), State::Failed);
    assert!(bench.status().contains("a budget forbids it") && bench.status().ends_with("--wipe --force`"));
    assert_eq!((bench.record.standing(), bench.netboot()), (Some(Standing::Member), Netboot::Disk));

    bench.apply(Input::Order { wipe: true });
    bench.apply(Input::Seat(SeatInput::SkipDrain));
    bench.boot_runtime(&[used_disk()]);
    bench.start(bench.told_to_install().unwrap()).unwrap();
    assert_eq!(bench.record.standing(), Some(Standing::Abandoned), "its old Node is still to go");
}

#[test]
fn holding_a_member_or_restoring_a_backup_takes_nothing_out_of_the_cluster() {
    let mut bench = joined();
    bench.apply(Input::Hold);
    assert_eq!(bench.record.departure(bench.context.clock.now), None);

    bench.apply(Input::Order { wipe: true });
    depart(&mut bench, None);
    bench.record.disarm();
    bench.apply(Input::Tick);
    assert_eq!((bench.record.standing(), bench.record.state), (Some(Standing::Member), State::Joining));
}

#[test]
fn only_a_name_whose_cards_have_changed_is_replaced() {
    let mut bench = joined();
    assert!(matches!(bench.try_apply(Input::Seat(SeatInput::Replaced)), Err(Refusal::NotReplaced(_))));
    bench.context.declared.cards = vec!["52:54:00:00:00:02".parse().unwrap()];
    assert_eq!(bench.apply(Input::Seat(SeatInput::Replaced)), State::Pending);
    bench.boot_runtime(&[used_disk()]);
    assert!(bench.status().contains("not every disk is blank"), "{}", bench.status());
}

#[test]
fn a_cancelled_order_allows_a_reset_only_of_what_muster_took_out_of_a_cluster() {
    let after = |mut bench: Bench, end: DepartureEnd, founds| {
        let old = bench.record.seat.clone().unwrap();
        bench.apply(Input::Order { wipe: true });
        while let Some(departure) = bench.record.departure(bench.context.clock.now) {
            bench.apply(Input::Seat(SeatInput::Departed { departure, end: end.clone() }));
        }
        assert_eq!(bench.apply(Input::Cancel), State::Joining);
        bench.apply(Input::Seat(SeatInput::Called { cluster: old.cluster, role: old.role, founds }));
        let new = bench.record.seat.unwrap();
        [None, Some(old.id), Some(new.id)].map(|ran_for| new.may_reset(ran_for))
    };
    assert_eq!(after(joined(), DepartureEnd::Done, false), [true, true, false]);
    assert_eq!(after(joined(), DepartureEnd::Moot, false), [false; 3]);
    assert_eq!(after(joined(), DepartureEnd::Done, true), [false; 3]);

    // It may be a node of someone else's cluster, which is why it never got in.
    let (mut refused, _) = Bench::installed();
    refused.context.declared.in_cluster = true;
    refused.apply(Input::Tick);
    refused.call();
    assert_eq!(after(refused, DepartureEnd::Done, false), [false, true, false]);
}
