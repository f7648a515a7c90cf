//! Who is at which address: reservations, stored leases, and what other DHCP servers were seen to give.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    net::Ipv4Addr,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use jiff::Timestamp;
use muster_core::{
    dhcp::{Change, ClientId, Lease},
    mac::MacAddr,
    name::MachineName,
};

use crate::config::{Config, Machine};

/// Of undeclared clients of other servers. They matter only to `muster explain`.
const SIGHTED_STRANGERS: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Occupant {
    pub client: ClientId,
    /// What the lease calls it, if DNS allows that. An undeclared client chooses this itself.
    pub hostname: Option<MachineName>,
    pub until: Timestamp,
    basis: Basis,
}

/// How we know of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Basis {
    Lease,
    Overheard,
    Pin,
}

#[derive(Clone)]
pub struct AddressBook(Arc<RwLock<Book>>);

#[derive(Default)]
struct Book {
    reserved: HashMap<Ipv4Addr, MacAddr>,
    occupants: HashMap<Ipv4Addr, Occupant>,
    by_client: HashMap<ClientId, BTreeSet<Ipv4Addr>>,
    by_hostname: HashMap<MachineName, BTreeSet<Ipv4Addr>>,
    sighted_strangers: HashMap<Ipv4Addr, ClientId>,
}

impl AddressBook {
    pub fn new(config: &Config, leases: &[Lease]) -> Self {
        let book = Self(Arc::default());
        book.reserve(config);
        leases.iter().for_each(|lease| book.write().lease(lease));
        book
    }

    /// Replaces every reservation.
    pub fn reserve(&self, config: &Config) {
        let cards = config.machines.values().flat_map(|machine| &machine.nics);
        self.write().reserved = cards.filter_map(|nic| Some((nic.ip?, nic.mac))).collect();
    }

    /// To be called once `change` is stored.
    pub fn apply(&self, change: &Change) {
        match change {
            Change::Put(lease) => self.write().lease(lease),
            Change::Prolong { address, until } => {
                if let Some(occupant) = self.write().occupants.get_mut(address) {
                    occupant.until = occupant.until.max(*until);
                }
            }
            Change::End { address, .. } | Change::Remove(address) => self.write().vacate(*address),
        }
    }

    /// Another server's lease. Its end is not known, so it stands until either side is seen with another.
    pub fn sighted(&self, client: &ClientId, is_declared: bool, address: Ipv4Addr) {
        let mut book = self.write();
        if is_declared {
            book.move_card(client, address, Basis::Overheard);
        } else {
            book.vacate(address);
            if book.sighted_strangers.len() >= SIGHTED_STRANGERS {
                book.sighted_strangers.clear();
            }
            book.sighted_strangers.insert(address, client.clone());
        }
    }

    /// Takes the word of whoever fetched the card's script.
    pub fn pin(&self, card: MacAddr, address: Ipv4Addr) {
        self.write().move_card(&ClientId::Mac(card), address, Basis::Pin);
    }

    /// Whether the machine has an address by more than a pin.
    pub fn is_placed(&self, machine: &Machine) -> bool {
        let is_pin = |address: &Ipv4Addr| self.occupant(*address).is_some_and(|it| it.basis == Basis::Pin);
        !self.addresses_of(machine).iter().all(is_pin)
    }

    pub fn occupant(&self, address: Ipv4Addr) -> Option<Occupant> {
        self.read().occupants.get(&address).filter(|occupant| occupant.until >= Timestamp::now()).cloned()
    }

    /// A new reservation counts only once the address's last lease has ended.
    pub fn reserved_for(&self, address: Ipv4Addr) -> Option<MacAddr> {
        let holder = self.occupant(address).filter(|occupant| occupant.basis == Basis::Lease);
        let card = self.read().reserved.get(&address).copied();
        card.filter(|card| holder.is_none_or(|holder| holder.client.mac() == Some(*card)))
    }

    pub fn client_at(&self, address: Ipv4Addr) -> Option<ClientId> {
        let sighted = || self.read().sighted_strangers.get(&address).cloned();
        let reserved = || self.reserved_for(address).map(ClientId::Mac);
        self.occupant(address).map(|occupant| occupant.client).or_else(sighted).or_else(reserved)
    }

    /// Reserved addresses first, then the others in the order of the cards.
    pub fn addresses_of(&self, machine: &Machine) -> Vec<Ipv4Addr> {
        let reserved = machine.nics.iter().filter_map(|nic| nic.ip);
        let mut addresses: Vec<_> = reserved.filter(|address| self.reserved_for(*address).is_some()).collect();
        let (book, now) = (self.read(), Timestamp::now());
        for nic in &machine.nics {
            let held = book.addresses(&book.by_client, &ClientId::Mac(nic.mac), now);
            let new: Vec<_> = held.into_iter().filter(|address| !addresses.contains(address)).collect();
            addresses.extend(new);
        }
        addresses
    }

    /// Its reservation aside.
    pub fn held_by(&self, card: MacAddr) -> Vec<Ipv4Addr> {
        let book = self.read();
        book.addresses(&book.by_client, &ClientId::Mac(card), Timestamp::now())
    }

    /// The leases under a host name, the one that lasts longest first.
    pub fn named(&self, hostname: &MachineName) -> Vec<Ipv4Addr> {
        let book = self.read();
        book.addresses(&book.by_hostname, hostname, Timestamp::now())
    }

    fn read(&self) -> RwLockReadGuard<'_, Book> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Book> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Book {
    fn lease(&mut self, lease: &Lease) {
        let hostname = lease.hostname.as_ref().and_then(|name| name.split('.').next()?.parse().ok());
        self.vacate(lease.address);
        self.occupy(
            lease.address,
            Occupant { client: lease.client.clone(), hostname, until: lease.expires, basis: Basis::Lease },
        );
    }

    fn move_card(&mut self, client: &ClientId, address: Ipv4Addr, basis: Basis) {
        for old in self.addresses(&self.by_client, client, Timestamp::MAX).into_iter().chain([address]) {
            self.vacate(old);
        }
        self.occupy(address, Occupant { client: client.clone(), hostname: None, until: Timestamp::MAX, basis });
    }

    fn occupy(&mut self, address: Ipv4Addr, occupant: Occupant) {
        self.by_client.entry(occupant.client.clone()).or_default().insert(address);
        if let Some(hostname) = &occupant.hostname {
            self.by_hostname.entry(hostname.clone()).or_default().insert(address);
        }
        self.occupants.insert(address, occupant);
    }

    fn vacate(&mut self, address: Ipv4Addr) {
        self.sighted_strangers.remove(&address);
        let Some(occupant) = self.occupants.remove(&address) else { return };
        unlist(&mut self.by_client, &occupant.client, address);
        if let Some(hostname) = &occupant.hostname {
            unlist(&mut self.by_hostname, hostname, address);
        }
    }

    /// Those that are held at `time`, the longest first.
    fn addresses<K: Hash + Eq>(
        &self,
        index: &HashMap<K, BTreeSet<Ipv4Addr>>,
        key: &K,
        time: Timestamp,
    ) -> Vec<Ipv4Addr> {
        let until = |address: &Ipv4Addr| self.occupants.get(address).map(|occupant| occupant.until);
        let mut held: Vec<_> = index.get(key).into_iter().flatten().copied().collect();
        held.retain(|address| until(address) >= Some(time));
        held.sort_by_key(|address| std::cmp::Reverse(until(address)));
        held
    }
}

fn unlist<K: Hash + Eq>(index: &mut HashMap<K, BTreeSet<Ipv4Addr>>, key: &K, address: Ipv4Addr) {
    if index.get_mut(key).is_some_and(|addresses| addresses.remove(&address) && addresses.is_empty()) {
        index.remove(key);
    }
}
