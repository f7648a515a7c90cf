//! Proxmox VE, through its API with a token.

mod api;
mod guest;
mod lifetime;
mod search;

use std::time::Duration;

use api::{Api, Task};
use async_trait::async_trait;
use guest::Guest;
use muster_core::{
    mac::MacAddr,
    name::MachineName,
    power::{Boot, Button, FaultKind, Reading},
};
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use url::Url;

use super::{Driver, Fault, Hypervisor, Target, inventory};

/// A shutdown's task lasts until the guest is off, so it is watched only for a refusal.
const SHUTDOWN_WATCH: Duration = Duration::from_secs(2);

pub struct Proxmox {
    api: Api,
    /// A VMID or a name.
    name: String,
    machine: Option<MachineName>,
    cards: Vec<MacAddr>,
}

impl Proxmox {
    pub fn new(target: &Target, url: &Url) -> Result<Self, Fault> {
        let api = Api::new(url, &target.bmc)?;
        Ok(Self { api, name: target.bmc.name.clone(), machine: target.machine.clone(), cards: target.cards.clone() })
    }

    /// Looked up for each call, since it may migrate at any time.
    async fn guest(&self) -> Result<Guest, Fault> {
        let guest = self.find_quickly().await?.ok_or_else(|| {
            let mend = "make it with `muster vm create`, correct `name`, or give the token VM.Audit on it";
            Fault::not_found(format!("Proxmox shows no VM {}; {mend}", self.name))
        })?;
        inventory::ensure_has_card(&guest.to_string(), &guest.macs(), &self.cards)?;
        Ok(guest)
    }

    async fn is_running(&self, guest: &Guest) -> Result<bool, Fault> {
        #[derive(Deserialize)]
        struct Current {
            status: String,
        }
        let current: Current =
            self.api.get(&["nodes", &guest.node, "qemu", &guest.vmid, "status", "current"], &[]).await?;
        Ok(current.status == "running")
    }

    async fn order(&self, guest: &Guest, action: &str, fields: &[(&str, &str)]) -> Result<Task, Fault> {
        self.api.begin(Method::POST, &guest.node, &["qemu", &guest.vmid, "status", action], fields).await
    }

    async fn stop(&self, guest: &Guest) -> Result<(), Fault> {
        // A shutdown that the guest ignores holds the VM's lock. Proxmox refuses the field for a VM under HA.
        let task = match self.order(guest, "stop", &[("overrule-shutdown", "1")]).await {
            Err(fault) if fault.kind == FaultKind::Misconfigured => self.order(guest, "stop", &[]).await,
            other => other,
        };
        self.api.finish(&task?).await.map(drop)
    }

    async fn configure(&self, node: &str, vmid: &str, key: &str, value: &str) -> Result<(), Fault> {
        let path = ["nodes", node, "qemu", vmid, "config"];
        self.api.call::<IgnoredAny>(Method::PUT, &path, &[(key, value)]).await.map(drop)
    }
}

#[async_trait]
impl Driver for Proxmox {
    async fn state(&mut self) -> Result<Reading, Fault> {
        Ok(if self.is_running(&self.guest().await?).await? { Reading::On } else { Reading::Off })
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        let guest = self.guest().await?;
        match button {
            Button::On => self.api.finish(&self.order(&guest, "start", &[]).await?).await.map(drop),
            Button::Off => self.stop(&guest).await,
            Button::Shutdown => self.api.watch(&self.order(&guest, "shutdown", &[]).await?, SHUTDOWN_WATCH).await,
        }
    }

    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        let guest = self.guest().await?;
        if guest.text("lock") == "suspended" {
            return Err(Fault::misconfigured(format!("{guest} hibernates, and would not boot; switch it on first")));
        }
        match guest.boot_order(boot.device, &self.cards) {
            order if order == guest.text("boot") => Ok(()),
            order => self.configure(&guest.node, &guest.vmid, "boot", &order).await,
        }
    }

    fn as_hypervisor(&mut self) -> Option<&mut dyn Hypervisor> {
        Some(self)
    }
}
