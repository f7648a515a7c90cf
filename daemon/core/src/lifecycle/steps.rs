//! The steps between an installed system and its join.
//!
//! Each try has a random id, which is stored before the machine hears of it. The machine begins a
//! try only if it has not seen that id, so asking again after any interruption repeats nothing.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Change, Declared, Note, Record, Standing, State, Step, deadline::after};
use crate::{facts::InstallId, name::StepName};

const BETWEEN_TRIES: Duration = Duration::from_secs(10);

/// What the configuration says of a step, as far as the lifecycle cares.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepRule {
    pub name: StepName,
    /// For one try.
    pub timeout: Duration,
    pub retries: u8,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// From an install or a `resume --from setup` until the last step is done. Steps that are declared later
    /// do not run by themselves on a machine that is in use.
    pub is_open: bool,
    pub done: Vec<StepName>,
    pub current: Option<Try>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Try {
    pub step: StepName,
    pub id: TryId,
    /// From 1.
    pub number: u16,
    /// It does not begin earlier.
    pub due: Timestamp,
    /// Kept here, since the step may be edited away while it runs.
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TryId(pub InstallId);

impl std::fmt::Display for TryId {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

impl Progress {
    pub(super) fn from_the_start() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    pub(super) fn past(declared: &Declared) -> Self {
        Self { done: declared.steps.iter().map(|step| step.name.clone()).collect(), ..Self::default() }
    }
}

impl Record {
    /// In order. Those of a machine that is yet to join run first, whenever they were declared.
    pub fn steps_left<'d>(&self, declared: &'d Declared) -> Vec<&'d StepRule> {
        let are_wanted = self.steps.is_open || (self.is_to_join(declared) && self.state == State::Installed);
        declared.steps.iter().filter(|step| are_wanted && !self.steps.done.contains(&step.name)).collect()
    }

    pub(super) fn current_try(&self) -> Option<&Try> {
        self.steps.current.as_ref().filter(|_| self.state == State::Installed)
    }

    pub(super) fn may_leave_installed(&self, declared: &Declared) -> bool {
        self.state == State::Installed
            && self.steps.current.is_none()
            && (self.steps.is_open || self.is_to_join(declared))
    }

    fn is_to_join(&self, declared: &Declared) -> bool {
        declared.in_cluster
            && !self.is_only_marked
            && self.standing() != Some(Standing::Dismissed)
            && self.may_be_a_node(declared)
    }
}

impl Change<'_> {
    /// To the next step, or past the last.
    pub(super) fn go_on_from_installed(&mut self) {
        let next = self.record.steps_left(self.declared).first().copied();
        self.record.steps.current = None;
        self.record.trouble = None;
        if let Some(step) = next {
            self.notes.push(Note::StepBegan(step.name.clone()));
            return self.plan_try(step, 1, self.now);
        }
        self.record.steps.is_open = false;
        if self.record.is_to_join(self.declared) {
            self.notes.push(Note::Joining);
            self.enter(State::Joining);
        }
    }

    fn plan_try(&mut self, rule: &StepRule, number: u16, due: Timestamp) {
        let (step, id) = (rule.name.clone(), TryId(self.context.fresh_id));
        self.record.steps.current = Some(Try { step, id, number, due, timeout: rule.timeout });
    }

    pub(super) fn step_succeeded(&mut self) {
        let Some(Try { step, .. }) = self.record.steps.current.take() else { return };
        self.record.steps.done.push(step.clone());
        self.notes.push(Note::StepDone(step));
        self.go_on_from_installed();
    }

    pub(super) fn step_failed(&mut self, cause: String, log: Vec<String>) {
        let Some(Try { step, number, .. }) = self.record.steps.current.take() else { return };
        let Some(rule @ &StepRule { retries, .. }) = self.declared.steps.iter().find(|rule| rule.name == step) else {
            return self.go_on_from_installed();
        };
        if number > retries.into() {
            let tries = if number > 1 { format!(", at the last of {number} tries") } else { String::new() };
            return self.fail(Step::Setup, format!("`{step}` {cause}{tries}"), log, false);
        }
        self.record.trouble = None;
        self.notes.push(Note::StepRetried { step, cause, number, most: u16::from(retries) + 1 });
        self.plan_try(rule, number + 1, after(self.now, BETWEEN_TRIES));
    }
}
