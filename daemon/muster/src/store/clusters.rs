//! The record of each cluster that muster makes.

use muster_core::{cluster::ClusterRecord, name::ClusterName};
use rusqlite::{Connection, OptionalExtension};

use super::json::Json;

pub fn load(db: &Connection, name: &ClusterName) -> rusqlite::Result<ClusterRecord> {
    let found = db.query_row("SELECT record FROM clusters WHERE name = ?1", [name.as_str()], |row| row.get(0));
    Ok(found.optional()?.map(|Json(record)| record).unwrap_or_default())
}

pub fn load_all(db: &Connection) -> rusqlite::Result<Vec<(ClusterName, ClusterRecord)>> {
    let mut query = db.prepare("SELECT json_quote(name), record FROM clusters")?;
    query.query_map([], |row| Ok((row.get::<_, Json<_>>(0)?.0, row.get::<_, Json<_>>(1)?.0)))?.collect()
}

pub fn save(db: &Connection, name: &ClusterName, record: &ClusterRecord) -> rusqlite::Result<()> {
    db.execute("INSERT OR REPLACE INTO clusters (name, record) VALUES (?1, ?2)", (name.as_str(), Json(record)))
        .map(drop)
}
