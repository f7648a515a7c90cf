use std::{net::Ipv4Addr, time::Duration};

use super::*;
use crate::{
    cluster::Role,
    facts::InstallId,
    lifecycle::{Seat, SeatId, Standing},
};

const CLIENT: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 200);
const BOTH: Fronts = Fronts { api: Some(Ipv4Addr::new(10, 0, 1, 2)), ingress: Some(Ipv4Addr::new(10, 0, 1, 3)) };

fn backend(number: u8) -> Backend {
    let (machine, address) = (format!("m{number}").parse().unwrap(), Some(Ipv4Addr::new(10, 0, 1, number)));
    Backend { machine, address, is_backup: false }
}

fn healthy(is_sticky: bool, backends: &[Backend]) -> Pool {
    let mut pool = Pool::new(is_sticky);
    pool.replace(backends);
    for backend in backends {
        assert_eq!(pool.record(backend, Outcome::Passed), Some(Change::Joined(backend.clone())));
    }
    pool
}

fn order(pool: &mut Pool, client: Ipv4Addr) -> String {
    pool.candidates(client).iter().map(|it| it.machine.as_str()).collect::<Vec<_>>().join(" ")
}

fn failure() -> Outcome {
    Outcome::Failed("/readyz answers 500".into())
}

fn listeners_of(services: &[Service], fronts: Fronts, duties: &[Duty]) -> Vec<Listener> {
    let member = |(duty, Backend { machine, address, .. }): (&Duty, _)| Member { machine, duty: *duty, address };
    let members: Vec<_> = duties.iter().zip((1..).map(backend)).map(member).collect();
    listeners(&"prod".parse().unwrap(), services, fronts, &members, &["10.0.1.0/24".parse().unwrap()])
}

fn outline(listeners: &[Listener]) -> Vec<String> {
    let name = |it: &Backend| format!(" {}{}", it.machine, if it.is_backup { "?" } else { "" });
    listeners.iter().map(|it| format!("{}{}", it.address, it.backends.iter().map(name).collect::<String>())).collect()
}

#[test]
fn ingress_goes_to_the_workers_or_else_the_control_planes() {
    let with_worker = listeners_of(KUBEADM, BOTH, &[Duty::ControlPlane, Duty::Worker]);
    assert_eq!(outline(&with_worker), ["10.0.1.2:6443 m1", "10.0.1.3:80 m2", "10.0.1.3:443 m2"]);
    let compact = listeners_of(KUBEADM, Fronts { api: None, ..BOTH }, &[Duty::ControlPlane; 2]);
    assert_eq!(outline(&compact), ["10.0.1.3:80 m1 m2", "10.0.1.3:443 m1 m2"]);
}

#[test]
fn openshift_has_its_bootstrap_as_a_backup_and_keeps_ignition_inside() {
    let all = listeners_of(OPENSHIFT, BOTH, &[Duty::Bootstrap, Duty::ControlPlane]);
    assert_eq!(outline(&all), ["10.0.1.2:6443 m1? m2", "10.0.1.2:22623 m1? m2", "10.0.1.3:80 m2", "10.0.1.3:443 m2"]);
    let admitted = |client: Ipv4Addr| all.iter().map(|it| it.admits(client)).collect::<Vec<_>>();
    assert_eq!(admitted(CLIENT), [true; 4]);
    assert_eq!(admitted([10, 0, 2, 9].into()), [true, false, true, true]);
}

#[test]
fn connections_take_turns_and_a_backup_comes_last() {
    let mut pool = healthy(false, &[Backend { is_backup: true, ..backend(9) }, backend(1), backend(2)]);
    assert_eq!([(); 3].map(|()| order(&mut pool, CLIENT)), ["m1 m2 m9", "m2 m1 m9", "m1 m2 m9"]);
    pool.record(&backend(1), Outcome::Refused);
    pool.record(&backend(2), Outcome::Refused);
    assert_eq!(order(&mut pool, CLIENT), "m9");
}

#[test]
fn a_sticky_client_moves_only_when_its_own_backend_leaves() {
    let mut pool = healthy(true, &[1, 2, 3].map(backend));
    let homes = |pool: &mut Pool| -> Vec<Backend> {
        (0..=255).map(|host| pool.candidates([10, 9, 9, host].into()).remove(0)).collect()
    };
    let before = homes(&mut pool);
    assert!([1, 2, 3].map(backend).iter().all(|it| before.iter().filter(|home| *home == it).count() > 50));
    pool.record(&backend(2), Outcome::Refused);
    assert!(before.iter().zip(homes(&mut pool)).all(|(old, new)| (*old == new) == (*old != backend(2))));
}

#[test]
fn three_failures_in_a_row_or_one_refusal_take_a_backend_out() {
    let mut pool = healthy(false, &[1, 2].map(backend));
    for outcome in [failure(), failure(), Outcome::Passed, failure(), failure()] {
        assert_eq!(pool.record(&backend(1), outcome), None);
    }
    assert_eq!(pool.record(&backend(1), failure()), Some(Change::Left(backend(1), "/readyz answers 500".into())));
    assert!(matches!(pool.record(&backend(2), Outcome::Refused), Some(Change::Left(..))));
    assert_eq!(pool.record(&backend(2), Outcome::Refused), None);
    assert_eq!(order(&mut pool, CLIENT), "");
    assert!((PROBE_PAUSE + PROBE_TIMEOUT) * FAILURES_TO_LEAVE.into() < Duration::from_secs(30));
}

#[test]
fn an_empty_pool_is_eager_and_a_working_one_wants_two_passes() {
    let mut pool = Pool::new(false);
    pool.replace(&[1, 2].map(backend));
    assert_eq!([1, 2].map(|number| pool.record(&backend(number), Outcome::Refused)), [None, None]);
    assert!(pool.pause() < Duration::from_secs(1));
    assert_eq!(pool.record(&backend(1), Outcome::Passed), Some(Change::Joined(backend(1))));
    assert_eq!(pool.pause(), PROBE_PAUSE);
    for outcome in [Outcome::Passed, failure(), Outcome::Passed] {
        assert_eq!(pool.record(&backend(2), outcome), None);
    }
    assert_eq!(pool.record(&backend(2), Outcome::Passed), Some(Change::Joined(backend(2))));
}

#[test]
fn a_backend_that_moves_starts_anew_and_the_others_keep_their_health() {
    let mut pool = healthy(false, &[1, 2].map(backend));
    let moved = Backend { address: Some([10, 0, 1, 77].into()), ..backend(2) };
    let changes = pool.replace(&[backend(1), moved, Backend { address: None, ..backend(3) }]);
    assert_eq!(changes, [Change::Left(backend(2), "its address has changed".into())]);
    assert_eq!(pool.record(&backend(2), Outcome::Passed), None);
    assert_eq!(order(&mut pool, CLIENT), "m1");
    assert!(pool.backends()[2].1.reason().unwrap().contains("no address"));
}

#[test]
fn an_old_cluster_keeps_the_vip_until_the_new_one_begins() {
    let seat = |cluster: &str, standing| Seat {
        cluster: cluster.parse().unwrap(),
        role: Role::ControlPlane,
        id: SeatId(InstallId(1)),
        standing,
        since: jiff::Timestamp::UNIX_EPOCH,
        was_admitted: false,
        follows: None,
        trouble: None,
    };
    let (one, two) = (backend(1).machine, backend(2).machine);
    let is_out = |first: Standing, second: Seat| {
        let out = outsiders(&"prod".parse().unwrap(), &[(&one, &seat("prod", first)), (&two, &second)]);
        [&one, &two].map(|name| out.contains(name))
    };
    assert_eq!(is_out(Standing::Dismissed, seat("prod", Standing::Dismissed)), [false, false]);
    assert_eq!(is_out(Standing::Founding, seat("prod", Standing::Dismissed)), [false, true]);
    assert_eq!(is_out(Standing::Member, seat("prod", Standing::Draining)), [false, false]);
    assert_eq!(is_out(Standing::Member, seat("prod", Standing::Removing)), [false, true]);
    assert_eq!(is_out(Standing::Member, seat("test", Standing::Member)), [false, true]);
}
