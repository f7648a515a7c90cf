//! Taking over another server's leases, so that every client keeps its address.

use std::{collections::HashMap, net::Ipv4Addr};

use jiff::Timestamp;
use muster_core::dhcp::{Change, ClientId, Lease};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ImportError,
    findings::{Findings, Place},
    lease_files::{self, OldLease},
};
use crate::{app::App, config::encoding, store::leases};

/// As DHCP's option for it.
const LONGEST_HOSTNAME: usize = 255;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaseImport {
    /// The whole of dnsmasq.leases or dhcpd.leases.
    pub text: String,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LeasesImported {
    pub dry_run: bool,
    pub running: usize,
    /// They have ended, and their clients get the same address if they return.
    pub remembered: usize,
    /// muster has them already, or knows better.
    pub unchanged: usize,
    pub notes: Vec<String>,
}

/// Run it in a task of its own, so that it is not left half done.
pub async fn import_leases(
    app: App,
    LeaseImport { text, dry_run }: LeaseImport,
) -> Result<LeasesImported, ImportError> {
    let (mut findings, now) = (Findings::default(), Timestamp::now());
    let mut old =
        tokio::task::block_in_place(|| lease_files::read(&encoding::decode(text.as_bytes()).text, now, &mut findings));
    if old.is_empty() {
        findings.note(Place::File, "the file has no lease of IPv4");
    }
    old.retain(|lease| lease.expires > leases::horizon(now));
    // Of a client's leases, the last is the one that it is known by.
    old.sort_by_key(|lease| std::cmp::Reverse(lease.expires));
    let placed = Vec::from_iter(old.into_iter().filter_map(|lease| in_our_network(&app, lease, now, &mut findings)));
    let total = placed.len();

    // In one job, so that no lease of our own comes between the check and the change.
    let stored = app.store.run_first(move |db| {
        let new = fit_in(placed, leases::ending_after(db, Timestamp::MIN)?, now, &mut findings);
        if !dry_run && !findings.has_faults() {
            new.iter().try_for_each(|lease| leases::apply(db, &Change::Put(lease.clone())))?;
        }
        Ok((new, findings))
    });
    let (new, findings) = stored.await?;
    let notes = findings.conclude()?;
    let running = new.iter().filter(|lease| lease.expires > now).count();
    let imported =
        LeasesImported { dry_run, running, remembered: new.len() - running, unchanged: total - new.len(), notes };
    if !dry_run {
        tracing::info!("took over leases of another server: {running} running, {} ended", imported.remembered);
        app.dhcp.carry_over(new);
    }
    Ok(imported)
}

fn in_our_network(app: &App, old: OldLease, now: Timestamp, findings: &mut Findings) -> Option<(Place, Lease)> {
    let OldLease { place, mac, address, hostname, expires } = old;
    let network = app.network_of(address);
    let machine = app.config().machines_by_mac.get(&mac).cloned();
    let reserved = machine.and_then(|machine| machine.nics.iter().find(|nic| nic.mac == mac)?.ip);
    let doubt = match (&network, reserved) {
        (None, _) => Some("is left out, as it lies in none of muster's networks".to_owned()),
        (_, Some(other)) => (other != address).then(|| format!("will give way to its reservation, {other}")),
        _ if app.book.reserved_for(address).is_some() => {
            Some("will be moved, as that is reserved for another".to_owned())
        }
        (Some(network), None) => network.range.as_ref().is_none_or(|range| !range.contains(&address)).then(|| {
            format!("will be moved, unless the `range` of network {} takes that in or it is reserved", network.name)
        }),
    };
    if let Some(doubt) = doubt.filter(|_| expires > now) {
        findings.note(place, format!("the lease of {mac} on {address} {doubt}"));
    }
    let hostname = hostname.filter(|name| name.len() <= LONGEST_HOSTNAME);
    Some((place, Lease { client: ClientId::Mac(mac), address, network: network?.name.clone(), hostname, expires }))
}

/// Those that add to `own`.
fn fit_in(placed: Vec<(Place, Lease)>, own: Vec<Lease>, now: Timestamp, findings: &mut Findings) -> Vec<Lease> {
    let mut ends: HashMap<_, Timestamp> = HashMap::new();
    for lease in &own {
        let end = ends.entry((lease.client.clone(), lease.network.clone())).or_insert(lease.expires);
        *end = lease.expires.max(*end);
    }
    let holders: HashMap<Ipv4Addr, Lease> = own.into_iter().map(|lease| (lease.address, lease)).collect();
    let mut new = Vec::new();
    for (place, lease) in placed {
        let (key, is_running) = ((lease.client.clone(), lease.network.clone()), lease.expires > now);
        let holder = holders.get(&lease.address);
        let is_news = match (holder, ends.get(&key)) {
            (Some(holder), _) if holder.client == lease.client => is_running && lease.expires > holder.expires,
            (Some(holder), _) if is_running && holder.expires > now => {
                let (address, other) = (lease.address, &holder.client);
                findings.fault(
                    place,
                    format!("muster has leased {address} to {other}; move that client, or remove this lease"),
                );
                false
            }
            (_, Some(end)) if is_running && *end > now => {
                findings.note(
                    place,
                    format!("the lease on {} is left out, as {} has another address", lease.address, lease.client),
                );
                false
            }
            (_, Some(_)) => is_running,
            (holder, None) => is_running || holder.is_none(),
        };
        if is_news {
            ends.insert(key, lease.expires);
            new.push(lease);
        }
    }
    new
}
