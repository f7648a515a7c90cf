//! DHCP leases.

use std::{error::Error, net::Ipv4Addr};

use jiff::{SignedDuration, Timestamp};
use muster_core::schema::Time;
use muster_core::{
    dhcp::{self, Change},
    mac::MacAddr,
    name::NetworkName,
};
use rusqlite::{Connection, Row, params, types::Type};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long an ended lease is remembered.
const MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    /// `None` for a client that has only an identifier, as on InfiniBand.
    pub mac: Option<MacAddr>,
    pub ip: Ipv4Addr,
    pub network: NetworkName,
    pub hostname: Option<String>,
    #[schemars(with = "Time")]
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

/// Forgets the leases that ended long ago, and returns the rest.
pub fn restore(db: &Connection, now: Timestamp) -> rusqlite::Result<Vec<dhcp::Lease>> {
    db.execute("DELETE FROM leases WHERE expires <= ?1", [horizon(now).as_millisecond()])?;
    ending_after(db, horizon(now))
}

/// Leases that ended before this are forgotten.
pub fn horizon(now: Timestamp) -> Timestamp {
    now.checked_sub(MEMORY).unwrap_or(Timestamp::MIN)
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
        Change::Prolong { address, until } => db
            .prepare_cached("UPDATE leases SET expires = ?2 WHERE ip = ?1")?
            .execute(params![address.to_bits(), until.as_millisecond()]),
        Change::Remove(address) => db.prepare_cached("DELETE FROM leases WHERE ip = ?1")?.execute([address.to_bits()]),
    }
    .map(drop)
}

pub fn ending_after(db: &Connection, time: Timestamp) -> rusqlite::Result<Vec<dhcp::Lease>> {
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

#[cfg(test)]
mod tests {
    use muster_core::dhcp::ClientId;

    use super::*;

    const MAC: MacAddr = MacAddr::new([0x52, 0x54, 0, 0, 0, 1]);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn lease(client: ClientId, last: u8) -> dhcp::Lease {
        let (address, network) = (Ipv4Addr::new(192, 168, 0, last), "lab".parse().unwrap());
        dhcp::Lease { client, address, network, hostname: Some("node".into()), expires: at(100) }
    }

    fn database_with(leases: &[dhcp::Lease]) -> Connection {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("migrations/2-leases.sql")).unwrap();
        leases.iter().for_each(|lease| apply(&db, &Change::Put(lease.clone())).unwrap());
        db
    }

    #[test]
    fn leases_come_back_as_stored_in_the_order_of_their_addresses() {
        let leases = [lease(ClientId::Opaque([1, 2, 3].into()), 9), lease(ClientId::Mac(MAC), 10)];
        let db = database_with(&leases);
        assert_eq!(restore(&db, at(0)).unwrap(), leases);
        assert_eq!(list(&db, at(99)).unwrap().iter().map(|lease| lease.mac).collect::<Vec<_>>(), [None, Some(MAC)]);
        assert_eq!(list(&db, at(100)).unwrap(), []);
    }

    #[test]
    fn an_ended_lease_is_hidden_at_once_and_forgotten_after_a_month() {
        let lease = lease(ClientId::Mac(MAC), 10);
        let db = database_with(std::slice::from_ref(&lease));
        apply(&db, &Change::End { address: lease.address, at: at(5) }).unwrap();
        assert!(list(&db, at(5)).unwrap().is_empty());
        assert_eq!(restore(&db, at(6)).unwrap().len(), 1);
        assert_eq!(restore(&db, at(6) + MEMORY).unwrap(), []);
        assert_eq!(list(&db, at(0)).unwrap(), []);
    }
}
