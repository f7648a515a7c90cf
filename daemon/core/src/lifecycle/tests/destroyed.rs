//! A virtual machine that is destroyed, and made again.

use super::{
    seats::{depart, joined},
    *,
};

#[test]
fn a_new_blank_vm_installs_as_a_new_machine_does() {
    let (mut bench, _) = Bench::installed();
    bench.apply(Input::Order { wipe: true });
    assert_eq!(bench.apply(Input::Destroyed), State::Pending);
    assert!(!bench.record.has_a_system() && bench.record.order.is_none());
    bench.boot_runtime(&[used_disk()]);
    assert_eq!(bench.told_to_install(), None, "the order to wipe went with the VM");
    bench.boot_runtime(&[blank_disk()]);
    bench.start(bench.told_to_install().unwrap()).unwrap();
}

#[test]
fn a_member_leaves_its_cluster_without_a_drain_however_often_it_is_destroyed() {
    let mut bench = joined();
    for _ in 0..2 {
        bench.apply(Input::Destroyed);
        assert!(!bench.record.departure(bench.context.clock.now).unwrap().is_drain);
    }
    depart(&mut bench, None);
    assert_eq!((bench.record.standing(), bench.record.has_a_system()), (Some(Standing::Removed), false));
}
