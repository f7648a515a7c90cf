//! Making and removing a VM. Each is one task of Proxmox's, which goes on if muster is cut off.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    Proxmox,
    api::Task,
    guest::{self, Guest, is_true},
    search,
};
use crate::{
    config::{Machine, Vm},
    power::drivers::{Fault, Hypervisor, VmChange, inventory},
};

/// The next free VMID is not reserved, so every VM that is made at the same time may take it first.
const MOST_VMIDS: usize = 64;
/// The HA manager acts in its own time.
const LONGEST_STOP: Duration = Duration::from_secs(90);

impl Proxmox {
    async fn find_own(&self, machine: &Machine) -> Result<Option<Guest>, Fault> {
        self.outwait_earlier_runs().await?;
        let Some(guest) = self.find().await? else {
            return self.require_not_renamed().await.map(|()| None);
        };
        inventory::ensure_marked(&guest.to_string(), guest.text("description"), &machine.name)?;
        inventory::ensure_has_card(&guest.to_string(), &guest.macs(), &self.cards)?;
        Ok(Some(guest))
    }

    async fn find_removable(&self, machine: &Machine) -> Result<Option<Guest>, Fault> {
        match self.find_own(machine).await? {
            Some(guest) if guest.is("protection") => {
                Err(Fault::misconfigured(format!("{guest} is protected; turn off Protection in its options")))
            }
            other => Ok(other),
        }
    }

    /// A VM has no name while it is being made, and looks whole while it is being removed.
    async fn outwait_earlier_runs(&self) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Listed {
            upid: String,
            #[serde(rename = "type")]
            kind: String,
            endtime: Option<Value>,
        }
        for node in self.online_nodes().await? {
            let path = ["nodes", &node, "tasks"];
            let tasks: Vec<Listed> = self.api.get(&path, &[("source", "active"), ("limit", "500")]).await?;
            for task in tasks {
                if task.endtime.is_none() && ["qmcreate", "qmdestroy"].contains(&&*task.kind) {
                    self.api.outwait(&Task { node: node.clone(), upid: task.upid }).await?;
                }
            }
        }
        Ok(())
    }

    async fn storage(&self, node: &str, wanted: Option<&str>) -> Result<String, Fault> {
        #[derive(Deserialize)]
        struct Storage {
            storage: String,
            #[serde(default)]
            active: Value,
        }
        let all: Vec<Storage> = self.api.get(&["nodes", node, "storage"], &[("content", "images")]).await?;
        let active = all.into_iter().filter(|it| is_true(&it.active)).map(|it| (it.storage.clone(), it.storage));
        inventory::choose(&format!("storage for disks on {node}"), "storage", wanted, active)
    }

    async fn begin_creation(&self, node: &str, fields: &[(String, String)]) -> Result<(String, Task), Fault> {
        for _ in 0..MOST_VMIDS {
            let vmid = match self.given_vmid() {
                Some(vmid) => vmid.to_string(),
                None => self.api.get::<Value>(&["cluster", "nextid"], &[]).await?.to_string().replace('"', ""),
            };
            let fields: Vec<_> =
                fields.iter().map(|(key, value)| (&**key, &**value)).chain([("vmid", &*vmid)]).collect();
            match self.api.begin(Method::POST, node, &["qemu"], &fields).await {
                Err(fault) if self.given_vmid().is_none() && fault.to_string().contains("already exists") => continue,
                begun => return Ok((vmid, begun?)),
            }
        }
        Err(Fault::busy("others took each VMID that was free"))
    }

    async fn wait_until_stopped(&self, guest: &Guest) -> Result<(), Fault> {
        let deadline = Instant::now() + LONGEST_STOP;
        while self.is_running(guest).await? {
            if Instant::now() >= deadline {
                return Err(Fault::failed(format!("{guest} does not stop")));
            }
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Hypervisor for Proxmox {
    async fn create(&mut self, machine: &Machine, vm: &Vm) -> Result<VmChange, Fault> {
        if let Some(guest) = self.find_own(machine).await? {
            return Ok(VmChange { is_made: false, notes: vec![format!("it is {guest}")] });
        }
        let nodes = self.online_nodes().await?.into_iter().map(|node| (node.clone(), node));
        let node = inventory::choose("node", "node", vm.node.as_deref(), nodes)?;
        let storage = self.storage(&node, vm.storage.as_deref()).await?;
        let name = if self.given_vmid().is_some() { machine.name.to_string() } else { self.name.clone() };
        let (vmid, task) = self.begin_creation(&node, &guest::blank(&name, machine, vm, &storage)?).await?;
        let mut notes = vec![format!("it is VM {vmid} on {node}, with its disk on {storage}")];
        notes.extend(self.api.finish(&task).await?);
        // Apart, since a cluster may restrict tags, and a pool's rights reach a VM only once it is made.
        if let Err(fault) = self.configure(&node, &vmid, "tags", &search::tag(&machine.name)).await {
            notes.push(format!("it has no tag: {fault}"));
        }
        Ok(VmChange { is_made: true, notes })
    }

    async fn parts(&mut self, machine: &Machine, _: &Vm) -> Result<Vec<String>, Fault> {
        Ok(Vec::from_iter(self.find_removable(machine).await?.map(|guest| format!("{guest}, with all its disks"))))
    }

    async fn destroy(&mut self, machine: &Machine, _: &Vm) -> Result<VmChange, Fault> {
        let Some(guest) = self.find_removable(machine).await? else { return Ok(VmChange::default()) };
        if self.is_running(&guest).await? {
            self.stop(&guest).await?;
            self.wait_until_stopped(&guest).await?;
        }
        // Not `destroy-unreferenced-disks`: those may be left from whoever had the VMID before.
        let task = self.api.begin(Method::DELETE, &guest.node, &["qemu", &guest.vmid], &[("purge", "1")]).await?;
        let warnings = self.api.finish(&task).await?;
        if !warnings.is_empty() {
            return Err(Fault::misconfigured(format!("{guest} is gone, but Proxmox warns: {}", warnings.join("; "))));
        }
        Ok(VmChange { is_made: true, notes: vec![format!("it was {guest}")] })
    }
}
