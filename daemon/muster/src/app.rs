//! What the daemon's parts share.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Context;
use jiff::Timestamp;
use muster_core::{
    dhcp::{ClientId, Services},
    firmware::Arch,
    lifecycle::{SshTarget, State},
    name::MachineName,
};
use tokio::sync::watch;

use crate::{
    address_book::AddressBook,
    api,
    balancer::Balancer,
    cluster::Clusters,
    config::{Config, DhcpMode, LiveConfig, Machine, Network},
    dhcp::{self, Dhcp, Surroundings},
    discovery::Discovery,
    face::FacePort,
    former_images::FormerImages,
    images::{ImageError, ImageStore, StoredFile},
    journal,
    listeners::Remote,
    loaders::Loaders,
    metrics,
    net::{Layout, SidePort, neighbours},
    openshift::Desks,
    power::Power,
    render::BootFile,
    ssh::{Login, Session, SshError, SshKey},
    store::{Store, leases},
    tokens::Tokens,
    tracker::Tracker,
    webhooks::Webhooks,
    witness::Witness,
};

pub const DATABASE: &str = "muster.db";
/// Locked by whoever has the state folder.
pub const LOCK: &str = "lock";

#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    config: LiveConfig,
    pub store: Store,
    pub tracker: Tracker,
    pub images: ImageStore,
    pub former_images: FormerImages,
    pub loaders: Loaders,
    pub ssh_key: SshKey,
    pub clusters: Clusters,
    pub openshift: Desks,
    pub power: Power,
    pub book: AddressBook,
    pub witness: Witness,
    pub discovery: Discovery,
    pub dhcp: Dhcp,
    /// Held while DHCP is planned, so that an older plan cannot overtake a newer.
    planning: Mutex<()>,
    /// The networks as they lie on the interfaces now.
    pub layout: watch::Sender<Layout>,
    pub listeners: Remote,
    pub metrics_port: SidePort,
    pub api_port: SidePort,
    pub tokens: Tokens,
    pub webhooks: Webhooks,
    pub face: FacePort,
    pub balancer: Balancer,
    /// Held from the reading of the files until they are in force.
    pub reconfiguring: tokio::sync::Mutex<()>,
    /// Changes at each reload that succeeds.
    pub reloads: watch::Sender<()>,
    /// Why the last reload was refused, in one line.
    pub refused_reload: watch::Sender<Option<String>>,
}

impl std::ops::Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl App {
    /// Opens the state. Nothing listens yet.
    pub async fn open(config: Arc<Config>, listeners: Remote) -> anyhow::Result<Self> {
        let state_dir = &config.server.state_dir;
        let store = Store::open(&state_dir.join(DATABASE))?;
        let tracker = Tracker::load(store.clone()).await.context("cannot read the machines' records")?;
        let leases = store.run(|db| leases::restore(db, Timestamp::now())).await.context("cannot read the leases")?;
        let live = LiveConfig::new(config.clone());
        let (book, witness) = (AddressBook::new(&config, &leases), Witness::new(live.clone()));
        journal::know_machines(live.clone(), book.clone());
        for machine in config.machines.values() {
            let unreserved = machine.nics.iter().find(|nic| nic.ip.is_none());
            if let Some((nic, pinned)) = unreserved.zip(tracker.record(&machine.name).pinned)
                && book.addresses_of(machine).is_empty()
                && book.client_at(pinned).is_none()
            {
                book.pin(nic.mac, pinned);
            }
        }
        let surroundings = Surroundings {
            config: live.clone(),
            store: store.clone(),
            tracker: tracker.clone(),
            book: book.clone(),
            witness: witness.clone(),
        };
        Ok(Self(Arc::new(Parts {
            images: ImageStore::open(state_dir)?,
            loaders: Loaders::open(&config.server)?,
            ssh_key: SshKey::load_or_generate(state_dir)?,
            dhcp: Dhcp::new(leases, surroundings),
            clusters: Clusters::default(),
            power: Power::load(store.clone()).await.context("cannot read the refused logins")?,
            openshift: Desks::default(),
            planning: Mutex::default(),
            former_images: FormerImages::default(),
            metrics_port: SidePort::new(&metrics::PORT),
            api_port: SidePort::new(&api::PORT),
            tokens: Tokens::load(store.clone()).await.context("cannot read the API's tokens")?,
            webhooks: Webhooks::default(),
            face: FacePort::default(),
            balancer: Balancer::default(),
            discovery: Discovery::load(store.clone()).await.context("cannot read the discovered machines")?,
            layout: watch::Sender::default(),
            reconfiguring: Default::default(),
            reloads: Default::default(),
            refused_reload: Default::default(),
            config: live,
            listeners,
            store,
            tracker,
            book,
            witness,
        })))
    }

    /// As it is now. It may be replaced at any time.
    pub fn config(&self) -> Arc<Config> {
        self.config.get()
    }

    pub fn config_changes(&self) -> watch::Receiver<Arc<Config>> {
        self.config.changes()
    }

    /// Every part goes by the new machines at once, and no transfer is dropped.
    pub fn reconfigure(&self, config: Config) {
        self.book.reserve(&config);
        self.config.replace(Arc::new(config));
        self.plan_dhcp();
    }

    /// As [`Self::reconfigure`]. Whoever holds the layout sees the configuration that it was made from.
    pub fn reconfigure_networks(&self, config: Config, layout: Layout) {
        self.book.reserve(&config);
        self.layout.send_modify(|old| {
            *old = layout;
            self.config.replace(Arc::new(config));
        });
        self.plan_dhcp();
    }

    /// How many machines are in each state.
    pub async fn census(&self) -> [(State, usize); State::ALL.len()] {
        let mut census = State::ALL.map(|state| (state, 0));
        census[State::Discovered as usize].1 = self.discovery.list().await.len();
        self.config().machines.keys().for_each(|name| census[self.tracker.record(name).state as usize].1 += 1);
        census
    }

    /// From the configuration, the layout and the loaders as they are now.
    pub fn plan_dhcp(&self) {
        let _planning = self.planning.lock().unwrap_or_else(PoisonError::into_inner);
        self.dhcp.set_plan(dhcp::plan(&self.config(), &self.layout.borrow(), &self.loaders));
    }

    pub fn network_of(&self, address: Ipv4Addr) -> Option<Arc<Network>> {
        let layout = self.layout.borrow();
        self.config().networks.get(layout.network_of(address)?).cloned()
    }

    /// An address on no network of ours gets whatever it can reach.
    pub fn services_for(&self, address: Ipv4Addr) -> Services {
        self.network_of(address).map_or(Services::ALL, |network| network.services)
    }

    /// Whether `address` is on one of our networks, and another server's to give out.
    pub fn is_foreign(&self, address: Ipv4Addr) -> bool {
        self.network_of(address).is_some_and(|network| network.dhcp != DhcpMode::Server)
    }

    pub fn client_at(&self, address: Ipv4Addr) -> Option<ClientId> {
        let neighbour = self.is_foreign(address).then(|| neighbours::mac_of(address)).flatten();
        // Another server may have moved the address without our hearing of it. The neighbour may
        // also be a router that answers for the client, so a stranger comes last.
        let declared = neighbour.filter(|mac| self.config().machines_by_mac.contains_key(mac));
        declared.map(ClientId::Mac).or_else(|| self.book.client_at(address)).or(neighbour.map(ClientId::Mac))
    }

    /// Without the kernel's table of neighbours, which is too slow to read for each connection.
    pub fn is_machine_at(&self, address: Ipv4Addr) -> bool {
        let card = self.book.client_at(address).and_then(|client| client.mac());
        card.is_some_and(|card| self.config().machines_by_mac.contains_key(&card))
    }

    /// Reserved addresses first, then those that it has by DHCP.
    pub fn addresses(&self, machine: &Machine) -> Vec<Ipv4Addr> {
        self.book.addresses_of(machine)
    }

    /// Those, and then the static ones of its VLANs.
    pub fn all_addresses(&self, machine: &Machine) -> Vec<Ipv4Addr> {
        self.addresses(machine).into_iter().chain(machine.static_addresses()).collect()
    }

    /// To the machine's installed system.
    pub async fn log_in(&self, machine: &Machine, system: &SshTarget) -> Result<Session, SshError> {
        Session::open_as(system, Login::to_system(machine, &self.tracker.record(&machine.name)), &self.ssh_key).await
    }

    pub fn machine(&self, name: &str) -> Option<Arc<Machine>> {
        self.config().machines.get(&name.parse::<MachineName>().ok()?).cloned()
    }

    pub fn machine_by_name_or_mac(&self, who: &str) -> Option<Arc<Machine>> {
        self.machine(who).or_else(|| self.config().machines_by_mac.get(&who.parse().ok()?).cloned())
    }

    /// `system`, at the address that the machine has now if it has left the recorded one.
    pub fn present_address(&self, machine: &Machine, system: &SshTarget) -> SshTarget {
        let addresses = self.addresses(machine);
        let has_stayed = addresses.contains(&system.address) || machine.static_addresses().contains(&system.address);
        let moved = addresses.first().filter(|_| !has_stayed);
        SshTarget { address: moved.copied().unwrap_or(system.address), ..system.clone() }
    }

    /// `None` where the machine's script names no such file.
    pub async fn boot_file(
        &self,
        machine: &Machine,
        arch: Arch,
        file: BootFile,
    ) -> Option<Result<StoredFile, ImageError>> {
        self.images.boot_file(&machine.name, &machine.profile.as_ref()?.image, arch, file).await
    }
}

#[cfg(test)]
impl App {
    /// With its state and loaders in `dir`. `more` follows the keys of its one network.
    pub async fn on_loopback(dir: &std::path::Path, more: &str) -> Self {
        let path = dir.join("muster.toml");
        let settings = "[server]\nstate_dir = '.'\nipxe_dirs = '.'\n[network.lab]\ninterface = 'lo'\n";
        std::fs::write(&path, format!("{settings}{more}")).unwrap();
        Self::open(crate::config::load(&path).unwrap().into(), Remote::new().0).await.unwrap()
    }
}
