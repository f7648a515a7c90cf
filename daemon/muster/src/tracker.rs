//! The one door to the lifecycle: applies an input, commits it, tells the log, and wakes whoever
//! waits for changes.

mod renaming;
mod story;
mod together;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use jiff::Timestamp;
use muster_core::{
    cluster::ClusterRecord,
    lifecycle::{Clock, Context, Declared, Forecast, Input, Note, Record, Refusal, Runtime},
    mac::MacAddr,
    name::{ClusterName, MachineName},
    secret::Secret,
};
use rusqlite::Connection;
use serde_json::{Map, Value};
use tokio::sync::watch;

use self::story::{Chapter, Occasion};
pub use self::together::Batch;
use crate::{
    config::{Installer, Machine},
    error::chain,
    journal::MessageId,
    metrics::COUNTERS,
    random,
    store::{
        Store, StoreError, clusters,
        events::{self, Event, EventId, Source},
        records,
        state_changes::{self, StateChange},
    },
};

#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the token is no longer valid")]
    StaleToken,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl ApplyError {
    /// For a caller that has nobody else to tell.
    pub fn log(&self, machine: &MachineName) {
        tracing::error!(%machine, id = %MessageId::StoreFailing, topic = "", "cannot record its progress: {}", chain(self));
    }
}

#[derive(Debug)]
pub struct Applied {
    pub record: Arc<Record>,
    pub notes: Vec<Note>,
}

/// An event as a machine posted it.
pub struct Posted {
    pub token: Option<Secret>,
    pub fields: Map<String, Value>,
}

#[derive(Debug, Clone)]
pub struct Tracker(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    store: Store,
    listening_since: Timestamp,
    /// Counts on the store's thread, and so in the order of the commits.
    revisions: AtomicU64,
    committed: Mutex<Committed>,
    changes: watch::Sender<()>,
}

/// A copy of what is on the disk.
#[derive(Debug, Default)]
struct Committed {
    records: HashMap<MachineName, (u64, Arc<Record>)>,
    clusters: HashMap<ClusterName, (u64, Arc<ClusterRecord>)>,
    changed: HashSet<MachineName>,
}

impl Tracker {
    pub async fn load(store: Store) -> Result<Self, StoreError> {
        let records = store.run(records::load_all).await?;
        let records = records.into_iter().map(|(name, record)| (name, (0, Arc::new(record)))).collect();
        let clusters = store.run(clusters::load_all).await?;
        let clusters = clusters.into_iter().map(|(name, record)| (name, (0, Arc::new(record)))).collect();
        Ok(Self(Arc::new(Shared {
            store,
            listening_since: Timestamp::now(),
            revisions: AtomicU64::new(1),
            committed: Mutex::new(Committed { records, clusters, changed: HashSet::new() }),
            changes: watch::Sender::new(()),
        })))
    }

    pub fn clock(&self) -> Clock {
        Clock { now: Timestamp::now(), listening_since: self.0.listening_since }
    }

    fn committed(&self) -> MutexGuard<'_, Committed> {
        self.0.committed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, name: &MachineName) -> Arc<Record> {
        self.committed().records.get(name).map(|(_, record)| record.clone()).unwrap_or_default()
    }

    /// The name under which each card was installed, declared or not.
    pub fn installed_cards(&self) -> HashMap<MacAddr, MachineName> {
        let committed = self.committed();
        let installed = committed.records.iter().filter(|(_, (_, record))| record.install.is_some());
        installed.flat_map(|(name, (_, record))| record.cards.iter().map(|card| (*card, name.clone()))).collect()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    /// The machines that changed since the last call.
    pub fn take_changed(&self) -> HashSet<MachineName> {
        std::mem::take(&mut self.committed().changed)
    }

    pub async fn apply(&self, machine: &Machine, input: Input) -> Result<Applied, ApplyError> {
        self.commit(machine, input, None).await
    }

    pub async fn report(&self, machine: &Machine, report: Input, posted: Posted) -> Result<(), ApplyError> {
        self.commit(machine, report, Some(posted)).await.map(drop)
    }

    /// Changes nothing.
    pub fn forecast(&self, machine: &Machine, order: Input) -> Result<Forecast, Refusal> {
        self.record(&machine.name).forecast(order, &self.context(declared(machine)))
    }

    /// As [`Self::forecast`], for an order that is given together with these.
    pub fn forecast_after(&self, machine: &Machine, inputs: Vec<Input>, order: Input) -> Result<Forecast, Refusal> {
        let (mut record, context) = (Record::clone(&self.record(&machine.name)), self.context(declared(machine)));
        inputs.into_iter().try_for_each(|input| record.apply(input, &context).map(drop))?;
        record.forecast(order, &context)
    }

    fn context(&self, declared: Declared) -> Context {
        Context { declared, clock: self.clock(), fresh_token: random::token(), fresh_id: random::id() }
    }

    async fn commit(&self, machine: &Machine, input: Input, posted: Option<Posted>) -> Result<Applied, ApplyError> {
        let (tracker, declared) = (self.clone(), declared(machine));
        // In a task of its own: a caller that hangs up must not leave our copy behind the disk.
        let task = tokio::spawn(async move {
            let (name, deciding) = (declared.name.clone(), tracker.clone());
            let decided = tracker.0.store.run(move |db| deciding.decide(db, declared, input, posted)).await??;
            tracker.publish(name, &decided);
            Ok(decided.applied)
        });
        task.await.unwrap_or(Err(StoreError::Dropped.into()))
    }

    fn decide(
        &self,
        db: &Connection,
        declared: Declared,
        input: Input,
        posted: Option<Posted>,
    ) -> rusqlite::Result<Result<Decided, ApplyError>> {
        let name = declared.name.clone();
        let mut record = records::load(db, &name)?;
        let is_valid = |token: &Secret| match input {
            Input::RescueReport { .. } => record.accepts_rescue_token(token.expose()),
            _ => record.accepts_token(token.expose()),
        };
        if !posted.iter().flat_map(|posted| &posted.token).all(is_valid) {
            return Ok(Err(ApplyError::StaleToken));
        }
        let occasion = Occasion::of(&input, posted.as_ref().is_some_and(|it| it.fields.contains_key("percent")));
        let heard = input.report().zip(posted);
        let heard = heard.map(|(report, posted)| (report.stage.name().to_owned(), report.summary(), posted.fields));
        let context = self.context(declared);
        let before = record.clone();
        let notes = match record.apply(input, &context) {
            Ok(notes) => notes,
            Err(refusal) => return Ok(Err(refusal.into())),
        };
        let event = |source, stage, summary, posted| Event {
            id: EventId::default(),
            time: context.clock.now,
            machine: name.clone(),
            source,
            stage,
            state: record.state,
            summary,
            posted,
        };
        let events: Vec<Event> = heard
            .map(|(stage, summary, fields)| event(Source::Machine, stage, summary, Event::keep_posted(fields)))
            .into_iter()
            .chain(
                notes.iter().map(|note| event(Source::Muster, note.stage().to_owned(), note.to_string(), Map::new())),
            )
            .collect();
        if record != before {
            records::save(db, &name, &record)?;
        }
        if record.state != before.state {
            let (time, status) = (context.clock.now, record.status(&context.declared));
            let change = StateChange { time, machine: name, state: record.state, previous: Some(before.state), status };
            state_changes::append(db, &change)?;
        }
        events.iter().try_for_each(|event| events::append(db, event))?;
        let revision = self.next_revision();
        Ok(Ok(Decided { revision, occasion, before, applied: Applied { record: Arc::new(record), notes } }))
    }

    fn next_revision(&self) -> u64 {
        self.0.revisions.fetch_add(1, Ordering::Relaxed)
    }

    fn publish(&self, name: MachineName, decided: &Decided) {
        let Decided { occasion, before, applied: Applied { record, notes }, .. } = decided;
        Chapter { machine: &name, occasion, before: before.state, record, notes }.tell();
        decided.count();
        let mut committed = self.committed();
        let known = committed.records.entry(name.clone()).or_default();
        if known.0 < decided.revision {
            *known = (decided.revision, decided.applied.record.clone());
        }
        committed.changed.insert(name);
        self.0.changes.send_replace(());
    }
}

struct Decided {
    revision: u64,
    occasion: Occasion,
    before: Record,
    applied: Applied,
}

impl Decided {
    fn count(&self) {
        if let Occasion::Event { stage, .. } = &self.occasion {
            COUNTERS.events.count(stage.kind());
        }
        for note in &self.applied.notes {
            if let Note::Failed(failure) = note {
                COUNTERS.failures.count(failure.step.name());
            }
        }
        let completed = |record: &Record| record.install.as_ref().filter(|it| it.completed).map(|it| it.began);
        if let Some(began) = completed(&self.applied.record).filter(|began| completed(&self.before) != Some(*began)) {
            COUNTERS.install_seconds.observe(Timestamp::now().duration_since(began).as_secs_f64().max(0.0));
        }
    }
}

pub fn declared(machine: &Machine) -> Declared {
    let profile = machine.profile.as_deref();
    Declared {
        name: machine.name.clone(),
        cards: machine.nics.iter().map(|nic| nic.mac).collect(),
        runtime: profile.map(|profile| match profile.installer {
            Installer::Custom => Runtime::Custom,
            _ => Runtime::Ours,
        }),
        disk: profile.and_then(|profile| profile.disk.clone()),
        wipe_disks: profile.map(|profile| profile.wipe_disks.clone()).unwrap_or_default(),
        protected: machine.is_protected,
        has_trigger: machine.foreign().is_some_and(|foreign| foreign.on_ssh_ready.is_some()),
        in_cluster: machine.membership.is_some(),
        openshift: machine.openshift().map(|(cluster, _)| cluster.name.clone()),
        steps: machine.steps().map(|step| step.rule.clone()).collect(),
        timeouts: profile.map(|profile| profile.timeouts).unwrap_or_default(),
    }
}
