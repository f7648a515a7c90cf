//! Keeps the wanted VIPs on their interfaces, and no other that this muster has added.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io,
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use muster_core::mac::MacAddr;
use tracing::{info, warn};

use super::trouble::{RETRY_AFTER, Trouble};
use crate::{
    error::chain,
    journal::MessageId,
    net::{Endpoint, Link, LinkError, LinkWatcher, Mark, Prober},
};

const PROBE_ROUNDS: usize = 2;
/// The first announcement may be lost.
const REPEAT_AFTER: Duration = Duration::from_secs(2);
/// A switch port may have been blocked for both, and a rival may come at any time.
const CHECK_EVERY: Duration = Duration::from_secs(30);

pub(super) struct Holder {
    watcher: LinkWatcher,
    mark: Mark,
    claims: HashMap<Ipv4Addr, Claim>,
    /// No address of ours is on any interface.
    is_clean: bool,
    /// Warnings that are said once.
    told: HashSet<String>,
}

struct Claim {
    result: Result<(), Trouble>,
    wire: Wire,
    next_check: Instant,
}

/// What was learnt by ARP holds only while this stays the same.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Wire {
    index: u32,
    mac: Option<MacAddr>,
    is_live: bool,
    carrier_changes: u32,
}

impl Wire {
    fn of(link: &Link) -> Self {
        let (index, mac, carrier_changes) = (link.index, link.mac, link.carrier_changes);
        Self { index, mac, is_live: link.is_up && link.has_carrier, carrier_changes }
    }
}

/// An address that is due to be asked for.
struct Check<'a> {
    address: Ipv4Addr,
    link: &'a Link,
    is_present: bool,
    /// It has been ours on this wire without a break.
    is_settled: bool,
    prober: Option<Prober>,
}

impl Holder {
    pub fn new(mark: Mark) -> Result<Self, LinkError> {
        Ok(Self { watcher: LinkWatcher::open()?, mark, claims: HashMap::new(), is_clean: false, told: HashSet::new() })
    }

    pub async fn links_changed(&mut self) {
        self.watcher.changed().await;
    }

    /// Gives the standing of each of `wanted`.
    pub async fn hold(&mut self, wanted: &BTreeMap<Ipv4Addr, Endpoint>) -> HashMap<Ipv4Addr, Result<(), Trouble>> {
        self.claims.retain(|address, _| wanted.contains_key(address));
        if wanted.is_empty() && self.is_clean {
            return HashMap::new();
        }
        let mut links = match self.watcher.links().await {
            Ok(links) => links,
            Err(error) => return wanted.keys().map(|address| (*address, Err(Trouble::Links(chain(&error))))).collect(),
        };
        self.is_clean = self.sweep(&mut links, wanted).await && wanted.is_empty();
        let (mut standings, mut checks) = (HashMap::new(), Vec::new());
        for (&address, at) in wanted {
            let Some(link) = links.iter().find(|link| link.index == at.index) else { continue };
            let is_anothers = |link: &&Link| link.vips.iter().any(|it| it.address == address && it.mark != self.mark);
            if is_the_hosts(&links, address) {
                standings.insert(address, Ok(()));
            } else if let Some(link) = links.iter().find(is_anothers) {
                standings.insert(address, Err(Trouble::AnotherMuster { interface: link.name.clone() }));
            } else {
                checks.extend(self.check_if_due(address, link, at));
            }
        }
        let answers = join_all(checks.iter().map(Check::ask)).await;
        for (check, answer) in checks.iter().zip(answers) {
            // Linux answers for its addresses on all of its cards.
            let rival = answer.filter(|mac| links.iter().all(|link| link.mac != Some(*mac)));
            let result = self.settle(check, rival).await;
            let pause = match result {
                Ok(()) if check.is_settled => CHECK_EVERY,
                Ok(()) => REPEAT_AFTER,
                Err(_) => RETRY_AFTER,
            };
            let claim = Claim { result, wire: Wire::of(check.link), next_check: Instant::now() + pause };
            self.claims.insert(check.address, claim);
        }
        self.claims.retain(|address, _| !standings.contains_key(address));
        standings.extend(self.claims.iter().map(|(address, claim)| (*address, claim.result.clone())));
        standings
    }

    /// Removes those of ours that are unwanted or misplaced, whichever run added them. Returns whether it could.
    async fn sweep(&mut self, links: &mut [Link], wanted: &BTreeMap<Ipv4Addr, Endpoint>) -> bool {
        let to_add = |address: &Ipv4Addr| wanted.get(address).filter(|_| !is_the_hosts(links, *address));
        let mut strays = Vec::new();
        for (position, link) in links.iter().enumerate() {
            let ours = link.vips.iter().filter(|vip| vip.mark == self.mark);
            let stray = ours.filter(|vip| vip.is_first || to_add(&vip.address).is_none_or(|at| at.index != link.index));
            strays.extend(stray.map(|vip| (position, vip.address)));
        }
        let mut is_swept = true;
        for (position, address) in strays {
            match self.remove(&links[position], address).await {
                true => links[position].vips.retain(|vip| vip.address != address),
                false => is_swept = false,
            }
        }
        is_swept
    }

    fn check_if_due<'a>(&mut self, address: Ipv4Addr, link: &'a Link, at: &Endpoint) -> Option<Check<'a>> {
        let (wire, is_present) = (Wire::of(link), link.vips.iter().any(|vip| vip.address == address));
        let claim = self.claims.get(&address);
        let is_settled = is_present && claim.is_some_and(|claim| claim.result.is_ok() && claim.wire == wire);
        let is_due = claim.is_none_or(|claim| match claim.result {
            Ok(()) => !is_settled || Instant::now() >= claim.next_check,
            // A dead wire cannot say that the other host has gone.
            Err(Trouble::Taken { .. }) if !wire.is_live => false,
            Err(_) => Instant::now() >= claim.next_check,
        });
        is_due.then(|| {
            let prober = (wire.is_live && !link.is_loopback).then(|| Prober::open(at)).and_then(|opened| {
                let warning = |error: &io::Error| {
                    let name = &link.name;
                    format!(
                        "muster cannot probe or announce VIPs on {name}: {error}; it needs Ethernet and CAP_NET_RAW"
                    )
                };
                opened.inspect_err(|error| self.warn_once(warning(error))).ok()
            });
            Check { address, link, is_present, is_settled, prober }
        })
    }

    async fn settle(&mut self, check: &Check<'_>, rival: Option<MacAddr>) -> Result<(), Trouble> {
        let (address, interface) = (check.address, &check.link.name);
        match rival {
            // Giving way now would let any newcomer end a cluster's API.
            Some(rival) if check.is_settled => warn!(
                id = %MessageId::AddressConflict, topic = %address,
                "the host {rival} on {interface} also answers for the VIP {address}; give it another address"
            ),
            Some(by) => {
                if check.is_present {
                    self.remove(check.link, address).await;
                }
                return Err(Trouble::Taken { by, interface: interface.clone() });
            }
            None if check.is_present => {}
            None => {
                let added = self.watcher.add_vip(check.link.index, address, self.mark).await;
                added.map_err(|error| Trouble::of_adding(interface, &error))?;
                info!("added the VIP {address} to {interface}");
            }
        }
        check.prober.iter().for_each(|prober| prober.announce(address));
        Ok(())
    }

    async fn remove(&mut self, link: &Link, address: Ipv4Addr) -> bool {
        let (removed, interface) = (self.watcher.remove_vip(link.index, address).await, &link.name);
        match &removed {
            Ok(()) => info!("removed the VIP {address} from {interface}"),
            Err(error) => self.warn_once(format!(
                "cannot remove the VIP {address} from {interface}: {error}; run `ip address del {address}/32 dev {interface}`"
            )),
        }
        removed.is_ok()
    }

    fn warn_once(&mut self, warning: String) {
        if self.told.insert(warning.clone()) {
            warn!("{warning}");
        }
    }
}

impl Check<'_> {
    /// Who else answers for the address.
    async fn ask(&self) -> Option<MacAddr> {
        let prober = self.prober.as_ref()?;
        let rounds = async {
            for _ in 0..PROBE_ROUNDS {
                // A probe has no sender, so that it teaches nobody anything (RFC 5227).
                if let Some(user) = prober.who_has(self.address, Ipv4Addr::UNSPECIFIED, None).await {
                    return Some(user);
                }
            }
            None
        };
        tokio::select! {
            user = rounds => user,
            () = prober.listen() => None,
        }
    }
}

/// Whether somebody else gave this computer the address. It is then used, and left alone.
fn is_the_hosts(links: &[Link], address: Ipv4Addr) -> bool {
    links.iter().flat_map(|link| &link.addresses).any(|own| own.addr() == address)
}
