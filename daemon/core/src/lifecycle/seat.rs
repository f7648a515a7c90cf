//! A machine's place in a cluster: how it gets one, and how it gives it up before its disk is written.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Change, Note, Record, Refusal, State, Step};
use crate::{cluster::Role, facts::InstallId, name::ClusterName, text::printable};

/// Stored before kubeadm runs, so that muster knows of everything that a cluster may hold of a machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    /// The configuration may since have moved the machine to another.
    pub cluster: ClusterName,
    pub role: Role,
    /// The machine keeps it too, and so shows which seat its kubeadm ran for.
    pub id: SeatId,
    pub standing: Standing,
    pub since: Timestamp,
    /// It has been a `Member`.
    pub was_admitted: bool,
    /// The one before this, if muster has taken that out of a cluster.
    pub follows: Option<RemovedSeat>,
    /// Why it has not left yet.
    pub trouble: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedSeat {
    id: SeatId,
    was_admitted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeatId(pub InstallId);

impl std::fmt::Display for SeatId {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// It alone may run `kubeadm init`.
    Founding,
    Joining,
    /// kubeadm has succeeded.
    Member,
    /// Undone if the order ends.
    Draining,
    /// Its etcd member and its Node are to go, whatever becomes of the order.
    Removing,
    /// As that, for a worker whose install need not wait.
    Abandoned,
    Removed,
    /// Its cluster was destroyed or rebuilt. It joins none by itself.
    Dismissed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SeatInput {
    /// Its turn has come.
    Called {
        cluster: ClusterName,
        role: Role,
        founds: bool,
    },
    /// Why it has not.
    Queued(String),
    /// kubeadm has succeeded for this seat.
    Admitted(SeatId),
    /// What came of a try at its departure.
    Departed {
        departure: Departure,
        end: DepartureEnd,
    },
    /// etcd has it as a member, of which muster had no record.
    Found(ClusterName),
    /// `muster install --force`.
    SkipDrain,
    /// `muster machine replace`.
    Replaced,
    Dismissed,
    /// `muster cluster create`.
    Recalled,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DepartureEnd {
    Done,
    /// muster knows no such cluster, so nothing was taken out of one.
    Moot,
    Trouble(String),
}

/// What is to be done in a cluster for a machine that leaves. It can be repeated, and dropped at any point.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Departure {
    pub cluster: ClusterName,
    pub role: Role,
    /// As opposed to its removal.
    pub is_drain: bool,
    seat: SeatId,
}

impl Seat {
    /// Whether its cluster may be counting on it.
    pub fn is_held(&self) -> bool {
        matches!(self.standing, Standing::Founding | Standing::Joining | Standing::Member)
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.standing, Standing::Draining | Standing::Removing | Standing::Abandoned)
    }

    /// Whether what kubeadm has left on the machine is known to be dead. `ran_for` is the seat that it shows.
    pub fn may_reset(&self, ran_for: Option<SeatId>) -> bool {
        ran_for != Some(self.id) && self.follows.is_some_and(|it| it.was_admitted || ran_for == Some(it.id))
    }

    /// For a status.
    pub(super) fn departure_in_words(&self) -> String {
        let what = match (self.standing, self.role) {
            (Standing::Draining, _) => "draining its node in",
            (_, Role::ControlPlane) => "removing its etcd member and its Node from",
            (_, Role::Worker) => "removing its Node from",
        };
        let trouble = self.trouble.as_ref().map(|trouble| format!("; last try: {trouble}")).unwrap_or_default();
        format!("{what} cluster {}{trouble}", self.cluster)
    }
}

impl Record {
    pub fn standing(&self) -> Option<Standing> {
        self.seat.as_ref().map(|seat| seat.standing)
    }

    /// Nothing is written until this is over.
    pub fn must_leave_first(&self) -> bool {
        matches!(self.standing(), Some(Standing::Draining | Standing::Removing))
    }

    pub fn awaits_call(&self) -> bool {
        self.state == State::Joining && self.called.is_none()
    }

    pub fn departure(&self, now: Timestamp) -> Option<Departure> {
        let seat = self.seat.as_ref().filter(|seat| seat.is_leaving())?;
        let is_drain = seat.standing == Standing::Draining;
        let is_ordered = self.order.as_ref().is_some_and(|order| now < order.expires);
        (is_ordered || !is_drain).then(|| Departure {
            cluster: seat.cluster.clone(),
            role: seat.role,
            is_drain,
            seat: seat.id,
        })
    }
}

impl Change<'_> {
    pub(super) fn seat_input(&mut self, input: SeatInput) -> Result<(), Refusal> {
        match input {
            SeatInput::Called { cluster, role, founds } => self.called(cluster, role, founds),
            SeatInput::Queued(why) if self.record.awaits_call() => self.trouble(&why),
            SeatInput::Queued(_) => {}
            SeatInput::Admitted(id) => {
                if !self.record.seat.as_ref().is_some_and(|seat| seat.id == id && seat.is_held()) {
                    return Err(Refusal::Unseated(self.declared.name.clone()));
                }
                self.stand(Standing::Member);
            }
            SeatInput::Departed { departure, end } => self.departed(&departure, end),
            SeatInput::Found(cluster) => {
                self.take_seat(cluster, Role::ControlPlane, Standing::Joining, None);
                self.stand(Standing::Member);
            }
            SeatInput::SkipDrain if self.record.must_leave_first() => self.leave_without_drain(),
            SeatInput::SkipDrain => {}
            SeatInput::Replaced => self.replaced()?,
            SeatInput::Dismissed => self.dismissed(),
            SeatInput::Recalled => self.recall(),
        }
        Ok(())
    }

    fn called(&mut self, cluster: ClusterName, role: Role, founds: bool) {
        if !self.record.awaits_call() || self.record.seat.as_ref().is_some_and(Seat::is_leaving) {
            return;
        }
        self.record.called = Some(self.now);
        if self.record.trouble.take().is_some() && !founds {
            self.notes.push(Note::Called);
        }
        let earlier = self.record.seat.as_ref();
        let is_same = |seat: &Seat| seat.is_held() && seat.cluster == cluster && seat.role == role;
        if earlier.is_some_and(|seat| is_same(seat) && founds == (seat.standing == Standing::Founding)) {
            return;
        }
        // A first control plane's disk may hold the only copy of a cluster.
        let removed = earlier.filter(|seat| seat.standing == Standing::Removed && !founds);
        let follows = removed.map(|seat| RemovedSeat { id: seat.id, was_admitted: seat.was_admitted });
        if founds {
            self.notes.push(Note::Founding(cluster.clone()));
        }
        self.take_seat(cluster, role, if founds { Standing::Founding } else { Standing::Joining }, follows);
    }

    fn take_seat(&mut self, cluster: ClusterName, role: Role, standing: Standing, follows: Option<RemovedSeat>) {
        let (id, since) = (SeatId(self.context.fresh_id), self.now);
        self.record.seat =
            Some(Seat { cluster, role, id, standing, since, was_admitted: false, follows, trouble: None });
    }

    fn stand(&mut self, standing: Standing) {
        let Some(seat) = self.record.seat.as_mut().filter(|seat| seat.standing != standing) else { return };
        let was_leaving = seat.is_leaving();
        (seat.standing, seat.since, seat.trouble) = (standing, self.now, None);
        seat.was_admitted |= standing == Standing::Member;
        if seat.is_leaving() && !was_leaving {
            self.notes.push(Note::Leaving(seat.departure_in_words()));
        }
    }

    pub(super) fn leave_without_drain(&mut self) {
        match self.record.seat.as_ref().filter(|seat| seat.is_held() || seat.is_leaving()).map(|seat| seat.role) {
            Some(Role::ControlPlane) => self.stand(Standing::Removing),
            Some(Role::Worker) => self.stand(Standing::Abandoned),
            None => {}
        }
    }

    fn departed(&mut self, departure: &Departure, end: DepartureEnd) {
        if self.record.departure(self.now).as_ref() != Some(departure) {
            return;
        }
        match end {
            DepartureEnd::Trouble(trouble) => {
                let trouble = printable(&trouble, 500);
                let before = self.record.seat.as_mut().and_then(|seat| seat.trouble.replace(trouble.clone()));
                if before.as_ref() != Some(&trouble) {
                    self.notes.push(Note::Trouble(trouble));
                }
            }
            DepartureEnd::Moot => self.record.seat = None,
            DepartureEnd::Done if departure.is_drain => self.stand(Standing::Removing),
            DepartureEnd::Done => {
                self.stand(Standing::Removed);
                self.notes.push(Note::Left(departure.cluster.clone()));
            }
        }
    }

    /// The name now stands for a computer of which nothing is known.
    fn replaced(&mut self) -> Result<(), Refusal> {
        if self.record.install.is_some() && !self.record.installed_under_other_cards {
            return Err(Refusal::NotReplaced(self.declared.name.clone()));
        }
        self.leave_without_drain();
        let Record { seat, cards, facts, .. } = std::mem::take(&mut self.record);
        let seat = seat.filter(|seat| seat.standing != Standing::Dismissed);
        self.record = Record { seat, cards, facts, since: Some(self.now), ..Record::default() };
        self.notes.insert(0, Note::Replaced);
        Ok(())
    }

    fn dismissed(&mut self) {
        let Some(seat) = self.record.seat.as_ref().filter(|seat| seat.is_held() || seat.is_leaving()) else { return };
        self.notes.push(Note::Dismissed(seat.cluster.clone()));
        // What runs on it now was never in that cluster.
        if self.record.install.as_ref().is_none_or(|install| !install.completed) {
            self.record.seat = None;
            return;
        }
        self.stand(Standing::Dismissed);
        let is_node = |state| matches!(state, State::Joining | State::Joined);
        if let Some(order) = self.record.order.as_mut().filter(|order| is_node(order.prior_state)) {
            order.prior_state = State::Installed;
        }
        if is_node(self.record.state) {
            self.enter(State::Installed);
        }
    }

    pub(super) fn recall(&mut self) {
        self.record.seat.take_if(|seat| seat.standing == Standing::Dismissed);
    }

    pub(super) fn seat_is_overwritten(&mut self) {
        self.record.seat.take_if(|seat| matches!(seat.standing, Standing::Removed | Standing::Dismissed));
        self.leave_without_drain();
    }

    pub(super) fn give_up_drain(&mut self, limit: std::time::Duration) {
        let Some(seat) = &self.record.seat else { return };
        let limit = jiff::SignedDuration::try_from(limit).unwrap_or(jiff::SignedDuration::MAX);
        let cause = format!(
            "spent {limit:#} {}; nothing is written, and `muster resume {}` would uncordon it",
            seat.departure_in_words(),
            self.declared.name
        );
        self.fail(Step::Drain, cause, Vec::new(), false);
    }

    /// After every input, since an order begins and ends in many ways.
    pub(super) fn keep_seat_in_step(&mut self, had_to_leave: bool) {
        let is_to_be_wiped = self.record.order.as_ref().is_some_and(|order| order.wipe);
        match (self.record.standing(), is_to_be_wiped) {
            (Some(Standing::Member), true) => self.stand(Standing::Draining),
            (Some(Standing::Founding | Standing::Joining), true) => self.leave_without_drain(),
            (Some(Standing::Draining), false) => self.stand(Standing::Member),
            _ => {}
        }
        // If the order lapses, a join undoes whatever has been done.
        let is_leaving = self.record.seat.as_ref().is_some_and(Seat::is_leaving);
        if let Some(order) = self.record.order.as_mut().filter(|it| is_leaving && it.prior_state == State::Joined) {
            order.prior_state = if self.declared.in_cluster { State::Joining } else { State::Installed };
        }
        if had_to_leave != self.record.must_leave_first() && self.record.state == State::AwaitingInstall {
            self.plan();
        }
    }
}
