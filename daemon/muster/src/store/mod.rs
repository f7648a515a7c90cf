//! What is, as opposed to what should be: one SQLite file, owned by one thread.
//!
//! Jobs that queue up while a commit is on its way to the disk share the next one, and none is
//! answered before its commit is durable.

pub mod clusters;
mod copy;
pub mod discovered;
pub mod events;
mod json;
pub mod leases;
pub mod records;
pub mod refused_logins;
mod schema;
pub mod state_changes;
pub mod step_logs;
pub mod tokens;

use std::{
    io,
    os::unix::fs::OpenOptionsExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::Arc,
};

pub use copy::{open_copy, snapshot};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::{mpsc, oneshot};

/// Callers wait for room beyond this many jobs, so a flood cannot grow the queue.
const QUEUE_LENGTH: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot create {}", path.display())]
    Create { path: PathBuf, source: io::Error },
    #[error("cannot open {}; if it is damaged, run `muster restore`, or move it away: muster then starts afresh and reinstalls nothing", path.display())]
    Sqlite { path: PathBuf, source: rusqlite::Error },
    #[error("{} has format {found}, and this muster knows formats up to {known}; install the newer muster again", path.display())]
    TooNew { path: PathBuf, found: u32, known: u32 },
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Sqlite(Arc<rusqlite::Error>),
    #[error("the database dropped the request")]
    Dropped,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(Arc::new(error))
    }
}

/// Tells a job's caller how its commit went.
type Answer = Box<dyn FnOnce(Result<(), StoreError>) + Send>;
type Job = Box<dyn FnOnce(Result<&mut Transaction<'_>, StoreError>) -> Answer + Send>;

#[derive(Debug, Clone)]
pub struct Store {
    jobs: mpsc::Sender<Job>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let create_error = |source| OpenError::Create { path: path.to_owned(), source };
        // It holds tokens, and SQLite gives its side files the mode of the main one.
        std::fs::OpenOptions::new().create(true).append(true).mode(0o600).open(path).map_err(create_error)?;
        let connection = schema::open(path)?;
        let (jobs, queue) = mpsc::channel(QUEUE_LENGTH);
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || work(connection, queue))
            .map_err(create_error)?;
        Ok(Self { jobs })
    }

    /// Runs `job` atomically, and returns once what it wrote is on the disk.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.submit(job).await.await
    }

    /// Queues `job` and gives a future of its commit. Jobs run in the order of their submission.
    pub async fn submit<T, F>(&self, job: F) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |transaction| {
            let result = transaction.and_then(|transaction| {
                let savepoint = transaction.savepoint()?;
                let value = job(&savepoint)?;
                savepoint.commit()?;
                Ok(value)
            });
            Box::new(move |committed| {
                let _ = sender.send(result.and_then(|value| committed.map(|()| value)));
            })
        });
        // A failed send drops the sender, which the receiver reports.
        let _ = self.jobs.send(job).await;
        async move { receiver.await.unwrap_or(Err(StoreError::Dropped)) }
    }
}

fn work(mut connection: Connection, mut queue: mpsc::Receiver<Job>) {
    let mut batch = Vec::new();
    while queue.blocking_recv_many(&mut batch, QUEUE_LENGTH) > 0 {
        let mut transaction =
            connection.transaction_with_behavior(TransactionBehavior::Deferred).map_err(StoreError::from);
        let mut answers = Vec::with_capacity(batch.len());
        for job in batch.drain(..) {
            // A full disk can roll the whole transaction back; later jobs must not commit alone.
            if transaction.as_ref().is_ok_and(|open| open.is_autocommit()) {
                transaction = Err(StoreError::Dropped);
            }
            let open = transaction.as_mut().map_err(|error| error.clone());
            answers.extend(catch_unwind(AssertUnwindSafe(|| job(open))));
        }
        let committed = transaction.and_then(|open| Ok(open.commit()?));
        for answer in answers {
            answer(committed.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failed_job_leaves_nothing_and_spares_its_neighbours() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        let store = Store::open(&path).unwrap();
        store.run(|db| db.execute_batch("CREATE TABLE t (n)")).await.unwrap();
        let bad = store.submit(|db| db.execute_batch("INSERT INTO t VALUES (1); nonsense")).await;
        let good = store.submit(|db| db.execute_batch("INSERT INTO t VALUES (2)")).await;
        assert!(bad.await.is_err());
        good.await.unwrap();

        let sum: i64 =
            Connection::open(&path).unwrap().query_row("SELECT sum(n) FROM t", [], |row| row.get(0)).unwrap();
        assert_eq!(sum, 2);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
        assert!(matches!(Store::open(&path), Err(OpenError::TooNew { found: 999, .. })));
    }
}
