//! What machines have posted and what muster has decided, in order.

use jiff::Timestamp;
use muster_core::schema::Time;
use muster_core::{
    lifecycle::{Stage, State},
    name::MachineName,
};
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::json::Json;

const KEPT_PER_MACHINE: u32 = 1000;
const BYTES_PER_MACHINE: u32 = 4 << 20;
/// With events of up to 256 KiB, this bounds an answer's size.
const PAGE_LENGTH: u32 = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct EventId(pub i64);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Given by the store.
    pub id: EventId,
    #[schemars(with = "Time")]
    pub time: Timestamp,
    pub machine: MachineName,
    pub source: Source,
    pub stage: String,
    /// The machine's state afterwards.
    pub state: State,
    /// One printable line.
    pub summary: String,
    /// Whatever else the machine posted.
    #[serde(flatten)]
    pub posted: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Machine,
    Muster,
}

impl Event {
    pub fn is_heartbeat(&self) -> bool {
        self.stage == Stage::Heartbeat.name()
    }

    /// Keeps every posted field without letting one pass for muster's own.
    pub fn keep_posted(mut posted: Map<String, Value>) -> Map<String, Value> {
        posted.remove("stage");
        for own in ["id", "time", "machine", "source", "state", "summary"] {
            if let Some(value) = posted.remove(own) {
                posted.insert(format!("posted_{own}"), value);
            }
        }
        posted
    }
}

pub fn append(db: &Connection, event: &Event) -> rusqlite::Result<()> {
    let machine = event.machine.as_str();
    if event.is_heartbeat() {
        // Of a run of heartbeats only the last stays, or a long wait would push the story out.
        db.prepare_cached(
            "DELETE FROM events WHERE id = (SELECT max(id) FROM events WHERE machine = ?1) AND event ->> 'stage' = ?2",
        )?
        .execute((machine, &event.stage))?;
    }
    db.prepare_cached("INSERT INTO events (machine, event) VALUES (?1, ?2)")?.execute((machine, Json(event)))?;
    // `octet_length` takes the size from the row's header, and reads no event.
    db.prepare_cached(
        "DELETE FROM events WHERE machine = ?1 AND id <= (
             SELECT max(id) FROM (
                 SELECT id, count(*) OVER newer AS events, sum(octet_length(event)) OVER newer AS bytes
                 FROM events WHERE machine = ?1 WINDOW newer AS (ORDER BY id DESC ROWS UNBOUNDED PRECEDING)
             ) WHERE events > ?2 OR bytes > ?3
         )",
    )?
    .execute((machine, KEPT_PER_MACHINE, BYTES_PER_MACHINE))?;
    Ok(())
}

pub fn rename(db: &Connection, old: &MachineName, new: &MachineName) -> rusqlite::Result<()> {
    let update = "UPDATE events SET machine = ?2, event = json_set(event, '$.machine', ?2) WHERE machine = ?1";
    db.execute(update, [old.as_str(), new.as_str()]).map(drop)
}

/// That of the last event, or 0.
pub fn newest(db: &Connection) -> rusqlite::Result<EventId> {
    db.query_row("SELECT coalesce(max(id), 0) FROM events", [], |row| row.get(0)).map(EventId)
}

pub fn machines(db: &Connection) -> rusqlite::Result<Vec<MachineName>> {
    let mut query = db.prepare("SELECT json_quote(machine) FROM (SELECT DISTINCT machine FROM events)")?;
    query.query_map([], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.collect()
}

/// The last page of a declared machine stays: it tells how the machine came to be as it is.
pub fn forget_before(
    db: &Connection,
    machine: &MachineName,
    is_declared: bool,
    time: Timestamp,
) -> rusqlite::Result<()> {
    db.prepare_cached(
        "DELETE FROM events WHERE unixepoch(event ->> 'time') < ?3
         AND id IN (SELECT id FROM events WHERE machine = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)",
    )?
    .execute((machine.as_str(), if is_declared { PAGE_LENGTH } else { 0 }, time.as_second()))
    .map(drop)
}

/// The next page of events, oldest first.
pub fn after(db: &Connection, machine: Option<&MachineName>, after: EventId) -> rusqlite::Result<Vec<Event>> {
    // A follower from before the database was replaced starts over.
    let after = if after > newest(db)? { 0 } else { after.0 };
    let mut query = db.prepare_cached(match machine {
        Some(_) => "SELECT id, event FROM events WHERE machine = ?1 AND id > ?2 ORDER BY id LIMIT ?3",
        None => "SELECT id, event FROM events WHERE ?1 IS NULL AND id > ?2 ORDER BY id LIMIT ?3",
    })?;
    query.query_map((machine.map(MachineName::as_str), after, PAGE_LENGTH), read_event)?.collect()
}

/// A machine's last page of events, oldest first.
pub fn latest(db: &Connection, machine: &MachineName) -> rusqlite::Result<Vec<Event>> {
    db.prepare_cached(
        "SELECT * FROM (SELECT id, event FROM events WHERE machine = ?1 ORDER BY id DESC LIMIT ?2) ORDER BY id",
    )?
    .query_map((machine.as_str(), PAGE_LENGTH), read_event)?
    .collect()
}

fn read_event(row: &rusqlite::Row<'_>) -> rusqlite::Result<Event> {
    Ok(Event { id: EventId(row.get(0)?), ..row.get::<_, Json<Event>>(1)?.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(machine: &str, stage: &str) -> Event {
        Event {
            id: EventId::default(),
            time: Timestamp::UNIX_EPOCH,
            machine: machine.parse().unwrap(),
            source: Source::Machine,
            stage: stage.into(),
            state: State::Booting,
            summary: String::new(),
            posted: Map::new(),
        }
    }

    #[test]
    fn a_noisy_machine_is_bounded_and_costs_others_nothing() {
        let db = crate::store::schema::open(":memory:".as_ref()).unwrap();
        for stage in ["ssh-ready", "heartbeat", "heartbeat", "heartbeat"] {
            append(&db, &event("quiet", stage)).unwrap();
        }
        for _ in 0..KEPT_PER_MACHINE + 50 {
            append(&db, &event("noisy", "installing")).unwrap();
        }
        let quiet = after(&db, Some(&"quiet".parse().unwrap()), EventId(0)).unwrap();
        assert_eq!(quiet.iter().map(|event| event.stage.as_str()).collect::<Vec<_>>(), ["ssh-ready", "heartbeat"]);
        let total: u32 = db.query_row("SELECT count(*) FROM events", [], |row| row.get(0)).unwrap();
        assert_eq!(total, KEPT_PER_MACHINE + 2);
    }

    #[test]
    fn large_events_push_out_their_own_machines_oldest() {
        let db = crate::store::schema::open(":memory:".as_ref()).unwrap();
        append(&db, &event("quiet", "ssh-ready")).unwrap();
        for number in 0..60 {
            let large = Event { summary: "é".repeat(125_000), ..event("noisy", &number.to_string()) };
            append(&db, &large).unwrap();
        }
        let kept = |name: &str| latest(&db, &name.parse().unwrap()).unwrap().into_iter().map(|event| event.stage);
        assert!(kept("noisy").eq((44..60).map(|number| number.to_string())));
        assert!(kept("quiet").eq(["ssh-ready"]));
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        assert!(db.query_row(size, [], |row| row.get::<_, u32>(0)).unwrap() < BYTES_PER_MACHINE + (1 << 20));
    }
}
