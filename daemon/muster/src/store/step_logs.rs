//! What post-install steps have printed.

use jiff::Timestamp;
use muster_core::schema::Time;
use muster_core::{
    lifecycle::Try,
    name::{MachineName, StepName},
};
use rusqlite::{Connection, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::Json;

const TRIES_PER_MACHINE: u32 = 50;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StepLog {
    pub step: StepName,
    #[serde(rename = "try")]
    pub number: u16,
    #[schemars(with = "Time")]
    pub began: Timestamp,
    /// `None` until its end is heard.
    pub end: Option<String>,
    pub output: String,
}

pub struct Update {
    pub machine: MachineName,
    pub current: Try,
    pub end: Option<String>,
    pub output: String,
}

pub fn save(db: &Connection, update: &Update, now: Timestamp) -> rusqlite::Result<()> {
    let Update { machine, current: Try { id, step, number, .. }, end, output } = update;
    db.prepare_cached(
        "INSERT INTO step_logs (machine, try_id, step, number, began, ending, output) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
         ON CONFLICT DO UPDATE SET ending = ?6, output = ?7",
    )?
    .execute(params![machine.as_str(), id.to_string(), step.as_str(), number, now.as_millisecond(), end, output])?;
    db.prepare_cached(
        "DELETE FROM step_logs WHERE id IN (SELECT id FROM step_logs WHERE machine = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)",
    )?
    .execute((machine.as_str(), TRIES_PER_MACHINE))
    .map(drop)
}

/// Oldest first.
pub fn of(db: &Connection, machine: &MachineName) -> rusqlite::Result<Vec<StepLog>> {
    let read = |row: &rusqlite::Row<'_>| {
        Ok(StepLog {
            step: row.get::<_, Json<_>>(0)?.0,
            number: row.get(1)?,
            began: Timestamp::from_millisecond(row.get(2)?).unwrap_or_default(),
            end: row.get(3)?,
            output: row.get(4)?,
        })
    };
    db.prepare_cached(
        "SELECT json_quote(step), number, began, ending, output FROM step_logs WHERE machine = ?1 ORDER BY id",
    )?
    .query_map([machine.as_str()], read)?
    .collect()
}

pub fn rename(db: &Connection, old: &MachineName, new: &MachineName) -> rusqlite::Result<()> {
    db.execute("UPDATE step_logs SET machine = ?2 WHERE machine = ?1", [old.as_str(), new.as_str()]).map(drop)
}

pub fn forget_before(db: &Connection, machine: &MachineName, time: Timestamp) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM step_logs WHERE machine = ?1 AND began < ?2")?
        .execute((machine.as_str(), time.as_millisecond()))
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_try_is_one_entry_and_the_oldest_go() {
        let (db, machine) =
            (crate::store::schema::open(":memory:".as_ref()).unwrap(), "node".parse::<MachineName>().unwrap());
        for number in 1..=60 {
            let current = serde_json::json!({"step": "a", "id": format!("{number:032}"), "number": number, "due": Timestamp::MIN, "timeout": std::time::Duration::ZERO});
            for output in ["begun", "more"] {
                let current = serde_json::from_value(current.clone()).unwrap();
                let update = Update { machine: machine.clone(), current, end: None, output: output.to_owned() };
                save(&db, &update, Timestamp::from_second(number).unwrap()).unwrap();
            }
        }
        let kept = || of(&db, &machine).unwrap().into_iter().map(|log| (log.number, log.output));
        assert!(kept().eq((11..=60).map(|number| (number, "more".to_owned()))));
        forget_before(&db, &machine, Timestamp::from_second(60).unwrap()).unwrap();
        assert_eq!(kept().count(), 1);
    }
}
