//! A machine that an operator says is installed.

use super::*;

#[test]
fn it_boots_its_disk_and_is_left_alone_until_an_order_to_wipe() {
    for runtime in [Runtime::Ours, Runtime::Custom] {
        let mut bench = Bench::new();
        (bench.context.declared.runtime, bench.context.declared.in_cluster) = (Some(runtime), true);
        assert_eq!(bench.apply(Input::MarkInstalled(None)), State::Installed);
        assert_eq!(bench.netboot(), Netboot::Disk);
        assert_eq!(bench.pass(Duration::from_secs(86_400)), State::Installed);
        assert_eq!(bench.record.work(bench.context.clock.now), None);
        assert!(matches!(bench.try_apply(Input::Order { wipe: false }), Err(Refusal::Written(_))));

        bench.apply(Input::Order { wipe: true });
        assert_eq!(bench.apply(Input::MarkInstalled(None)), State::Pending, "a repeated import undoes no order");
        assert_eq!(bench.netboot(), Netboot::Runtime);
    }
}

#[test]
fn an_installer_that_was_told_to_write_may_no_longer() {
    let mut bench = Bench::new();
    bench.boot_runtime(&[blank_disk()]);
    let id = bench.told_to_install().unwrap();
    bench.apply(Input::MarkInstalled(None));
    assert!(bench.record.attempt.is_none());
    assert!(bench.start(id).is_err());
}

#[test]
fn it_is_taken_up_at_the_address_that_it_has_by_then() {
    let (mut bench, address) = (Bench::new(), Ipv4Addr::new(10, 0, 0, 7));
    bench.context.declared.in_cluster = true;
    bench.apply(Input::MarkInstalled(None));
    assert!(bench.try_apply(Input::ResumeFrom { from: ResumeFrom::Join, address: None }).is_err());
    bench.apply(Input::ResumeFrom { from: ResumeFrom::Join, address: Some(address) });
    assert_eq!(bench.record.ssh_target().unwrap().address, address);
    bench.answer_as(None, false);
    assert_eq!(bench.apply(Input::Tick), State::Joining);
}
