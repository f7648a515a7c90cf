//! A machine of an OpenShift cluster, which can be written only once its cluster has something to write.
//!
//! The cluster grants a berth for one write. It is no order: what may be erased is decided as for any machine.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::{Change, Declared, Note, Progress, Record, Refusal, StartStage, State, Step};
use crate::{name::ClusterName, secret::Secret, text::printable};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Berth {
    pub cluster: ClusterName,
    pub part: Part,
    /// Opens its Ignition to a VM that is cloned, and not netbooted.
    pub token: Secret,
    /// That cluster has been given up since.
    pub is_void: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// With `is_reused`, the order that made it that also makes it a worker afterwards.
    Bootstrap { is_reused: bool },
    /// Written by muster, with its role's Ignition.
    Node,
    /// Netbooted into an agent, which chooses its disk and reports to others.
    Agent,
    /// Booted and written by the cluster's own Ironic.
    Ironic,
}

impl Part {
    pub fn is_handed_over(self) -> bool {
        matches!(self, Self::Agent | Self::Ironic)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BerthInput {
    Granted(Part),
    /// Its cluster is destroyed or rebuilt.
    Withdrawn,
    /// The cluster's installer has it now, at this address. That uses its order up.
    HandedOver(Ipv4Addr),
    /// What that installer says of it.
    Heard(String),
    Failed(String),
    /// That installer has written it.
    Arrived,
    /// It is a Ready node, of which muster has no record.
    Found(Ipv4Addr),
    /// A clone of CoreOS fetches its Ignition.
    Cloned(Ipv4Addr),
}

impl Record {
    /// What its next write makes of it.
    pub fn part(&self, declared: &Declared) -> Option<Part> {
        self.berth.as_ref().filter(|berth| Some(&berth.cluster) == declared.openshift.as_ref()).map(|it| it.part)
    }

    /// What its last write has made of it, in a cluster that still counts.
    pub fn written_part(&self, cluster: &ClusterName) -> Option<Part> {
        self.written_as.as_ref().filter(|berth| berth.cluster == *cluster && !berth.is_void).map(|it| it.part)
    }

    pub fn lacks_berth(&self, declared: &Declared) -> bool {
        declared.openshift.is_some() && self.part(declared).is_none()
    }

    /// Whether it could be written, if only it had one.
    pub fn wants_berth(&self, declared: &Declared) -> bool {
        self.lacks_berth(declared) && (self.install.is_none() || self.order.is_some())
    }

    /// muster has not written its system, and is let in there only as `core`.
    pub fn is_handed_over(&self) -> bool {
        self.written_as.as_ref().is_some_and(|berth| berth.part.is_handed_over())
    }

    pub fn is_to_be_wiped(&self, declared: &Declared) -> bool {
        !declared.protected && self.order.as_ref().is_some_and(|order| order.wipe)
    }

    /// Whether a clone that shows this token may have its Ignition, for the first time or once more.
    pub fn serves_clone(&self, token: &str) -> bool {
        let is_starting = self.state == State::Rebooting && self.attempt.is_none();
        let mut berths = self.berth.iter().chain(self.written_as.iter().filter(|_| is_starting));
        berths.any(|berth| berth.token.matches(token) && !berth.is_void && !berth.part.is_handed_over())
    }

    pub(super) fn may_be_a_node(&self, declared: &Declared) -> bool {
        let is_node = |part| !matches!(part, Part::Bootstrap { .. });
        declared.openshift.as_ref().is_none_or(|cluster| self.written_part(cluster).is_some_and(is_node))
    }

    /// For a status, where its cluster is why nothing happens.
    pub(super) fn berth_in_words(&self, declared: &Declared) -> Option<String> {
        let (name, cluster) = (&declared.name, declared.openshift.as_ref()?);
        Some(match (self.state, self.part(declared), self.written_part(cluster)) {
            (State::Pending, None, _) => awaiting(cluster),
            (State::Pending, Some(part), _) if part.is_handed_over() && !self.is_to_be_wiped(declared) => {
                format!("OpenShift's installer chooses its own disk, so it waits for `muster install {name} --wipe`")
            }
            (State::Pending, Some(Part::Ironic), _) => "waiting for its cluster's installer to be started".to_owned(),
            (State::Installed, _, Some(Part::Bootstrap { .. })) => {
                format!("is the bootstrap machine of cluster {cluster}")
            }
            (State::Installed, _, None) => {
                format!(
                    "its system was not made for cluster {cluster}; `muster install {name} --wipe` makes one that is"
                )
            }
            _ => return None,
        })
    }
}

pub(super) fn awaiting(cluster: &ClusterName) -> String {
    format!(
        "waiting for cluster {cluster}, whose status says why; a new cluster waits for `muster cluster create {cluster}`"
    )
}

impl Change<'_> {
    pub(super) fn berth_input(&mut self, input: BerthInput) -> Result<(), Refusal> {
        let is_with_installer = self.record.is_handed_over()
            && self.record.order.is_none()
            && self.record.install.as_ref().is_some_and(|it| !it.completed);
        match input {
            BerthInput::Granted(part) => self.grant(part),
            BerthInput::Withdrawn => {
                self.record.berth = None;
                self.record.written_as.iter_mut().for_each(|berth| berth.is_void = true);
                if is_with_installer && self.record.state == State::Installing {
                    self.fail(Step::Install, "its cluster was given up".to_owned(), Vec::new(), false);
                }
            }
            BerthInput::HandedOver(address) => {
                if !self.record.part(self.declared).is_some_and(Part::is_handed_over)
                    || !self.record.is_to_be_wiped(self.declared)
                {
                    return Err(Refusal::NoSuchOrder);
                }
                self.record_write(None, None, address);
                self.record.steps = Progress::past(self.declared);
                self.tell("OpenShift's installer has it now, and may write at any time");
                self.enter(State::Installing);
            }
            BerthInput::Heard(what) if is_with_installer => self.saw(printable(&what, 500)),
            BerthInput::Failed(cause) if is_with_installer && self.record.state == State::Installing => {
                self.fail(Step::Install, printable(&cause, 1000), Vec::new(), true);
            }
            BerthInput::Arrived if is_with_installer => self.arrive("OpenShift's installer has written it"),
            BerthInput::Found(address) if self.record.install.is_none() && self.record.order.is_none() => {
                self.record.berth = self.berth(Part::Agent);
                self.record_write(None, None, address);
                self.record.steps = Progress::past(self.declared);
                self.arrive("is a Ready node already, and is taken up as it runs");
            }
            BerthInput::Cloned(address) => self.cloned(address)?,
            _ => {}
        }
        Ok(())
    }

    fn berth(&self, part: Part) -> Option<Berth> {
        let token = self.context.fresh_token.clone();
        self.declared.openshift.clone().map(|cluster| Berth { cluster, part, token, is_void: false })
    }

    fn grant(&mut self, part: Part) {
        if self.record.part(self.declared) == Some(part) {
            return;
        }
        self.record.berth = self.berth(part);
        match self.record.state {
            // It runs another installer than the one that it needs.
            State::Booting | State::AwaitingInstall if part.is_handed_over() => {
                self.record.attempt = None;
                self.enter(State::Pending);
                let start = self.record.power.start.iter_mut().filter(|start| start.stage != StartStage::Cut);
                start.for_each(|start| start.stage = StartStage::Restart);
            }
            State::AwaitingInstall => self.plan(),
            _ => {}
        }
    }

    fn arrive(&mut self, how: &str) {
        self.record.install.iter_mut().for_each(|install| install.completed = true);
        self.record.attempt = None;
        self.tell(how);
        self.enter(State::Installed);
    }

    fn cloned(&mut self, address: Ipv4Addr) -> Result<(), Refusal> {
        let is_free = self.record.install.is_none() || self.record.is_to_be_wiped(self.declared);
        if !is_free || self.record.lacks_berth(self.declared) || self.record.must_leave_first() {
            return Err(Refusal::NoSuchOrder);
        }
        self.record_write(Some(self.context.fresh_id), None, address);
        self.record.install.iter_mut().for_each(|install| install.completed = true);
        self.record.attempt = None;
        self.tell("has fetched its Ignition, as a clone of CoreOS");
        self.enter(State::Rebooting);
        Ok(())
    }

    fn tell(&mut self, what: &str) {
        self.notes.push(Note::Berth(what.to_owned()));
    }
}
