//! A name that goes to another computer.

use super::*;

impl Bench {
    fn declare_cards(&mut self, last_bytes: &[u8]) {
        self.context.declared.cards =
            last_bytes.iter().map(|it| format!("52:54:00:00:00:{it:02x}").parse().unwrap()).collect();
    }
}

#[test]
fn an_order_for_the_new_computer_never_reaches_the_old_one() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[used_disk()]);
    let old_token = bench.record.attempt.clone().unwrap().token;
    bench.declare_cards(&[2]);
    assert!(bench.record.is_due(&bench.context.declared, bench.context.clock));
    assert_eq!(bench.apply(Input::Order { wipe: true }), State::Pending);
    assert!(bench.record.work(bench.context.clock.now).is_none() && !bench.record.accepts_token(old_token.expose()));
    bench.boot_runtime(&[used_disk()]);
    assert!(bench.told_to_install().is_some());
}

#[test]
fn an_order_for_the_old_computer_never_reaches_the_new_one() {
    let (mut bench, _) = Bench::installed();
    bench.apply(Input::Order { wipe: true });
    bench.declare_cards(&[1, 2]);
    assert_eq!(bench.netboot(), Netboot::Runtime, "one card more is the same computer");
    bench.declare_cards(&[3]);
    assert_eq!((bench.netboot(), bench.record.state), (Netboot::Disk, State::Installed));
    assert!(bench.status().contains("made under other MACs"), "{}", bench.status());
}
