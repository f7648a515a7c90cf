//! Whatever happens in whatever order, the promises hold.

use proptest::{
    collection::vec,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

use super::*;

#[test]
fn no_history_wipes_without_an_order_or_waits_without_a_deadline() {
    let config = Config { cases: 400, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let writes = std::cell::Cell::new(0);
    runner
        .run(&vec(0..22_u8, 80), |steps| {
            writes.set(writes.get() + play(&steps));
            Ok(())
        })
        .unwrap();
    assert!(writes.get() > 100, "the histories must reach the dangerous step, and did {} times", writes.get());
}

/// Plays a machine that writes whenever it has leave to. Returns how often it did.
fn play(steps: &[u8]) -> u32 {
    let mut bench = Bench::new();
    let (mut disk, mut held, mut taken) = (blank_disk(), None, Vec::new());
    let (mut may_wipe, mut is_held, mut rescue) = (false, false, None);
    for step in steps {
        match step {
            0..=2 => {
                rescue = None;
                match bench.netboot() {
                    Netboot::Runtime => _ = bench.boot_runtime(&[disk.clone()]),
                    Netboot::Rescue => rescue = Some(bench.boot_rescue(&[disk.clone()])),
                    Netboot::Disk => {}
                }
            }
            3..=11 if rescue.is_some() => {
                let stages = ["install-start", "installing", "completed", "failed", "ssh-ready", "heartbeat"];
                let stage = stages[usize::from(*step) % stages.len()];
                let event = json!({"stage": stage, "install_id": held, "facts": {"disks": [disk]}});
                let before = bench.record.install.clone();
                let answer = bench.post_from_rescue(rescue.as_ref().unwrap(), event);
                assert_eq!((answer.is_err(), &bench.record.install), (stage == "install-start", &before));
                assert_eq!(bench.record.delivery(), None, "an order is on its way to a rescue system");
            }
            3 | 4 => held = bench.told_to_install().or(held),
            5..=7 => {
                if let Some(id) = held.filter(|id| !taken.contains(id) && bench.start(*id).is_ok()) {
                    assert!(disk == blank_disk() || may_wipe, "wiped without an order");
                    assert!(!is_held, "wrote while it was held");
                    (disk, may_wipe) = (used_disk(), false);
                    taken.push(id);
                }
            }
            8 if bench.record.is_writing() => {
                bench.post("completed");
                disk = stamped_disk(&taken.last().unwrap().to_string());
            }
            9 => _ = bench.post("failed"),
            10 => _ = bench.post("heartbeat"),
            11 => _ = bench.ssh_ready(&[disk.clone()]),
            12 | 13 => {
                if bench.try_apply(Input::Order { wipe: *step == 12 }).is_ok() {
                    (may_wipe, is_held) = (*step == 12, false);
                    bench.apply(Input::Power(PowerInput::Start));
                }
            }
            14 => {
                bench.apply(Input::Cancel);
                may_wipe = false;
            }
            15 => _ = bench.pass(Duration::from_mins(16)),
            16 => (bench.record, is_held) = (Record::default(), false),
            17 => is_held |= bench.try_apply(Input::Hold).is_ok(),
            18 => _ = bench.apply(Input::Rescue),
            19 | 20 => _ = bench.pass(Duration::from_secs(20)),
            _ => _ = bench.try_apply(Input::Resume),
        }
        let (record, context) = (&bench.record, &bench.context);
        let at_rest = matches!(record.state, State::Pending | State::Installed | State::Failed)
            || record.hold.is_some()
            || record.in_rescue().is_some();
        assert!(at_rest || record.deadline(&context.declared, context.clock).is_some(), "{record:?}");
        let may_write = record.state == State::Installing || bench.told_to_install().is_some();
        assert!(!may_write || record.is_in_install(&context.declared), "its power could be cut: {record:?}");
        assert!(!record.may_be_restarted() || !may_write, "it could be restarted while it writes: {record:?}");
        assert_eq!(record.state == State::Failed, record.failure.is_some());
    }
    taken.len() as u32
}
