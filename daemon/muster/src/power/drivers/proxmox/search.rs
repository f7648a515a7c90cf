//! Finding a VM among a cluster's nodes.
//!
//! The cluster's list knows every VMID and its node at once. But its names come from statistics: they lag some
//! seconds behind, and are missing for a node that is down.

use muster_core::name::MachineName;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Proxmox,
    guest::{Guest, is_true},
};
use crate::power::drivers::{Fault, inventory};

#[derive(Deserialize)]
struct Listed {
    vmid: u32,
    #[serde(default)]
    node: String,
    #[serde(default, rename = "type")]
    kind: String,
    /// Perl may write a name of digits as a number.
    #[serde(default)]
    name: Value,
    #[serde(default)]
    template: Value,
    #[serde(default)]
    tags: String,
}

#[derive(Deserialize)]
struct Node {
    node: String,
    status: String,
}

/// Tags, unlike names and notes, can be read while a VM's node is down.
pub fn tag(machine: &MachineName) -> String {
    format!("muster-{machine}")
}

impl Listed {
    fn is_called(&self, name: &str) -> bool {
        self.name == name && !is_true(&self.template)
    }

    fn is_tagged_for(&self, machine: Option<&MachineName>) -> bool {
        machine.map(tag).is_some_and(|tag| self.tags.split(';').any(|it| it == tag))
    }

    fn out_of_reach(&self) -> Fault {
        Fault::unreachable(format!("VM {} is on the node {}, which is offline", self.vmid, self.node))
    }
}

impl Proxmox {
    pub(super) fn given_vmid(&self) -> Option<u32> {
        self.name.parse().ok()
    }

    pub(super) async fn online_nodes(&self) -> Result<Vec<String>, Fault> {
        let nodes: Vec<Node> = self.api.get(&["nodes"], &[]).await?;
        // A node is "unknown" while only its statistics are missing.
        Ok(nodes.into_iter().filter(|node| node.status != "offline").map(|node| node.node).collect())
    }

    /// Takes the cluster's word for a name, if the VM's own configuration agrees.
    pub(super) async fn find_quickly(&self) -> Result<Option<Guest>, Fault> {
        let all = self.list().await?;
        let mut named = all.iter().filter(|vm| vm.kind == "qemu" && vm.is_called(&self.name));
        if let (None, Some(only), None) = (self.given_vmid(), named.next(), named.next()) {
            let guest = self.read(&only.node, only.vmid).await?;
            if guest.text("name") == self.name && !guest.is("template") {
                return Ok(Some(guest));
            }
        }
        self.find_among(all).await
    }

    /// `None` is certain enough to make the VM.
    pub(super) async fn find(&self) -> Result<Option<Guest>, Fault> {
        self.find_among(self.list().await?).await
    }

    /// For a machine whose VM is not found. Either may have been renamed, and a tag may be missing, so all are read.
    pub(super) async fn require_not_renamed(&self) -> Result<(), Fault> {
        let online = self.online_nodes().await?;
        let mut all = self.list().await?;
        all.retain(|vm| vm.kind == "qemu");
        if let Some(vm) = all.iter().find(|vm| !online.contains(&vm.node) && vm.is_tagged_for(self.machine.as_ref())) {
            return Err(vm.out_of_reach());
        }
        for vm in all.iter().filter(|vm| online.contains(&vm.node)) {
            let guest = match self.read(&vm.node, vm.vmid).await {
                Err(_) if self.list().await?.iter().all(|left| left.vmid != vm.vmid) => continue,
                guest => guest?,
            };
            if !guest.is("template") && guest.macs().iter().any(|mac| self.cards.contains(mac)) {
                return Err(inventory::renamed(&guest.to_string()));
            }
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Listed>, Fault> {
        self.api.get(&["cluster", "resources"], &[("type", "vm")]).await
    }

    async fn find_among(&self, mut all: Vec<Listed>) -> Result<Option<Guest>, Fault> {
        if let Some(vmid) = self.given_vmid() {
            let Some(listed) = all.iter().find(|vm| vm.vmid == vmid) else { return Ok(None) };
            let is_no_vm = |kind| Fault::misconfigured(format!("{vmid} is a {kind}; give a VM's id or name as `name`"));
            if listed.kind != "qemu" {
                return Err(is_no_vm("container"));
            }
            let guest = self.read(&listed.node, vmid).await?;
            return if guest.is("template") { Err(is_no_vm("template")) } else { Ok(Some(guest)) };
        }
        all.retain(|vm| vm.kind == "qemu");
        let mut found = Vec::new();
        for node in self.online_nodes().await? {
            if all.extract_if(.., |vm| vm.node == node).count() > 0 {
                let here: Vec<Listed> = self.api.get(&["nodes", &node, "qemu"], &[]).await?;
                found.extend(here.iter().filter(|vm| vm.is_called(&self.name)).map(|vm| (node.clone(), vm.vmid)));
            }
        }
        let is_tagged = |vm: &Listed| vm.is_tagged_for(self.machine.as_ref());
        if let Some(vm) = all.iter().find(|vm| vm.is_called(&self.name) || (found.is_empty() && is_tagged(vm))) {
            return Err(vm.out_of_reach());
        }
        match &found[..] {
            [] => Ok(None),
            [(node, vmid)] => self.read(node, *vmid).await.map(Some),
            several => {
                let ids: Vec<_> = several.iter().map(|(_, vmid)| vmid).collect();
                let name = &self.name;
                Err(Fault::misconfigured(format!("the VMs {ids:?} are all called {name}; give one's VMID as `name`")))
            }
        }
    }

    async fn read(&self, node: &str, vmid: u32) -> Result<Guest, Fault> {
        let vmid = vmid.to_string();
        let config = self.api.get(&["nodes", node, "qemu", &vmid, "config"], &[]).await?;
        Ok(Guest { node: node.to_owned(), vmid, config })
    }
}
