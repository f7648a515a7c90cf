//! Opens the database and brings it to the current format.

use std::path::Path;

use rusqlite::Connection;

use super::OpenError;

/// Migration N leads to format N. One that was released is never edited: add another.
const MIGRATIONS: [&str; 7] = [
    include_str!("migrations/1-machines.sql"),
    include_str!("migrations/2-leases.sql"),
    include_str!("migrations/3-discovered.sql"),
    include_str!("migrations/4-step-logs.sql"),
    include_str!("migrations/5-clusters.sql"),
    include_str!("migrations/6-refused-logins.sql"),
    include_str!("migrations/7-tokens-and-webhooks.sql"),
];

pub(super) fn open(path: &Path) -> Result<Connection, OpenError> {
    let sqlite_error = |source| OpenError::Sqlite { path: path.to_owned(), source };
    let mut connection = Connection::open(path).map_err(sqlite_error)?;
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(sqlite_error)?;
    let known = MIGRATIONS.len() as u32;
    if found > known {
        return Err(OpenError::TooNew { path: path.to_owned(), found, known });
    }
    migrate(&mut connection, found).map_err(sqlite_error)?;
    Ok(connection)
}

fn migrate(connection: &mut Connection, from: u32) -> rusqlite::Result<()> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    // With WAL's usual NORMAL, a power cut can take back what was acknowledged.
    connection.pragma_update(None, "synchronous", "FULL")?;
    // Each job's savepoint could otherwise cost a temporary file.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    let transaction = connection.transaction()?;
    for (format, migration) in (1_u32..).zip(MIGRATIONS).skip(from as usize) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", format)?;
    }
    transaction.commit()
}
