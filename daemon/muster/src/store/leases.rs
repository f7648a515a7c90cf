//! DHCP leases.

use std::{error::Error, net::Ipv4Addr};

use jiff::{SignedDuration, Timestamp};
use muster_core::{
    dhcp::{self, Change},
    mac::MacAddr,
    name::NetworkName,
};
use rusqlite::{Connection, Row, params, types::Type};
use serde::{Deserialize, Serialize};

/// How long an ended lease is remembered.
const MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// `None` for a client that has only an identifier, as on InfiniBand.
    pub mac: Option<MacAddr>,
    pub ip: Ipv4Addr,
    pub network: NetworkName,
    pub hostname: Option<String>,
    pub expires: Timestamp,
}

/// The leases that have not ended, in the order of their addresses.
pub fn list(db: &Connection, now: Timestamp) -> rusqlite::Result<Vec<Lease>> {
    let shown = |dhcp::Lease { client, address, network, hostname, expires }| Lease {
        mac: client.mac(),
        ip: address,
        network,
        hostname,
        expires,
    };
    Ok(ending_after(db, now)?.into_iter().map(shown).collect())
}

/// The addresses that these cards hold, in the order of the cards.
pub fn addresses_of(db: &Connection, macs: &[MacAddr], now: Timestamp) -> rusqlite::Result<Vec<Ipv4Addr>> {
    let mut query =
        db.prepare_cached("SELECT ip FROM leases WHERE client = ?1 AND expires > ?2 ORDER BY expires DESC")?;
    let mut addresses = Vec::new();
    for mac in macs {
        for bits in query.query_map(params![mac.to_string(), now.as_millisecond()], |row| row.get(0))? {
            addresses.push(Ipv4Addr::from_bits(bits?));
        }
    }
    Ok(addresses)
}

/// Forgets the leases that ended long ago, and returns the rest.
pub fn restore(db: &Connection, now: Timestamp) -> rusqlite::Result<Vec<dhcp::Lease>> {
    let horizon = now.checked_sub(MEMORY).unwrap_or(Timestamp::MIN);
    db.execute("DELETE FROM leases WHERE expires <= ?1", [horizon.as_millisecond()])?;
    ending_after(db, horizon)
}

pub fn apply(db: &Connection, change: &Change) -> rusqlite::Result<()> {
    match change {
        Change::Put(lease) => db
            .prepare_cached("REPLACE INTO leases (ip, client, network, hostname, expires) VALUES (?1, ?2, ?3, ?4, ?5)")?
            .execute(params![
                lease.address.to_bits(),
                lease.client.to_string(),
                lease.network.as_str(),
                lease.hostname,
                lease.expires.as_millisecond()
            ]),
        Change::End { address, at } => db
            .prepare_cached("UPDATE leases SET expires = min(expires, ?2) WHERE ip = ?1")?
            .execute(params![address.to_bits(), at.as_millisecond()]),
        Change::Remove(address) => db.prepare_cached("DELETE FROM leases WHERE ip = ?1")?.execute([address.to_bits()]),
    }
    .map(drop)
}

fn ending_after(db: &Connection, time: Timestamp) -> rusqlite::Result<Vec<dhcp::Lease>> {
    db.prepare_cached("SELECT ip, client, network, hostname, expires FROM leases WHERE expires > ?1 ORDER BY ip")?
        .query_map([time.as_millisecond()], read_lease)?
        .collect()
}

fn read_lease(row: &Row<'_>) -> rusqlite::Result<dhcp::Lease> {
    Ok(dhcp::Lease {
        address: Ipv4Addr::from_bits(row.get(0)?),
        client: row.get::<_, String>(1)?.parse().map_err(bad_column(1, Type::Text))?,
        network: row.get::<_, String>(2)?.parse().map_err(bad_column(2, Type::Text))?,
        hostname: row.get(3)?,
        expires: Timestamp::from_millisecond(row.get(4)?).map_err(bad_column(4, Type::Integer))?,
    })
}

fn bad_column<E: Error + Send + Sync + 'static>(index: usize, kind: Type) -> impl FnOnce(E) -> rusqlite::Error {
    move |error| rusqlite::Error::FromSqlConversionFailure(index, kind, Box::new(error))
}
