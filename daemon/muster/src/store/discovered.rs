//! Machines that have netbooted without being declared.

use muster_core::{discovery::Discovered, mac::MacAddr};
use rusqlite::Connection;

use super::json::Json;

pub fn load_all(db: &Connection) -> rusqlite::Result<Vec<Discovered>> {
    let mut query = db.prepare("SELECT machine FROM discovered")?;
    query.query_map([], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.collect()
}

pub fn save(db: &Connection, machine: &Discovered) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO discovered (card, machine) VALUES (?1, ?2)")?
        .execute((machine.card.to_string(), Json(machine)))?;
    Ok(())
}

pub fn remove(db: &Connection, card: MacAddr) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM discovered WHERE card = ?1")?.execute([card.to_string()])?;
    Ok(())
}
