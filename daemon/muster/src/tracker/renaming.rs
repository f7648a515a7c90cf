//! Moving what is stored of a machine to another name.

use std::sync::Arc;

use muster_core::{lifecycle::Record, name::MachineName};

use super::Tracker;
use crate::store::{StoreError, events, records, step_logs};

impl Tracker {
    /// For a name that is not declared. Run it in a task that is not dropped.
    pub async fn put(&self, name: &MachineName, record: Arc<Record>) -> Result<(), StoreError> {
        let (tracker, stored_name, stored) = (self.clone(), name.clone(), record.clone());
        let save = move |db: &_| records::save(db, &stored_name, &stored).map(|()| tracker.next_revision());
        let revision = self.0.store.run(save).await?;
        self.committed().records.insert(name.clone(), (revision, record));
        Ok(())
    }

    pub async fn move_story(&self, old: &MachineName, new: &MachineName) -> Result<(), StoreError> {
        let (old, new) = (old.clone(), new.clone());
        self.0
            .store
            .run(move |db| events::rename(db, &old, &new).and_then(|()| step_logs::rename(db, &old, &new)))
            .await
    }
}
