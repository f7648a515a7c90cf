//! The start that an order is owed, and offs that must last.

use super::*;
use crate::power::PowerState;

impl Bench {
    fn power(&mut self, input: PowerInput) -> bool {
        self.try_apply(Input::Power(input)).is_ok()
    }

    fn order_and_start(&mut self) {
        self.apply(Input::Order { wipe: true });
        self.power(PowerInput::Start);
    }

    fn see(&mut self, state: PowerState, may_be_fenced: bool) {
        let (before, is_news) = (self.record.clone(), self.record.power.is_news(state, may_be_fenced));
        self.power(PowerInput::Seen { state, may_be_fenced });
        assert_eq!(is_news, self.record != before);
    }
}

#[test]
fn a_member_is_restarted_only_once_it_has_left() {
    let (mut bench, _) = Bench::installed();
    bench.context.declared.in_cluster = true;
    bench.apply(Input::Tick);
    bench.call();
    bench.apply(Input::Seat(SeatInput::Admitted(bench.record.seat.as_ref().unwrap().id)));
    bench.work(Outcome::Joined);
    bench.order_and_start();
    while let Some(departure) = bench.record.departure(bench.context.clock.now) {
        assert!(bench.record.due_start().is_none() && !bench.power(PowerInput::Cutting));
        assert!(bench.record.is_at_work(&bench.context.declared));
        bench.apply(Input::Seat(SeatInput::Departed { departure, end: DepartureEnd::Done }));
    }
    assert!(bench.power(PowerInput::Cutting));
}

#[test]
fn a_waiting_installer_is_not_restarted_and_its_bmc_cannot_fail_the_order() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[used_disk()]);
    assert!(!bench.record.is_in_install(&bench.context.declared), "it could wait for ever");
    bench.order_and_start();
    assert!(bench.record.due_start() == Some(StartStage::IfOff) && !bench.power(PowerInput::Cutting));
    bench.power(PowerInput::NotStarted { cause: "refused".into(), may_pass: false });
    assert!(bench.told_to_install().is_some() && bench.record.due_start().is_none());
}

#[test]
fn a_bmc_that_stays_dead_fails_the_order_in_the_end() {
    let mut bench = Bench::new();
    bench.order_and_start();
    let dead = || PowerInput::NotStarted { cause: "dead".into(), may_pass: true };
    bench.power(dead());
    assert!(bench.status().ends_with("through its BMC; last try: dead"), "{}", bench.status());
    bench.pass(Duration::from_mins(16));
    bench.power(dead());
    assert_eq!(bench.record.failure.as_ref().map(|failure| failure.step), Some(Step::Power));
    assert_eq!((bench.record.order.is_some(), bench.record.due_start()), (false, None));
}

#[test]
fn a_start_ends_with_its_order_an_explicit_off_a_backup_or_other_cards() {
    let ends: [fn(&mut Bench); 5] = [
        |bench| _ = bench.apply(Input::Cancel),
        |bench| _ = bench.pass(Duration::from_hours(5)),
        |bench| _ = bench.power(PowerInput::Commanded { action: Action::Off, by: Switcher::Peer }),
        |bench| _ = bench.record.disarm(),
        |bench| {
            bench.context.declared.cards = vec!["52:54:00:00:00:02".parse().unwrap()];
            bench.apply(Input::Tick);
        },
    ];
    for end in ends {
        let (mut bench, _) = Bench::installed();
        bench.order_and_start();
        assert!(bench.record.may_be_restarted());
        end(&mut bench);
        assert!(bench.record.due_start().is_none() && !bench.power(PowerInput::Cutting));
    }
}

#[test]
fn an_off_is_held_until_the_machine_has_been_off_and_is_on_again() {
    let mut bench = Bench::new();
    bench.power(PowerInput::Commanded { action: Action::Shutdown, by: Switcher::Operator });
    for (state, is_held) in
        [(PowerState::On, true), (PowerState::Off, true), (PowerState::Off, true), (PowerState::On, false)]
    {
        bench.see(state, false);
        assert_eq!(bench.record.power.held_off.is_some(), is_held);
    }
    bench.see(PowerState::Off, false);
    bench.see(PowerState::Off, true);
    assert_eq!(bench.record.power.held_off, None, "only a machine that was seen on can have been fenced");
    bench.see(PowerState::On, true);
    bench.see(PowerState::Off, true);
    assert_eq!(bench.record.power.held_off.map(|held| held.by), Some(Switcher::Outsider));
}
