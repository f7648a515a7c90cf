//! What each client did lately, in bounded memory, and what that says about where it is stuck.

mod diagnosis;
mod step;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

pub use diagnosis::{Cause, Finding, diagnose};
use jiff::{SignedDuration, Timestamp};
pub use step::{Channel, File, Outcome, Step};

use crate::dhcp::{Asker, ClientId, Reason};

const STEPS_PER_CLIENT: usize = 48;
/// Between this many and twice as many undeclared clients are remembered.
const STRANGERS: usize = 512;
/// Firmware that asks again within this is still going through its boot order.
const RETRY_WITHIN: SignedDuration = SignedDuration::from_mins(2);
const SAME_MOMENT: SignedDuration = SignedDuration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Of its last repeat.
    pub at: Timestamp,
    pub times: u32,
    pub step: Step,
}

impl Entry {
    /// The last step that tells how far a netboot has come.
    pub fn last_progress(boot: &[Self]) -> Option<&Self> {
        boot.iter().rfind(|entry| entry.step.shows_progress())
    }
}

/// Undeclared clients have room of their own, so a flood of them hides nothing about a machine.
#[derive(Debug, Default)]
pub struct Trails {
    declared: HashMap<ClientId, Trail>,
    strangers: HashMap<ClientId, Trail>,
    older_strangers: HashMap<ClientId, Trail>,
}

/// The steps of a client's last boot.
#[derive(Debug, Default)]
struct Trail(VecDeque<Entry>);

impl Trails {
    pub fn note(&mut self, client: &ClientId, is_declared: bool, step: Step, now: Timestamp) {
        if !is_declared && self.strangers.len() >= STRANGERS && !self.strangers.contains_key(client) {
            self.older_strangers = std::mem::take(&mut self.strangers);
        }
        // A client's steps stay with it when it is declared, or ceases to be.
        let (trails, others) = if is_declared {
            (&mut self.declared, &mut self.strangers)
        } else {
            (&mut self.strangers, &mut self.declared)
        };
        let earlier = || others.remove(client).or_else(|| self.older_strangers.remove(client)).unwrap_or_default();
        trails.entry(client.clone()).or_insert_with(earlier).add(step, now);
    }

    pub fn of(&self, client: &ClientId) -> impl Iterator<Item = &Entry> {
        let trail =
            [&self.declared, &self.strangers, &self.older_strangers].into_iter().find_map(|all| all.get(client));
        trail.into_iter().flat_map(|trail| &trail.0)
    }

    /// Undeclared clients that tried to netboot, the latest first.
    pub fn netbooting_strangers(&self) -> Vec<&ClientId> {
        let last_try = |trail: &Trail| Some(trail.0.iter().rfind(|entry| entry.step.shows_progress())?.at);
        let all = self.strangers.iter().chain(&self.older_strangers);
        let mut tries: Vec<_> = all.filter_map(|(client, trail)| Some((last_try(trail)?, client))).collect();
        tries.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        tries.into_iter().map(|(_, client)| client).collect()
    }
}

impl Trail {
    fn add(&mut self, step: Step, now: Timestamp) {
        if self.starts_a_boot(&step, now) {
            // Another server may answer a request before we have read it.
            self.0
                .retain(|it| matches!(it.step, Step::OtherBootFile { .. }) && now.duration_since(it.at) < SAME_MOMENT);
        }
        // What a running system asks for in vain says nothing about its boot.
        let is_beside_the_point = matches!(step, Step::Fetch { file: File::Unknown(_), .. }) && self.has_had_script();
        if is_beside_the_point || self.settle_transfer(&step, now) {
            return;
        }
        if let Some(last) = self.0.back_mut().filter(|last| last.step == step) {
            (last.at, last.times) = (now, last.times.saturating_add(1));
            return;
        }
        if self.0.len() == STEPS_PER_CLIENT {
            // Months of a running system's DHCP must not push its boot out.
            let dullest = self.0.iter().position(|entry| !entry.step.shows_progress()).unwrap_or(0);
            self.0.remove(dullest);
        }
        self.0.push_back(Entry { at: now, times: 1, step });
    }

    fn starts_a_boot(&self, step: &Step, now: Timestamp) -> bool {
        let is_first_stage = match step {
            Step::Fetch { file: File::Loader(loader), outcome: Outcome::Begun, .. } => !loader.is_second_stage(),
            _ => step.is_netboot_request(),
        };
        let last_progress = || self.0.iter().rfind(|entry| entry.step.shows_progress());
        is_first_stage
            && (self.has_had_script() || last_progress().is_none_or(|last| now.duration_since(last.at) > RETRY_WITHIN))
    }

    fn has_had_script(&self) -> bool {
        self.0
            .iter()
            .any(|it| matches!(it.step, Step::Fetch { outcome: Outcome::Told(_) | Outcome::TurnedAway(_), .. }))
    }

    /// The end of a transfer takes the place of its beginning. Firmware opens a file once just to
    /// learn its size, and that transfer ends late and unread.
    fn settle_transfer(&mut self, step: &Step, now: Timestamp) -> bool {
        let Step::Fetch { channel, file, outcome: outcome @ (Outcome::Sent | Outcome::Broken { .. }) } = step else {
            return false;
        };
        let begun = Step::Fetch { channel: *channel, file: file.clone(), outcome: Outcome::Begun };
        let is_broken = *outcome != Outcome::Sent;
        match self.0.iter_mut().rfind(|entry| entry.step == begun) {
            Some(entry) if is_broken && entry.times > 1 => entry.times -= 1,
            // It keeps its place, since the client may have gone on before we saw the end.
            Some(entry) => *entry = Entry { at: if is_broken { now } else { entry.at }, times: 1, step: step.clone() },
            None => return is_broken,
        }
        true
    }
}

impl Step {
    fn is_netboot_request(&self) -> bool {
        matches!(self, Self::Dhcp { asker, .. } if *asker != Asker::System)
    }

    /// Whether it tells how far a netboot has come.
    fn shows_progress(&self) -> bool {
        match self {
            Self::Dhcp { asker: Asker::System, .. } | Self::OtherBootFile { .. } => false,
            // Firmware gives its address back whenever it is done, for good or ill.
            Self::Dhcp { reason, .. } => !matches!(
                reason,
                Reason::Released(_) | Reason::NotHolder | Reason::Took { .. } | Reason::UnsupportedMessage(_)
            ),
            Self::Fetch { file, .. } => !matches!(file, File::Optional(_)),
            Self::EventRefused(_) => true,
        }
    }
}
