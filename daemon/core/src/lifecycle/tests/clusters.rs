//! A model of three control planes and two workers, interrupted at every step in every way.
//!
//! Every decision is made from the records alone, so muster's own death is only the loss of its tries.

use super::*;
use crate::{
    cluster::{Candidate, ClusterRecord, Founded, Role, Roll, Turn},
    name::ClusterName,
};

const NAMES: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];

/// kubeadm on one machine. The number is that of the cluster which it makes or joins.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kubeadm {
    Unused,
    Running(u32),
    Done(u32),
}

#[derive(Debug, Clone, Copy)]
enum Mishap {
    /// Whatever muster had found out and not stored is lost.
    MusterDies,
    KubeadmFails(usize),
    /// kubeadm goes on.
    DeadlinePasses(usize),
    Reinstall(usize),
    ReinstallCancelled(usize),
    Replace(usize),
    Rebuild,
}

struct Computer {
    bench: Bench,
    role: Role,
    is_on: bool,
    kubeadm: Kubeadm,
    ran_for: Option<SeatId>,
    /// muster has seen kubeadm succeed, and has yet to store that.
    has_succeeded: bool,
}

struct Lab {
    name: ClusterName,
    cluster: ClusterRecord,
    computers: Vec<Computer>,
    /// How many clusters `kubeadm init` has begun.
    inits: u32,
    /// The one of which muster has the kubeconfig.
    known: u32,
    /// That cluster's.
    etcd: Vec<usize>,
}

impl Lab {
    fn new() -> Self {
        let computer = |name: &str| {
            let mut bench = Bench { is_stored: false, ..Bench::new() };
            (bench.context.declared.name, bench.context.declared.in_cluster) = (name.parse().unwrap(), true);
            let role = if name.starts_with("cp") { Role::ControlPlane } else { Role::Worker };
            Computer { bench, role, is_on: false, kubeadm: Kubeadm::Unused, ran_for: None, has_succeeded: false }
        };
        let (name, computers) = ("prod".parse().unwrap(), NAMES.map(computer).into());
        Self { name, cluster: ClusterRecord::default(), computers, inits: 0, known: 0, etcd: Vec::new() }
    }

    fn tell(&mut self, index: usize, input: SeatInput) {
        self.computers[index].bench.apply(Input::Seat(input));
    }

    fn usher(&mut self) {
        let candidates = self.computers.iter().map(|it| Candidate {
            name: &it.bench.context.declared.name,
            role: Some(it.role),
            record: &it.bench.record,
            serves_api: it.role == Role::ControlPlane && it.kubeadm != Kubeadm::Unused,
        });
        let (cluster, record) = (&self.name, Some(&self.cluster));
        let roll = Roll {
            cluster,
            record,
            candidates: candidates.collect(),
            is_endpoint_taken: false,
            clusters: vec![cluster],
        };
        let index_of = |name: &MachineName| NAMES.iter().position(|known| *known == name.as_str()).unwrap();
        for (index, role, turn) in
            Vec::from_iter(roll.turns().into_iter().map(|(name, role, turn)| (index_of(name), role, turn)))
        {
            let input = match turn {
                Turn::Wait(_) => continue,
                turn => SeatInput::Called { cluster: self.name.clone(), role, founds: turn == Turn::Found },
            };
            self.tell(index, input);
        }
    }

    /// The smallest thing that muster, the machine or its operator would do next.
    fn step(&mut self, index: usize) {
        let computer = &mut self.computers[index];
        let (record, now) = (computer.bench.record.clone(), computer.bench.context.clock.now);
        if let Some(departure) = record.departure(now) {
            if !departure.is_drain {
                self.etcd.retain(|member| *member != index);
            }
            let end = if self.cluster.founded.is_some() { DepartureEnd::Done } else { DepartureEnd::Moot };
            return self.tell(index, SeatInput::Departed { departure, end });
        }
        let bench = &mut computer.bench;
        match record.state {
            _ if !computer.is_on => {}
            State::Pending => {
                (computer.kubeadm, computer.ran_for, computer.has_succeeded) = (Kubeadm::Unused, None, false);
                bench.boot_runtime(&[if record.install.is_some() { used_disk() } else { blank_disk() }]);
                bench.start(bench.told_to_install().unwrap()).unwrap();
                assert!(!self.etcd.contains(&index), "a member of etcd was wiped");
                bench.post("completed");
            }
            State::Rebooting => drop(bench.answer_as(record.install.unwrap().id, false)),
            State::Installed => drop(bench.apply(Input::Tick)),
            State::Failed => drop(bench.apply(Input::Resume)),
            State::Joining if record.called.is_some() => self.join(index, record.seat.unwrap()),
            _ => {}
        }
    }

    fn join(&mut self, index: usize, seat: Seat) {
        let founds = seat.standing == Standing::Founding;
        let computer = &mut self.computers[index];
        match computer.kubeadm {
            Kubeadm::Done(_) if seat.may_reset(computer.ran_for) => computer.kubeadm = Kubeadm::Unused,
            Kubeadm::Running(cluster) => computer.kubeadm = Kubeadm::Done(cluster),
            Kubeadm::Done(cluster) if seat.standing == Standing::Member => {
                assert_eq!(cluster, self.known, "a node of another cluster passed for one of this");
                computer.bench.work(Outcome::Joined);
            }
            Kubeadm::Done(cluster) if std::mem::take(&mut computer.has_succeeded) => {
                if founds {
                    assert_eq!(self.cluster.founded, None, "a second cluster was made");
                    let (at, by) = (Timestamp::UNIX_EPOCH, computer.bench.context.declared.name.clone());
                    self.cluster.founded = Some(Founded {
                        at,
                        by,
                        kubeconfig: Secret::new(String::new()),
                        pod_subnet: Default::default(),
                        api_vip: None,
                        applied: Vec::new(),
                    });
                    (self.known, self.etcd) = (cluster, vec![index]);
                }
                self.tell(index, SeatInput::Admitted(seat.id));
            }
            Kubeadm::Done(_) => computer.has_succeeded = true,
            Kubeadm::Unused => self.begin_kubeadm(index, &seat, founds),
        }
    }

    fn begin_kubeadm(&mut self, index: usize, seat: &Seat, founds: bool) {
        assert_eq!(founds, self.cluster.founded.is_none());
        if seat.role == Role::ControlPlane {
            for (other, computer) in self.computers.iter().enumerate().filter(|(_, it)| it.role == Role::ControlPlane) {
                assert!(!founds || computer.kubeadm == Kubeadm::Unused, "two clusters answer at one endpoint");
                let is_joining = matches!(computer.kubeadm, Kubeadm::Running(_)) && self.etcd.contains(&other);
                assert!(!is_joining, "two control planes join at once");
            }
            self.etcd.retain(|member| *member != index);
            self.etcd.extend((!founds).then_some(index));
        }
        self.inits += u32::from(founds);
        let computer = &mut self.computers[index];
        (computer.kubeadm, computer.ran_for) =
            (Kubeadm::Running(if founds { self.inits } else { self.known }), Some(seat.id));
    }

    /// As the daemon does, it keeps the last member of etcd.
    fn can_spare(&self, index: usize) -> bool {
        let is_other_member =
            |other: &usize| *other != index && self.computers[*other].bench.record.standing() == Some(Standing::Member);
        self.computers[index].bench.record.install.is_some()
            && (!self.etcd.contains(&index) || self.etcd.iter().any(is_other_member))
    }

    fn suffer(&mut self, mishap: Mishap) {
        match mishap {
            Mishap::MusterDies => self.computers.iter_mut().for_each(|computer| computer.has_succeeded = false),
            Mishap::KubeadmFails(index) => {
                let computer = &mut self.computers[index];
                if matches!(computer.kubeadm, Kubeadm::Running(_)) && computer.bench.record.called.is_some() {
                    computer.kubeadm = Kubeadm::Unused;
                    computer.bench.work(Outcome::Failed { step: Step::Join, cause: "no".into(), log: Vec::new() });
                }
            }
            Mishap::DeadlinePasses(index) => drop(self.computers[index].bench.pass(Duration::from_mins(21))),
            Mishap::Reinstall(index) | Mishap::ReinstallCancelled(index) if self.can_spare(index) => {
                self.computers[index].bench.apply(Input::Order { wipe: true });
                if matches!(mishap, Mishap::ReinstallCancelled(_)) {
                    while self.computers[index].bench.record.seat.as_ref().is_some_and(Seat::is_leaving) {
                        self.step(index);
                    }
                    self.computers[index].bench.apply(Input::Cancel);
                }
            }
            Mishap::Replace(index) if self.can_spare(index) => {
                let computer = &mut self.computers[index];
                computer.kubeadm = Kubeadm::Unused;
                computer.bench.context.declared.cards[0] =
                    format!("02{:010x}", computer.bench.context.fresh_id.0).parse().unwrap();
                self.tell(index, SeatInput::Replaced);
            }
            Mishap::Rebuild => {
                (self.cluster, self.etcd) = (ClusterRecord::default(), Vec::new());
                for index in 0..NAMES.len() {
                    self.tell(index, SeatInput::Dismissed);
                    self.computers[index].bench.apply(Input::Order { wipe: true });
                }
            }
            Mishap::Reinstall(_) | Mishap::ReinstallCancelled(_) | Mishap::Replace(_) => {}
        }
    }

    /// Machines are switched on in this order, a round apart. Returns the steps that it took.
    fn run(order: [usize; 5], mishaps: &[(usize, Mishap)]) -> (Self, usize) {
        let mut lab = Self::new();
        for count in 0..1000 {
            mishaps.iter().filter(|(at, _)| *at == count).for_each(|(_, mishap)| lab.suffer(*mishap));
            lab.computers[order[(count / order.len()).min(order.len() - 1)]].is_on = true;
            lab.usher();
            lab.step(order[count % order.len()]);
            let is_whole = lab.computers.iter().all(|computer| computer.bench.record.state == State::Joined);
            if is_whole && mishaps.iter().all(|(at, _)| *at <= count) {
                assert_eq!(lab.etcd.len(), 3, "{mishaps:?}");
                return (lab, count);
            }
        }
        panic!("stuck after {mishaps:?}: {:#?}", Vec::from_iter(lab.computers.iter().map(|it| it.bench.status())));
    }
}

fn every_mishap() -> Vec<Mishap> {
    let of_one =
        [Mishap::KubeadmFails, Mishap::DeadlinePasses, Mishap::Reinstall, Mishap::ReinstallCancelled, Mishap::Replace];
    let each = of_one.into_iter().flat_map(|mishap| (0..4).map(mishap));
    each.chain([Mishap::MusterDies, Mishap::Rebuild]).collect()
}

#[test]
fn in_any_order_exactly_one_machine_makes_the_cluster() {
    let digits = |number: usize| std::array::from_fn(|place| number / 5_usize.pow(place as u32) % 5);
    let orders =
        (0..5_usize.pow(5)).map(digits).filter(|order: &[usize; 5]| (0..5).all(|index| order.contains(&index)));
    assert_eq!(orders.map(|order| Lab::run(order, &[]).0.inits).collect::<Vec<_>>(), [1; 120]);
}

#[test]
fn control_planes_keep_their_order_whatever_happens_at_whichever_step() {
    let order = [3, 1, 0, 2, 4];
    for at in 0..=Lab::run(order, &[]).1 + 1 {
        for mishap in every_mishap() {
            let inits = Lab::run(order, &[(at, mishap)]).0.inits;
            let is_harmless =
                matches!(mishap, Mishap::MusterDies | Mishap::DeadlinePasses(_) | Mishap::ReinstallCancelled(_));
            assert!(inits == 1 || (inits == 2 && !is_harmless), "{inits} inits after {mishap:?} at {at}");
        }
    }
}

#[test]
fn and_when_several_things_happen() {
    let (mishaps, mut seed) = (every_mishap(), 6_u64);
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    for _ in 0..300 {
        Lab::run([0, 4, 2, 1, 3], &[(); 4].map(|()| (below(100), mishaps[below(mishaps.len())])));
    }
}

#[test]
fn two_rebuilds_in_a_row_leave_only_the_last_cluster() {
    for second in [101, 130, 200] {
        let (lab, _) = Lab::run([0, 1, 2, 3, 4], &[(100, Mishap::Rebuild), (second, Mishap::Rebuild)]);
        assert!(lab.inits > 1 && lab.computers.iter().all(|computer| computer.kubeadm == Kubeadm::Done(lab.inits)));
    }
}
