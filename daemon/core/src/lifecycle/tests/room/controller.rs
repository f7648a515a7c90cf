//! The daemon round one record, the network before it, and a ledger of the operator's orders.

use std::{collections::HashMap, fmt};

use super::*;
use crate::simulation::Wire;

/// In steps.
const LONGEST_DELAY: u32 = 10;

#[derive(Clone)]
pub struct Event {
    pub token: Secret,
    pub fields: Value,
}

#[derive(PartialEq)]
pub enum Answer {
    Taken,
    Refused,
    UnknownToken,
}

pub struct Controller {
    seed: u64,
    pub dice: Dice,
    pub bench: Bench,
    pub is_stormy: bool,
    /// Requests whose senders have given up on them.
    strays: Wire<Event>,
    /// Kept apart from the record, which is what is on trial.
    has_unspent_wipe: bool,
    /// Whether an order to wipe was spent on it, for each boot and install that has had leave to write.
    leaves: HashMap<String, bool>,
}

impl fmt::Display for Controller {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "seed {}, {} ({})", self.seed, self.bench.record.state, self.bench.status())
    }
}

fn write_of(fields: &Value) -> String {
    format!("{} {}", fields["boot_id"], fields["install_id"])
}

impl Controller {
    pub fn new(seed: u64, dice: Dice) -> Self {
        // The record is all that there is, so a crash at every step is a trip through its stored form.
        let bench = Bench { is_stored: seed.is_multiple_of(10), ..Bench::new() };
        let strays = Wire::new(LONGEST_DELAY);
        Self { seed, dice, bench, is_stormy: true, strays, has_unspent_wipe: false, leaves: HashMap::new() }
    }

    fn mishap(&mut self) -> bool {
        self.is_stormy && self.dice.one_in(10)
    }

    /// `None` if the request was lost, or the daemon died between its commit and its answer.
    fn over_the_network<T>(&mut self, serve: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let answer = (!self.mishap()).then(|| serve(self))?;
        if self.mishap() {
            self.bench.context.clock.listening_since = self.bench.context.clock.now;
            return None;
        }
        Some(answer)
    }

    /// The token for its runtime, or none if it is to boot its disk.
    pub fn netboot(&mut self) -> Option<Option<Secret>> {
        self.over_the_network(|Self { bench, .. }| {
            (bench.netboot() == Netboot::Runtime).then(|| bench.record.attempt.clone().unwrap().token)
        })
    }

    pub fn post(&mut self, event: &Event) -> Option<Answer> {
        if self.mishap() {
            self.strays.send(event.clone(), &mut self.dice);
        }
        self.over_the_network(|controller| controller.take(event))
    }

    fn take(&mut self, Event { token, fields }: &Event) -> Answer {
        if !self.bench.record.accepts_token(token.expose()) {
            return Answer::UnknownToken;
        }
        if self.bench.try_post(fields.clone()).is_err() {
            return Answer::Refused;
        }
        if fields["stage"] == "install-start" {
            self.leaves.entry(write_of(fields)).or_insert_with(|| std::mem::take(&mut self.has_unspent_wipe));
        }
        Answer::Taken
    }

    pub fn was_ordered_to_wipe(&self, start: &Event) -> bool {
        self.leaves[&write_of(&start.fields)]
    }

    pub fn fetch_order(&mut self, token: &Secret) -> Option<Delivery> {
        self.over_the_network(|Self { bench: Bench { record, .. }, .. }| {
            record.delivery().filter(|_| record.accepts_token(token.expose()) && record.serves_orders())
        })?
    }

    pub fn order(&mut self, wipe: bool) {
        if self.bench.try_apply(Input::Order { wipe }).is_ok() {
            self.has_unspent_wipe = wipe;
        }
    }

    pub fn cancel(&mut self) {
        self.bench.apply(Input::Cancel);
        self.has_unspent_wipe = false;
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.bench.record.deadline(&self.bench.context.declared, self.bench.context.clock)
    }

    /// What the reconciler does. `at_its_address` is what a login would find.
    pub fn step(&mut self, at_its_address: Option<(Option<InstallId>, bool)>) {
        for stray in self.strays.step() {
            self.take(&stray);
        }
        let Bench { record, context, .. } = &self.bench;
        if record.is_due(&context.declared, context.clock) {
            self.bench.apply(Input::Tick);
        }
        if let Some(Work::FindSystem { .. }) = self.bench.record.work(self.bench.context.clock.now)
            && let Some((install_id, netbooted)) = at_its_address
            && !self.mishap()
        {
            self.bench.answer_as(install_id, netbooted);
        }
    }
}
