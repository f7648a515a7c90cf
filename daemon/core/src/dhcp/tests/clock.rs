//! A clock that is set forward, as by the first NTP answer after a power cut.

use super::*;

const YEAR: Duration = Duration::from_hours(365 * 24);

fn stored_lease(address: Ipv4Addr, expires: Timestamp) -> Lease {
    Lease { client: ClientId::Mac(mac(1)), address, network: "lab".parse().unwrap(), hostname: None, expires }
}

#[test]
fn a_lease_keeps_the_time_that_it_had_left_and_an_ended_one_stays_ended() {
    let mut bench = Bench::new();
    let (kept, released) = (bench.lease(mac(1)), bench.lease(mac(2)));
    bench.wait(600);
    bench.send(Packet::new(RELEASE, mac(2)).ciaddr(released));
    let offered = bench.offer(mac(3)).unwrap();

    let changes = bench.set_forward(YEAR);
    let until = bench.now + Duration::from_secs(LEASE_SECONDS - 600);
    assert_eq!(changes, [Change::Prolong { address: kept, until }]);
    assert_eq!(bench.lease(mac(4)), released);
    assert_eq!(bench.offer(mac(5)), None);
    assert_eq!(bench.lease(mac(3)), offered);
    bench.wait(LEASE_SECONDS - 600);
    assert_eq!(bench.offer(mac(5)), Some(kept));
}

#[test]
fn a_lease_from_before_the_clock_went_wrong_gains_at_most_one_lease_time() {
    let mut bench = Bench::new();
    let right_time = bench.now + YEAR;
    let (ended, endless, elsewhere) = (ip(100), ip(101), Ipv4Addr::new(10, 9, 9, 9));
    let leases = [(ended, right_time), (endless, right_time + YEAR), (elsewhere, right_time)];
    bench.restart(&leases.map(|(address, end)| (address, stored_lease(address, end))).into());
    let lasting = |address, time| Change::Prolong { address, until: right_time + time };
    assert_eq!(
        bench.set_forward(YEAR),
        [lasting(ended, Duration::from_secs(LEASE_SECONDS)), lasting(elsewhere, Duration::from_hours(24))]
    );
}
