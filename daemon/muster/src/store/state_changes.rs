//! The latest changes of state, and how far each webhook has come in them.

use jiff::Timestamp;
use muster_core::{
    lifecycle::State,
    name::{MachineName, WebhookName},
};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::json::Json;

/// A webhook that falls further behind misses the oldest.
const KEPT: u32 = 50_000;
const PAGE_LENGTH: u32 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct ChangeId(pub i64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StateChange {
    pub time: Timestamp,
    pub machine: MachineName,
    pub state: State,
    /// `None` for a machine that has just been discovered.
    pub previous: Option<State>,
    pub status: String,
}

/// Nothing is kept while there is no webhook.
pub fn append(db: &Connection, change: &StateChange) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO state_changes (change) SELECT ?1 FROM webhooks LIMIT 1")?;
    if insert.execute([Json(change)])? > 0 {
        db.prepare_cached("DELETE FROM state_changes WHERE id <= last_insert_rowid() - ?1")?.execute([KEPT])?;
    }
    Ok(())
}

/// A webhook that is new begins after the last change.
pub fn keep_webhooks(db: &Connection, names: &[WebhookName]) -> rusqlite::Result<()> {
    db.execute("DELETE FROM webhooks WHERE name NOT IN (SELECT value FROM json_each(?1))", [Json(names)])?;
    db.execute(
        "INSERT OR IGNORE INTO webhooks SELECT value, (SELECT coalesce(max(id), 0) FROM state_changes) FROM json_each(?1)",
        [Json(names)],
    )
    .map(drop)
}

/// The next page, oldest first.
pub fn due(db: &Connection, webhook: &WebhookName) -> rusqlite::Result<Vec<(ChangeId, StateChange)>> {
    db.prepare_cached(
        "SELECT id, change FROM state_changes WHERE id > (SELECT dealt_with FROM webhooks WHERE name = ?1) ORDER BY id LIMIT ?2",
    )?
    .query_map((webhook.as_str(), PAGE_LENGTH), |row| Ok((ChangeId(row.get(0)?), row.get::<_, Json<_>>(1)?.0)))?
    .collect()
}

pub fn dealt_with(db: &Connection, webhook: &WebhookName, id: ChangeId) -> rusqlite::Result<()> {
    db.prepare_cached("UPDATE webhooks SET dealt_with = ?2 WHERE name = ?1")?
        .execute((webhook.as_str(), id.0))
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_kept_only_for_webhooks_and_only_so_many() {
        let db = crate::store::schema::open(":memory:".as_ref()).unwrap();
        let (time, machine) = (Timestamp::UNIX_EPOCH, "node".parse().unwrap());
        let change = StateChange { time, machine, state: State::Failed, previous: None, status: String::new() };
        let kept = || db.query_row("SELECT count(*) FROM state_changes", [], |row| row.get::<_, u32>(0)).unwrap();
        append(&db, &change).unwrap();
        assert_eq!(kept(), 0);

        let names = ["first", "second"].map(|name| name.parse::<WebhookName>().unwrap());
        keep_webhooks(&db, &names[..1]).unwrap();
        append(&db, &change).unwrap();
        keep_webhooks(&db, &names).unwrap();
        assert_eq!(names.each_ref().map(|name| due(&db, name).unwrap().len()), [1, 0]);

        db.execute("UPDATE sqlite_sequence SET seq = ?1 WHERE name = 'state_changes'", [KEPT]).unwrap();
        append(&db, &change).unwrap();
        assert_eq!((kept(), due(&db, &names[0]).unwrap()[0].0), (1, ChangeId(i64::from(KEPT) + 1)));
    }
}
