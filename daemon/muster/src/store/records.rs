//! Each machine's lifecycle record.

use muster_core::{lifecycle::Record, name::MachineName};
use rusqlite::{Connection, OptionalExtension};

use super::json::Json;

pub fn load(db: &Connection, name: &MachineName) -> rusqlite::Result<Record> {
    let found =
        db.prepare_cached("SELECT record FROM machines WHERE name = ?1")?.query_row([name.as_str()], |row| row.get(0));
    Ok(found.optional()?.map(|Json(record)| record).unwrap_or_default())
}

pub fn load_all(db: &Connection) -> rusqlite::Result<Vec<(MachineName, Record)>> {
    let mut query = db.prepare("SELECT json_quote(name), record FROM machines")?;
    query.query_map([], |row| Ok((row.get::<_, Json<_>>(0)?.0, row.get::<_, Json<_>>(1)?.0)))?.collect()
}

pub fn save(db: &Connection, name: &MachineName, record: &Record) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO machines (name, record) VALUES (?1, ?2)")?
        .execute((name.as_str(), Json(record)))?;
    Ok(())
}
