//! The logins that a BMC has refused, by their digests. A daemon that keeps restarting must not keep trying them.

use muster_core::digest::Sha256;
use rusqlite::Connection;

use super::json::Json;

pub fn load_all(db: &Connection) -> rusqlite::Result<Vec<Sha256>> {
    let mut query = db.prepare("SELECT json_quote(digest) FROM refused_logins")?;
    query.query_map([], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.collect()
}

pub fn add(db: &Connection, login: Sha256) -> rusqlite::Result<()> {
    db.execute("INSERT OR IGNORE INTO refused_logins (digest) VALUES (?1)", [login.to_string()]).map(drop)
}

pub fn remove(db: &Connection, login: Sha256) -> rusqlite::Result<()> {
    db.execute("DELETE FROM refused_logins WHERE digest = ?1", [login.to_string()]).map(drop)
}
