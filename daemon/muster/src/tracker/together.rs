//! Changes to several records that are stored all together, or not at all.

use std::sync::Arc;

use muster_core::{
    cluster::ClusterRecord,
    lifecycle::{Declared, Input},
    name::ClusterName,
};
use rusqlite::Connection;

use super::{Applied, ApplyError, Decided, Tracker, declared};
use crate::{
    config::Machine,
    store::{StoreError, clusters},
};

type Edit = Box<dyn FnOnce(&mut ClusterRecord) + Send>;

#[derive(Default)]
pub struct Batch {
    inputs: Vec<(Declared, Input)>,
    edit: Option<(ClusterName, Edit)>,
}

impl Batch {
    pub fn editing(cluster: &ClusterName, edit: impl FnOnce(&mut ClusterRecord) + Send + 'static) -> Self {
        Self { inputs: Vec::new(), edit: Some((cluster.clone(), Box::new(edit))) }
    }

    pub fn with(mut self, machine: &Machine, input: Input) -> Self {
        self.inputs.push((declared(machine), input));
        self
    }
}

struct Done {
    machines: Vec<(Declared, Decided)>,
    cluster: Option<(ClusterName, u64, ClusterRecord)>,
}

impl Tracker {
    pub fn cluster(&self, name: &ClusterName) -> Arc<ClusterRecord> {
        self.committed().clusters.get(name).map(|(_, record)| record.clone()).unwrap_or_default()
    }

    /// One refusal refuses all. Answers in the order of the inputs.
    pub async fn apply_together(&self, batch: Batch) -> Result<Vec<Applied>, ApplyError> {
        let tracker = self.clone();
        // In a task of its own, for the same reason as a single input.
        let task = tokio::spawn(async move {
            let deciding = tracker.clone();
            let Done { machines, cluster } = tracker.0.store.run(move |db| deciding.decide_all(db, batch)).await??;
            if let Some((name, revision, record)) = cluster {
                let mut committed = tracker.committed();
                let known = committed.clusters.entry(name).or_default();
                if known.0 < revision {
                    *known = (revision, Arc::new(record));
                }
            }
            let publish = |(declared, decided): (Declared, Decided)| {
                tracker.publish(declared.name, &decided);
                decided.applied
            };
            let applied = machines.into_iter().map(publish).collect();
            tracker.0.changes.send_replace(());
            Ok(applied)
        });
        task.await.unwrap_or(Err(StoreError::Dropped.into()))
    }

    fn decide_all(&self, db: &Connection, batch: Batch) -> rusqlite::Result<Result<Done, ApplyError>> {
        db.execute_batch("SAVEPOINT together")?;
        let mut done = Done { machines: Vec::new(), cluster: None };
        for (declared, input) in batch.inputs {
            match self.decide(db, declared.clone(), input, None)? {
                Ok(decided) => done.machines.push((declared, decided)),
                Err(refusal) => return db.execute_batch("ROLLBACK TO together").map(|()| Err(refusal)),
            }
        }
        if let Some((name, edit)) = batch.edit {
            let mut record = clusters::load(db, &name)?;
            edit(&mut record);
            clusters::save(db, &name, &record)?;
            done.cluster = Some((name, self.next_revision(), record));
        }
        Ok(Ok(done))
    }
}
