//! libvirt's QEMU domains, through virsh.

mod blank;
pub(super) mod boot_order;
pub(super) mod domain;
mod lifetime;
mod network;
mod pool;
mod virsh;
mod xml;

use async_trait::async_trait;
use muster_core::{
    mac::MacAddr,
    power::{Boot, BootDevice, Button, Reading},
};

use self::{domain::Domain, virsh::Virsh};
use super::{Driver, Fault, Hypervisor, Target, inventory};

pub struct Libvirt {
    virsh: Virsh,
    name: String,
    cards: Vec<MacAddr>,
}

impl Libvirt {
    pub fn new(target: &Target, uri: &str) -> Self {
        Self { virsh: Virsh::new(uri), name: target.bmc.name.clone(), cards: target.cards.clone() }
    }

    /// virsh would take a name such as `7` for the id of another domain, so only UUIDs are passed to it.
    /// A transient domain is passed over, since switching it off would remove it.
    async fn find(&self) -> Result<Option<Domain>, Fault> {
        let rows = self.virsh.lines(&["list", "--all", "--persistent", "--uuid", "--name"]).await?;
        let mut domains = rows.iter().filter_map(|row| row.split_once(' '));
        match domains.find(|(uuid, name)| name.trim_start() == self.name || uuid.eq_ignore_ascii_case(&self.name)) {
            Some((uuid, _)) => {
                Domain::read(&self.virsh.run(&["dumpxml", "--inactive", "--security-info", uuid]).await?).map(Some)
            }
            None => Ok(None),
        }
    }

    async fn domain(&self) -> Result<Domain, Fault> {
        let mend = "correct the `name` of its `bmc`, or make it with `muster vm create`";
        let missing = || Fault::not_found(format!("libvirt has no persistent domain {:?}; {mend}", self.name));
        let domain = self.find().await?.ok_or_else(missing)?;
        inventory::ensure_has_card(&self.title(), &domain.macs(), &self.cards)?;
        Ok(domain)
    }

    fn title(&self) -> String {
        format!("the domain {:?}", self.name)
    }

    async fn state_of(&self, domain: &Domain) -> Result<Reading, Fault> {
        match self.virsh.run(&["domstate", &domain.uuid]).await?.trim() {
            "shut off" => Ok(Reading::Off),
            "in shutdown" => Ok(Reading::Changing),
            // In each its QEMU is there, and must be ended before it can start afresh.
            "running" | "idle" | "paused" | "pmsuspended" | "crashed" => Ok(Reading::On),
            other => Err(Fault::failed(format!("libvirt gives the state of {} as {other:?}", self.title()))),
        }
    }
}

#[async_trait]
impl Driver for Libvirt {
    async fn state(&mut self) -> Result<Reading, Fault> {
        self.state_of(&self.domain().await?).await
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        let verb = match button {
            Button::On => "start",
            Button::Off => "destroy",
            Button::Shutdown => "shutdown",
        };
        self.virsh.run(&[verb, &self.domain().await?.uuid]).await.map(drop)
    }

    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        let domain = self.domain().await?;
        if let Some(edited) = boot_order::with_first(&domain.xml, boot.device, &self.cards)? {
            self.virsh.define("define", &edited).await?;
        }
        // A domain that was saved would resume, and not boot at all.
        if boot.device == BootDevice::Network {
            self.virsh.run(&["managedsave-remove", &domain.uuid]).await?;
        }
        Ok(())
    }

    fn as_hypervisor(&mut self) -> Option<&mut dyn Hypervisor> {
        Some(self)
    }
}
