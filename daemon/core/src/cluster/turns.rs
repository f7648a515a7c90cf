//! Whose turn it is: one machine makes a cluster, control planes follow one at a time, workers all at once.
//!
//! A turn is the seat in a machine's record. So whatever interrupts a control plane, it keeps its turn until
//! kubeadm has succeeded or muster has taken it out again.

use std::fmt;

use super::{ClusterRecord, Role};
use crate::{
    lifecycle::{Record, Seat, Standing, State},
    name::{ClusterName, MachineName},
};

/// A machine that is declared in the cluster, or has a seat there.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a MachineName,
    /// `None` where it is no longer declared in this cluster.
    pub role: Option<Role>,
    pub record: &'a Record,
    /// Something answers there as an API server does. It matters only before the cluster is made.
    pub serves_api: bool,
}

pub struct Roll<'a> {
    pub cluster: &'a ClusterName,
    /// `None` for a cluster that muster does not make.
    pub record: Option<&'a ClusterRecord>,
    pub candidates: Vec<Candidate<'a>>,
    /// An API server answers at an endpoint that muster does not hold.
    pub is_endpoint_taken: bool,
    /// Those in which a seat still means something.
    pub clusters: Vec<&'a ClusterName>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Turn {
    Found,
    Join,
    Wait(Ahead),
}

/// What comes before a machine's turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ahead {
    Destroyed(ClusterName),
    NoControlPlane(ClusterName),
    Unborn,
    Founder(MachineName),
    Joiner(MachineName),
    Failed(MachineName),
    Leaver(MachineName),
    OwnDeparture(Option<String>),
    OtherSeat { name: MachineName, cluster: ClusterName, role: Role },
    OldApiServer { name: MachineName, is_ordered: bool },
    TakenEndpoint,
}

impl<'a> Roll<'a> {
    /// For each machine that awaits its call. At most one control plane is called.
    pub fn turns(&self) -> Vec<(&'a MachineName, Role, Turn)> {
        let mut waiting: Vec<_> = self.candidates.iter().filter(|it| it.record.awaits_call()).collect();
        waiting.sort_by_key(|it| (it.record.since, it.name));
        let mut called: Option<(&MachineName, bool)> = None;
        let turn_of = |candidate: &Candidate<'a>| {
            let role = candidate.role?;
            let turn = match (self.turn(candidate, role), called) {
                (turn @ Turn::Wait(_), _) => turn,
                (turn, _) if role == Role::Worker || self.is_member(candidate) => turn,
                (_, Some((first, true))) => Turn::Wait(Ahead::Founder(first.clone())),
                (_, Some((first, false))) => Turn::Wait(Ahead::Joiner(first.clone())),
                (turn, None) => {
                    called = Some((candidate.name, turn == Turn::Found));
                    turn
                }
            };
            Some((candidate.name, role, turn))
        };
        waiting.into_iter().filter_map(turn_of).collect()
    }

    fn turn(&self, candidate: &Candidate, role: Role) -> Turn {
        if let Some(ahead) = self.own_obstacle(candidate, role) {
            return Turn::Wait(ahead);
        }
        let Some(record) = self.record else { return Turn::Join };
        let others = || self.control_planes().filter(|(other, _)| other.name != candidate.name);
        let leaver = others().find(|(_, seat)| seat.is_leaving()).map(|(other, _)| Ahead::Leaver(other.name.clone()));
        let is_busy = |seat: &Seat| seat.is_held() && (seat.standing != Standing::Member || record.founded.is_none());
        let holder = others().find(|(_, seat)| is_busy(seat)).map(|(other, _)| match other.record.state {
            State::Failed => Ahead::Failed(other.name.clone()),
            _ if record.founded.is_none() => Ahead::Founder(other.name.clone()),
            _ => Ahead::Joiner(other.name.clone()),
        });
        let ahead = match (&record.founded, role) {
            _ if record.destroyed => Some(Ahead::Destroyed(self.cluster.clone())),
            (Some(_), Role::Worker) => None,
            (Some(_), Role::ControlPlane) if self.is_member(candidate) => None,
            (Some(_), Role::ControlPlane) => leaver.or(holder),
            (None, Role::Worker) if self.declared_control_planes().next().is_none() => {
                Some(Ahead::NoControlPlane(self.cluster.clone()))
            }
            (None, Role::Worker) => holder.or(Some(Ahead::Unborn)),
            (None, Role::ControlPlane) => holder.or(leaver).or_else(|| self.old_cluster(candidate)),
        };
        ahead.map_or(if record.founded.is_some() { Turn::Join } else { Turn::Found }, Turn::Wait)
    }

    fn own_obstacle(&self, candidate: &Candidate, role: Role) -> Option<Ahead> {
        let seat = candidate.record.seat.as_ref()?;
        let is_other = seat.cluster != *self.cluster || seat.role != role;
        // A worker that never got in has nothing to lose there.
        let counts = seat.standing == Standing::Member || (seat.is_held() && seat.role == Role::ControlPlane);
        if seat.is_leaving() {
            return Some(Ahead::OwnDeparture(seat.trouble.clone()));
        }
        (is_other && counts && self.clusters.contains(&&seat.cluster)).then(|| Ahead::OtherSeat {
            name: candidate.name.clone(),
            cluster: seat.cluster.clone(),
            role: seat.role,
        })
    }

    /// Two clusters must never answer at one endpoint. A machine that runs the old one can only bring that back.
    fn old_cluster(&self, candidate: &Candidate) -> Option<Ahead> {
        if candidate.serves_api || candidate.record.standing() == Some(Standing::Founding) {
            return None;
        }
        let running = self.declared_control_planes().find(|other| other.serves_api);
        running
            .map(|other| Ahead::OldApiServer { name: other.name.clone(), is_ordered: other.record.order.is_some() })
            .or(self.is_endpoint_taken.then_some(Ahead::TakenEndpoint))
    }

    fn is_member(&self, candidate: &Candidate) -> bool {
        self.record.is_some_and(|record| record.founded.is_some())
            && self.seat_of(candidate).is_some_and(|seat| seat.standing == Standing::Member)
    }

    fn seat_of<'c>(&self, candidate: &Candidate<'c>) -> Option<&'c Seat> {
        candidate.record.seat.as_ref().filter(|seat| seat.cluster == *self.cluster)
    }

    fn control_planes(&self) -> impl Iterator<Item = (&Candidate<'a>, &'a Seat)> {
        let seated = self.candidates.iter().filter_map(|candidate| Some((candidate, self.seat_of(candidate)?)));
        seated.filter(|(_, seat)| seat.role == Role::ControlPlane)
    }

    fn declared_control_planes(&self) -> impl Iterator<Item = &Candidate<'a>> {
        self.candidates.iter().filter(|candidate| candidate.role == Some(Role::ControlPlane))
    }
}

impl fmt::Display for Ahead {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Destroyed(cluster) => write!(
                out,
                "its cluster is destroyed; run `muster cluster create {cluster}` or `muster cluster rebuild {cluster} --wipe`"
            ),
            Self::NoControlPlane(cluster) => {
                write!(out, "cluster {cluster} has no control plane; give a machine role = \"control-plane\"")
            }
            Self::Unborn => write!(out, "no control plane of its cluster is ready to make it yet"),
            Self::Founder(name) => write!(out, "{name} is making the cluster"),
            Self::Joiner(name) => write!(out, "control planes join one at a time, and {name} is joining"),
            Self::Failed(name) => write!(
                out,
                "the control plane {name} has failed halfway; run `muster resume {name}`, or reinstall or replace it"
            ),
            Self::Leaver(name) => write!(out, "the control plane {name} is leaving the cluster"),
            Self::OwnDeparture(None) => write!(out, "its old node is still being removed"),
            Self::OwnDeparture(Some(trouble)) => {
                write!(out, "its old node is still being removed; last try: {trouble}")
            }
            Self::OtherSeat { name, cluster, role } => {
                write!(out, "it is still a {role} of cluster {cluster}; `muster install {name} --wipe` moves it")
            }
            Self::OldApiServer { name, is_ordered: true } => {
                write!(out, "{name} still runs the API server of the old cluster; restart it into its reinstall")
            }
            Self::OldApiServer { name, is_ordered: false } => write!(
                out,
                "{name} runs the API server of an earlier cluster; switch it off, or keep that cluster with \
                 `muster resume {name} --from join`"
            ),
            Self::TakenEndpoint => {
                write!(
                    out,
                    "an API server already answers at the cluster's endpoint; stop it, or choose another address"
                )
            }
        }
    }
}
