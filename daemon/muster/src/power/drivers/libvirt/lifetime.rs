//! Making and removing a domain.
//!
//! The domain is defined before its volume is made, and undefined after that is deleted. So a run that is cut off
//! leaves no volume that the next cannot find by the domain's mark.

use async_trait::async_trait;
use muster_core::{power::Reading, text::byte_size};

use super::{
    Libvirt,
    blank::{Blank, Host},
    domain::{Domain, Mark},
    network,
    pool::Pool,
};
use crate::{
    config::{Machine, Vm},
    power::drivers::{Fault, Hypervisor, VmChange, inventory},
    random,
};

const DEFAULT_POOL: &str = "default";
/// How many digits of a domain's UUID end the name of its volume.
const VOLUME_DIGITS: usize = 8;

#[async_trait]
impl Hypervisor for Libvirt {
    async fn create(&mut self, machine: &Machine, vm: &Vm) -> Result<VmChange, Fault> {
        match self.find_own().await? {
            Some((domain, mark)) => self.complete(&domain, &mark, machine, vm).await,
            None => Ok(VmChange { is_made: true, notes: self.make(machine, vm).await? }),
        }
    }

    async fn parts(&mut self, _: &Machine, vm: &Vm) -> Result<Vec<String>, Fault> {
        let (found, mut parts) = (self.find_own().await?, Vec::new());
        if let Some((domain, mark)) = &found {
            let pool = Pool::open(&self.virsh, &mark.pool).await?;
            self.require_unshared(domain, mark).await?;
            parts.push(format!("{}, which is {}", self.title(), self.state_of(domain).await?));
            parts.extend(pool.has(&mark.volume).then(|| format!("its disk {}", pool.path(&mark.volume))));
        }
        let domain = found.as_ref().map(|(domain, _)| domain);
        for (name, is_shared) in self.own_networks(domain, vm).await? {
            match is_shared {
                false => parts.push(format!("the network {name}")),
                true => parts.extend(domain.map(|_| format!("the network {name}, once no other VM is on it"))),
            }
        }
        Ok(parts)
    }

    async fn destroy(&mut self, _: &Machine, vm: &Vm) -> Result<VmChange, Fault> {
        let (found, mut notes) = (self.find_own().await?, Vec::new());
        if let Some((domain, mark)) = &found {
            let pool = Pool::open(&self.virsh, &mark.pool).await?;
            self.require_unshared(domain, mark).await?;
            if self.state_of(domain).await? != Reading::Off {
                self.virsh.run(&["destroy", &domain.uuid]).await?;
            }
            let path = pool.path(&mark.volume);
            if pool.has(&mark.volume) {
                pool.delete(&mark.volume).await?;
                notes.push(format!("removed its disk {path}"));
            }
            let others = domain.disks.iter().filter(|disk| **disk != path);
            notes.extend(others.map(|disk| format!("left {disk}, which muster did not make")));
        }
        let domain = found.as_ref().map(|(domain, _)| domain);
        for (name, _) in self.own_networks(domain, vm).await?.iter().filter(|(_, is_shared)| !is_shared) {
            network::remove(&self.virsh, name).await?;
            notes.push(format!("removed the network {name}"));
        }
        if let Some(domain) = domain {
            let with_all = ["--nvram", "--managed-save", "--snapshots-metadata", "--checkpoints-metadata"];
            self.virsh.run(&[&["undefine", &domain.uuid][..], &with_all].concat()).await?;
        }
        Ok(VmChange { is_made: found.is_some(), notes })
    }
}

impl Libvirt {
    /// Names are used again, also by another muster on the same host, so the cards decide.
    async fn find_own(&self) -> Result<Option<(Domain, Mark)>, Fault> {
        let Some(mut domain) = self.find().await? else {
            let has_its_card = |other: &Domain| other.macs().iter().any(|mac| self.cards.contains(mac));
            let renamed = self.others(None).await?.into_iter().find(has_its_card);
            return renamed.map_or(Ok(None), |other| Err(inventory::renamed(&format!("the domain {}", other.uuid))));
        };
        match domain.mark.take() {
            Some(mark) => {
                inventory::ensure_has_card(&self.title(), &domain.macs(), &self.cards).map(|()| Some((domain, mark)))
            }
            None => Err(Fault::misconfigured(format!(
                "muster did not make {} for this machine, and leaves it alone; \
                 remove it yourself, or give the `bmc` another `name`",
                self.title()
            ))),
        }
    }

    async fn make(&self, machine: &Machine, vm: &Vm) -> Result<Vec<String>, Fault> {
        let host = Host::read(&self.virsh.run(&["capabilities"]).await?)?;
        let (uuid, prefix) = (new_uuid(), format!("muster-{}-", machine.name));
        let mark = Mark {
            machine: machine.name.to_string(),
            pool: vm.storage.as_deref().unwrap_or(DEFAULT_POOL).to_owned(),
            volume: format!("{prefix}{}.qcow2", &uuid[..VOLUME_DIGITS]),
        };
        let pool = Pool::open(&self.virsh, &mark.pool).await?;
        let mut notes = self.ensure_networks(vm, |_| true).await?;
        let (path, networks) = (pool.path(&mark.volume), network::names(&self.virsh).await?);
        let blank = Blank { name: &self.name, uuid: &uuid, mark: &mark, path: &path, host: &host, networks: &networks };
        self.virsh.define("define", &blank.xml(machine, vm)).await?;
        pool.create(&mark.volume, vm.disk_mib).await?;

        notes.push(format!("its disk is {path}"));
        let is_stale = |volume: &&String| volume.starts_with(&prefix) && volume.len() == mark.volume.len();
        let stale = pool.volumes.iter().filter(is_stale);
        notes.extend(stale.map(|it| format!("{} is left from an earlier VM, and is not used", pool.path(it))));
        notes.extend((!host.has_kvm).then(|| "its host has no KVM, so it is emulated, and slow".to_owned()));
        Ok(notes)
    }

    /// Makes what the domain refers to and lacks, and changes nothing that is there.
    async fn complete(&self, domain: &Domain, mark: &Mark, machine: &Machine, vm: &Vm) -> Result<VmChange, Fault> {
        let pool = Pool::open(&self.virsh, &mark.pool).await?;
        let mut notes = self.ensure_networks(vm, |name| domain.cards.iter().any(|card| card.bridge == name)).await?;
        let path = pool.path(&mark.volume);
        let lacks_disk = !pool.has(&mark.volume) && domain.disks.contains(&path);
        if lacks_disk {
            pool.create(&mark.volume, vm.disk_mib).await?;
            notes.push(format!("its disk is {path}"));
        }

        let mut compared = domain.compared_with(machine, vm);
        compared.push(["storage".into(), mark.pool.clone(), vm.storage.as_deref().unwrap_or(DEFAULT_POOL).into()]);
        if pool.has(&mark.volume) {
            compared.push(["disk".into(), byte_size(pool.capacity(&mark.volume).await?), byte_size(vm.disk_mib << 20)]);
        }
        for (name, wanted) in vm.own_networks() {
            let found = network::own(&self.virsh, name).await?;
            compared.extend(found.map(|found| [format!("network {name}"), found.to_string(), wanted.to_string()]));
        }
        let differing = compared.into_iter().filter(|[_, has, wanted]| has != wanted);
        notes.extend(
            differing.map(|[key, has, wanted]| format!("differs in {key}: it has {has}, and its table says {wanted}")),
        );
        Ok(VmChange { is_made: lacks_disk, notes })
    }

    async fn ensure_networks(&self, vm: &Vm, is_needed: impl Fn(&str) -> bool) -> Result<Vec<String>, Fault> {
        let mut notes = Vec::new();
        for (name, wanted) in vm.own_networks() {
            if is_needed(name) {
                notes.extend(network::ensure(&self.virsh, name, wanted).await?);
            }
        }
        Ok(notes)
    }

    /// Those of muster's that the domain or its table names, each with whether another domain is on it.
    async fn own_networks(&self, domain: Option<&Domain>, vm: &Vm) -> Result<Vec<(String, bool)>, Fault> {
        let mut names: Vec<_> = vm.own_networks().map(|(name, _)| name).collect();
        names.extend(domain.iter().flat_map(|domain| &domain.cards).map(|card| card.bridge.as_str()));
        names.sort_unstable();
        names.dedup();
        let mut networks = Vec::new();
        for name in names {
            networks.extend(network::own(&self.virsh, name).await?.map(|_| (name.to_owned(), false)));
        }
        for other in self.others(domain).await? {
            for (name, is_shared) in &mut networks {
                *is_shared |= other.cards.iter().any(|card| card.bridge == *name);
            }
        }
        Ok(networks)
    }

    async fn require_unshared(&self, domain: &Domain, mark: &Mark) -> Result<(), Fault> {
        match self.others(Some(domain)).await?.iter().find(|other| other.uses(&mark.volume)) {
            Some(Domain { uuid, .. }) => Err(Fault::misconfigured(format!(
                "the domain {uuid} uses its disk {} too; detach it there",
                mark.volume
            ))),
            None => Ok(()),
        }
    }

    /// Each twice, since a device may have been plugged in for this run only, or for the next.
    async fn others(&self, own: Option<&Domain>) -> Result<Vec<Domain>, Fault> {
        let mut others = Vec::new();
        for uuid in self.virsh.lines(&["list", "--all", "--uuid"]).await? {
            for arguments in [&["dumpxml", &uuid][..], &["dumpxml", &uuid, "--inactive"]] {
                if own.is_none_or(|own| own.uuid != uuid) {
                    others.push(Domain::read(&self.virsh.run(arguments).await?)?);
                }
            }
        }
        Ok(others)
    }
}

/// Of version 4.
fn new_uuid() -> String {
    let digits = hex::encode(random::bytes::<15>());
    format!("{}-{}-4{}-8{}-{}", &digits[..8], &digits[8..12], &digits[12..15], &digits[15..18], &digits[18..])
}
