//! What is, as opposed to what should be: one SQLite file, owned by one thread.
//!
//! Jobs that queue up while a commit is on its way to the disk share the next one, and none is
//! answered before its commit is durable. Leases have a queue of their own, which goes first.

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
    time::{Duration, Instant},
};

pub use copy::{open_copy, snapshot};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use tokio::sync::{mpsc, oneshot};

/// Callers wait for room beyond this many jobs, so a flood cannot grow the queue.
const QUEUE_LENGTH: usize = 1024;
/// How long other jobs may keep an urgent one from its commit. They get that long, so a flood of leases starves none.
const LONGEST_DELAY: Duration = Duration::from_millis(2);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot create {}", path.display())]
    Create { path: PathBuf, source: io::Error },
    #[error("cannot open {}{}", path.display(), mend(source))]
    Sqlite { path: PathBuf, source: rusqlite::Error },
    #[error("{} has format {found}, and this muster knows formats up to {known}; install the newer muster again", path.display())]
    TooNew { path: PathBuf, found: u32, known: u32 },
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}{mend}", mend = mend(.0))]
    Sqlite(Arc<rusqlite::Error>),
    #[error("the database dropped the request")]
    Dropped,
}

fn mend(error: &rusqlite::Error) -> &'static str {
    const RESTORE: &str = "; muster.db is damaged: stop muster and run `muster restore`, or move the file away, \
                           which starts afresh and reinstalls nothing";
    match (error, error.sqlite_error_code()) {
        (_, Some(ErrorCode::DiskFull)) => "; make room on the disk of `state_dir`, and muster goes on by itself",
        (_, Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen | ErrorCode::ReadOnly)) => {
            "; see that the disk of `state_dir` is sound, has room and may be written"
        }
        (_, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        | (rusqlite::Error::FromSqlConversionFailure(..) | rusqlite::Error::InvalidColumnType(..), _) => RESTORE,
        _ => "",
    }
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
    urgent_jobs: mpsc::Sender<Job>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let create_error = |source| OpenError::Create { path: path.to_owned(), source };
        // It holds tokens, and SQLite gives its side files the mode of the main one.
        std::fs::OpenOptions::new().create(true).append(true).mode(0o600).open(path).map_err(create_error)?;
        let connection = schema::open(path)?;
        let [(jobs, ordinary), (urgent_jobs, urgent)] = [(); 2].map(|()| mpsc::channel(QUEUE_LENGTH));
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || work(connection, Queues { urgent, ordinary })).map_err(create_error)?;
        Ok(Self { jobs, urgent_jobs })
    }

    /// Runs `job` atomically, and returns once what it wrote is on the disk.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.submit(job).await.await
    }

    /// As [`Self::run`], ahead of all that was submitted otherwise.
    pub async fn run_first<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        enqueue(&self.urgent_jobs, job).await.await
    }

    /// Queues `job` and gives a future of its commit. Jobs run in the order of their submission.
    pub async fn submit<T, F>(&self, job: F) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    {
        enqueue(&self.jobs, job).await
    }
}

async fn enqueue<T, F>(
    queue: &mpsc::Sender<Job>,
    job: F,
) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, F>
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
    let _ = queue.send(job).await;
    async move { receiver.await.unwrap_or(Err(StoreError::Dropped)) }
}

struct Queues {
    urgent: mpsc::Receiver<Job>,
    ordinary: mpsc::Receiver<Job>,
}

impl Queues {
    /// The jobs of one commit, each taken when the one before it has run. `None` once every [`Store`] is gone.
    async fn batch(&mut self) -> Option<impl Iterator<Item = Job>> {
        let (first, is_urgent) = tokio::select! {
            biased;
            Some(job) = self.urgent.recv() => (job, true),
            job = self.ordinary.recv() => (job?, false),
        };
        let mut commit_by = is_urgent.then(|| Instant::now() + LONGEST_DELAY);
        let rest = std::iter::from_fn(move || match self.urgent.try_recv() {
            Ok(job) => {
                commit_by.get_or_insert_with(|| Instant::now() + LONGEST_DELAY);
                Some(job)
            }
            Err(_) if commit_by.is_some_and(|time| Instant::now() >= time) => None,
            Err(_) => self.ordinary.try_recv().ok(),
        });
        Some([first].into_iter().chain(rest).take(QUEUE_LENGTH))
    }
}

fn work(mut connection: Connection, mut queues: Queues) {
    let waiter = tokio::runtime::Builder::new_current_thread().build().expect("it has no driver that could fail");
    while let Some(batch) = waiter.block_on(queues.batch()) {
        let mut transaction =
            connection.transaction_with_behavior(TransactionBehavior::Deferred).map_err(StoreError::from);
        let mut answers = Vec::new();
        for job in batch {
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

    #[tokio::test]
    async fn an_urgent_job_overtakes_those_that_wait_and_is_committed_without_them() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir.path().join("db")).unwrap();
        let (release, released) = std::sync::mpsc::channel::<()>();
        let (begin, begun) = oneshot::channel();
        let first = store.submit(move |_| Ok((begin.send(()), released.recv()))).await;
        begun.await.unwrap();
        let (finish, finished) = std::sync::mpsc::channel::<()>();
        let slow = |_: &Connection| {
            std::thread::sleep(LONGEST_DELAY);
            Ok(())
        };
        let waiting = (store.submit(slow).await, store.submit(move |_| Ok(finished.recv())).await);
        let urgent = enqueue(&store.urgent_jobs, |_| Ok(())).await;
        drop(release);
        urgent.await.unwrap();
        drop(finish);
        assert!(first.await.is_ok() && waiting.0.await.is_ok() && waiting.1.await.is_ok());
    }

    #[test]
    fn a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
        assert!(matches!(Store::open(&path), Err(OpenError::TooNew { found: 999, .. })));
    }
}
