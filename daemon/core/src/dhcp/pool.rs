//! Who holds which address of one subnet.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::Ipv4Addr,
    ops::RangeInclusive,
};

use jiff::Timestamp;

use super::{ClientId, Plan, Scope};
use crate::name::NetworkName;

/// However wide the range, a flood of made-up MACs gets no more memory than this many records.
const MAX_BINDINGS: usize = 65_536;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    pub client: ClientId,
    pub address: Ipv4Addr,
    pub network: NetworkName,
    pub hostname: Option<String>,
    pub expires: Timestamp,
}

/// What the stored leases must undergo to match the server's memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// Replaces whatever is stored for the address.
    Put(Lease),
    /// The lease is over, and stays on record so that its client can have the address again.
    End {
        address: Ipv4Addr,
        at: Timestamp,
    },
    /// The clock was set forward, and the lease keeps the time that it had left.
    Prolong {
        address: Ipv4Addr,
        until: Timestamp,
    },
    Remove(Ipv4Addr),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Holder {
    /// To be offered, unless some device turns out to be using it.
    Probing(ClientId),
    Offered(ClientId),
    Leased(ClientId),
    /// Declined, if the binding still lasts; otherwise given up.
    Nobody,
}

/// Stays past its end, so a returning client finds its old address unless the pool ran short.
#[derive(Debug, Clone)]
pub(super) struct Binding {
    pub holder: Holder,
    pub until: Timestamp,
}

impl Binding {
    pub fn client(&self) -> Option<&ClientId> {
        match &self.holder {
            Holder::Probing(client) | Holder::Offered(client) | Holder::Leased(client) => Some(client),
            Holder::Nobody => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    /// Those that are running, reservations included.
    pub leases: u64,
    pub range: Option<RangeUsage>,
}

/// Reservations and infrastructure within the range count as neither.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RangeUsage {
    pub used: u64,
    pub free: u64,
}

#[derive(Debug)]
pub(super) struct Pool {
    range: Option<RangeInclusive<Ipv4Addr>>,
    /// Reservations and infrastructure, which may lie inside the range.
    withheld: HashSet<Ipv4Addr>,
    /// Every dynamic address before these has a binding, and bindings are never removed. So the
    /// range is walked once in the pool's life, and after that `by_end` finds the free addresses.
    unvisited: std::ops::Range<u64>,
    bindings: HashMap<Ipv4Addr, Binding>,
    by_client: HashMap<ClientId, Ipv4Addr>,
    /// Dynamic addresses only.
    by_end: BTreeSet<(Timestamp, Ipv4Addr)>,
}

impl Pool {
    pub fn new(plan: &Plan, scope: &Scope) -> Self {
        let subnet = scope.subnet;
        let range = (scope.range.as_ref())
            .map(|range| subnet.network().max(*range.start())..=subnet.broadcast().min(*range.end()));
        let number = |address: &Ipv4Addr| u64::from(address.to_bits());
        let withheld = (plan.hosts.values().filter_map(|host| host.reserved))
            .chain(plan.own_addresses.iter().chain(&scope.gateway).chain(scope.dns.iter().flatten()).copied())
            .chain([subnet.network(), subnet.broadcast()].into_iter().filter(|edge| !plan.is_assignable(scope, *edge)))
            .filter(|address| subnet.contains(address))
            .collect();
        Self {
            unvisited: range.as_ref().map_or(0..0, |range| number(range.start())..number(range.end()) + 1),
            range,
            withheld,
            bindings: HashMap::new(),
            by_client: HashMap::new(),
            by_end: BTreeSet::new(),
        }
    }

    pub fn into_bindings(self) -> impl Iterator<Item = (Ipv4Addr, Binding)> {
        self.bindings.into_iter()
    }

    /// Lets `edit` move the end of any binding.
    pub fn move_ends(&mut self, mut edit: impl FnMut(Ipv4Addr, &mut Binding)) {
        for (address, binding) in &mut self.bindings {
            let is_listed = self.by_end.remove(&(binding.until, *address));
            edit(*address, binding);
            if is_listed {
                self.by_end.insert((binding.until, *address));
            }
        }
    }

    pub fn usage(&self, now: Timestamp) -> Usage {
        let is_running = |binding: &&Binding| binding.until > now && matches!(binding.holder, Holder::Leased(_));
        let range = self.range.as_ref().map(|range| {
            let size = (u64::from(range.end().to_bits()) + 1).saturating_sub(range.start().to_bits().into());
            let withheld = self.withheld.iter().filter(|address| range.contains(*address)).count() as u64;
            let used = self.by_end.iter().rev().take_while(|(until, _)| *until > now).count() as u64;
            RangeUsage { used, free: (size - withheld).min(MAX_BINDINGS as u64).saturating_sub(used) }
        });
        Usage { leases: self.bindings.values().filter(is_running).count() as u64, range }
    }

    pub fn is_withheld(&self, address: Ipv4Addr) -> bool {
        self.withheld.contains(&address)
    }

    pub fn is_dynamic(&self, address: Ipv4Addr) -> bool {
        self.range.as_ref().is_some_and(|range| range.contains(&address)) && !self.is_withheld(address)
    }

    pub fn has_room_for(&self, address: Ipv4Addr) -> bool {
        self.bindings.len() < MAX_BINDINGS || self.bindings.contains_key(&address)
    }

    /// The binding of `address`, if it has not ended.
    pub fn current(&self, address: Ipv4Addr, now: Timestamp) -> Option<&Binding> {
        self.bindings.get(&address).filter(|binding| binding.until > now)
    }

    /// What keeps `client` from having `address`.
    pub fn obstacle(&self, address: Ipv4Addr, client: &ClientId, now: Timestamp) -> Option<&Binding> {
        self.current(address, now).filter(|binding| binding.client() != Some(client))
    }

    /// Whether `client` was once offered `address`, and nobody else since.
    pub fn was_offered(&self, address: Ipv4Addr, client: &ClientId) -> bool {
        let holder = self.bindings.get(&address).map(|binding| &binding.holder);
        matches!(holder, Some(Holder::Offered(last) | Holder::Leased(last)) if last == client)
    }

    /// The address that `client` has, or had last.
    pub fn address_of(&self, client: &ClientId) -> Option<Ipv4Addr> {
        self.by_client.get(client).copied()
    }

    /// An address that nobody ever had, or else the one that has been free for longest.
    pub fn find_free(&mut self, now: Timestamp) -> Option<Ipv4Addr> {
        while !self.unvisited.is_empty() && self.bindings.len() < MAX_BINDINGS {
            let address = Ipv4Addr::from_bits(self.unvisited.start as u32);
            if self.is_dynamic(address) && !self.bindings.contains_key(&address) {
                return Some(address);
            }
            self.unvisited.start += 1;
        }
        self.by_end.first().filter(|(until, _)| *until <= now).map(|(_, address)| *address)
    }

    /// The offer that ends first, by `latest` at most, among those to clients that `may_lose` it.
    pub fn find_offered(&self, latest: Timestamp, may_lose: impl Fn(&ClientId) -> bool) -> Option<Ipv4Addr> {
        let mut ending = self.by_end.iter().take_while(|(until, _)| *until <= latest).map(|(_, address)| *address);
        ending.find(|address| match self.bindings.get(address).map(|binding| &binding.holder) {
            Some(Holder::Probing(client) | Holder::Offered(client)) => may_lose(client),
            _ => false,
        })
    }

    pub fn bind(&mut self, address: Ipv4Addr, binding: Binding) {
        if let Some(old) = self.bindings.remove(&address) {
            self.by_end.remove(&(old.until, address));
            if let Some(client) = old.client().filter(|client| self.address_of(client) == Some(address)) {
                self.by_client.remove(client);
            }
        }
        if self.is_dynamic(address) {
            self.by_end.insert((binding.until, address));
        }
        if let Some(client) = binding.client() {
            self.by_client.insert(client.clone(), address);
        }
        self.bindings.insert(address, binding);
    }

    /// Frees `address` and forgets who had it.
    pub fn vacate(&mut self, address: Ipv4Addr) {
        self.bind(address, Binding { holder: Holder::Nobody, until: Timestamp::MIN });
    }
}
