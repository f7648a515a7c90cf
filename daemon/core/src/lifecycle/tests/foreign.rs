//! `trust_address` and `on_ssh_ready`.

use super::*;

impl Bench {
    fn foreign() -> Self {
        let mut bench = Self::new();
        (bench.context.declared.runtime, bench.context.declared.has_trigger) = (Some(Runtime::Custom), true);
        bench
    }

    fn post_without_token(&mut self, stage: &str) -> State {
        let event = json!({"stage": stage});
        let report = Report::read(event.as_object().unwrap(), [10, 0, 0, 1].into(), [10, 0, 0, 254].into()).unwrap();
        self.apply(Input::TrustedReport(Box::new(report)))
    }

    fn is_to_be_triggered(&self) -> bool {
        matches!(self.record.work(self.context.clock.now), Some(Work::Trigger { .. }))
    }
}

#[test]
fn the_command_runs_once_in_each_boot_although_events_repeat() {
    let mut bench = Bench::foreign();
    for _boot in 0..2 {
        bench.netboot();
        bench.post("ssh-ready");
        bench.work(Outcome::Trouble("connection refused".into()));
        bench.work(Outcome::LoggedIn);
        for stage in ["ephemeral-boot", "ssh-ready", "heartbeat"] {
            bench.post(stage);
        }
        bench.apply(Input::Order { wipe: false });
        assert!(!bench.is_to_be_triggered());
    }
}

#[test]
fn a_protected_cancelled_or_held_machine_is_not_triggered() {
    let stops: [fn(&mut Bench); 3] = [
        |bench| bench.context.declared.protected = true,
        |bench| _ = bench.apply(Input::Cancel),
        |bench| _ = bench.apply(Input::Hold),
    ];
    for stop in stops {
        let mut bench = Bench::foreign();
        bench.post_without_token("ssh-ready");
        let work = Box::new(bench.record.work(bench.context.clock.now).unwrap());
        stop(&mut bench);
        let notes = bench.try_apply(Input::Worked { work, outcome: Outcome::LoggedIn }).unwrap();
        assert!(!notes.contains(&Note::TriggerStarted));
        assert_eq!((bench.pass(Duration::from_hours(5)), bench.is_to_be_triggered()), (State::AwaitingInstall, false));

        bench.context.declared.protected = false;
        bench.apply(Input::Order { wipe: false });
        assert_eq!((bench.pass(Duration::from_mins(14)), bench.is_to_be_triggered()), (State::AwaitingInstall, true));
    }
}

#[test]
fn a_command_that_fails_or_cannot_be_run_fails_the_machine() {
    let mut bench = Bench::foreign();
    bench.post_without_token("ssh-ready");
    bench.work(Outcome::LoggedIn);
    let end = TriggerEnd::Failed { cause: "status 3".into(), log: vec!["no".into()] };
    assert_eq!(bench.apply(Input::TriggerEnded { trigger: bench.record.trigger().unwrap(), end }), State::Failed);
    assert_eq!(bench.post_without_token("ssh-ready"), State::Failed);

    bench.apply(Input::Order { wipe: false });
    bench.post_without_token("ssh-ready");
    bench.work(Outcome::Trouble("connection refused".into()));
    bench.pass(Duration::from_mins(10));
    bench.post_without_token("ssh-ready");
    assert_eq!(bench.pass(Duration::from_mins(10)), State::Failed);
    assert!(bench.status().contains("connection refused"));
}

#[test]
fn a_runtime_that_ignores_the_command_is_not_awaited_for_ever() {
    let mut bench = Bench::foreign();
    bench.post_without_token("ssh-ready");
    bench.work(Outcome::LoggedIn);
    for _ in 0..12 {
        assert_eq!(bench.post_without_token("ssh-ready"), State::AwaitingInstall);
        bench.pass(Duration::from_mins(10));
    }
    assert_eq!(bench.post_without_token("ssh-ready"), State::Failed);
}

#[test]
fn events_without_a_token_need_no_script_and_move_nothing_once_the_install_is_over() {
    let mut bench = Bench::foreign();
    assert_eq!(bench.post_without_token("install-start"), State::Installing);
    assert_eq!(bench.post_without_token("completed"), State::Rebooting);
    bench.answer_as(None, false);
    let installed = bench.record.clone();
    for stage in ["ephemeral-boot", "ssh-ready", "install-start", "failed", "completed"] {
        bench.post_without_token(stage);
        assert_eq!(bench.record, installed);
    }
    bench.apply(Input::Order { wipe: true });
    assert_eq!(bench.post_without_token("completed"), State::Pending);
    bench.post_without_token("ssh-ready");
    assert!(bench.is_to_be_triggered());
    bench.apply(Input::Cancel);
    assert_eq!((bench.post("ssh-ready"), bench.is_to_be_triggered()), (State::Rebooting, false));
}
