//! The API's tokens. Only their digests are kept.

use jiff::Timestamp;
use muster_core::{digest::Sha256, name::TokenName, schema::Time};
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::Json;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TokenRole {
    ReadOnly,
    Admin,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: TokenName,
    pub role: TokenRole,
    #[schemars(with = "Time")]
    pub created: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    digest: Sha256,
    #[serde(flatten)]
    token: Token,
}

impl TokenRole {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Admin => "admin",
        }
    }
}

pub fn load_all(db: &Connection) -> rusqlite::Result<Vec<(Sha256, Token)>> {
    let read = |row: &rusqlite::Row<'_>| row.get(0).map(|Json(Stored { digest, token })| (digest, token));
    db.prepare("SELECT token FROM tokens")?.query_map([], read)?.collect()
}

/// False where the name is taken.
pub fn add(db: &Connection, digest: Sha256, token: Token) -> rusqlite::Result<bool> {
    let name = token.name.clone();
    Ok(db.execute("INSERT OR IGNORE INTO tokens VALUES (?1, ?2)", (name.as_str(), Json(Stored { digest, token })))? > 0)
}

/// False where there is none.
pub fn remove(db: &Connection, name: &TokenName) -> rusqlite::Result<bool> {
    Ok(db.execute("DELETE FROM tokens WHERE name = ?1", [name.as_str()])? > 0)
}
