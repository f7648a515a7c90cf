//! A VM's configuration, as Proxmox writes and takes it.

use std::{collections::BTreeMap, fmt};

use muster_core::{mac::MacAddr, power::BootDevice};
use serde_json::Value;

use crate::{
    config::{BootMode, Machine, Vm},
    power::drivers::{Fault, inventory},
};

/// EL 10 needs it, and unlike `host` it lets a VM migrate.
const USUAL_CPU: &str = "x86-64-v3";
const DISK_BUSES: [&str; 4] = ["scsi", "virtio", "sata", "ide"];

pub struct Guest {
    pub node: String,
    pub vmid: String,
    pub config: BTreeMap<String, Value>,
}

impl Guest {
    pub fn text(&self, key: &str) -> &str {
        self.config.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn is(&self, key: &str) -> bool {
        self.config.get(key).is_some_and(is_true)
    }

    /// The keys that are `prefix` and a number, in that number's order.
    fn devices(&self, prefix: &str) -> Vec<&str> {
        let number = |key: &str| key.strip_prefix(prefix)?.parse::<u8>().ok();
        let mut keys: Vec<_> = self.config.keys().map(String::as_str).filter(|key| number(key).is_some()).collect();
        keys.sort_by_key(|key| number(key));
        keys
    }

    /// A card is written `MODEL=MAC,bridge=…`.
    fn mac(&self, card: &str) -> Option<MacAddr> {
        let values = self.text(card).split(',').filter_map(|property| Some(property.split_once('=')?.1));
        values.filter(|value| value.contains(':')).find_map(|value| value.parse().ok())
    }

    pub fn macs(&self) -> Vec<MacAddr> {
        self.devices("net").into_iter().filter_map(|card| self.mac(card)).collect()
    }

    /// The value of `boot`.
    pub fn boot_order(&self, first: BootDevice, macs: &[MacAddr]) -> String {
        let card = |mac: &MacAddr| self.devices("net").into_iter().find(|card| self.mac(card) == Some(*mac));
        let cards: Vec<_> = macs.iter().filter_map(card).collect();
        let mut disks: Vec<_> = DISK_BUSES.iter().flat_map(|bus| self.devices(bus)).collect();
        disks.retain(|disk| !self.text(disk).split(',').any(|property| property == "media=cdrom"));
        // Old VMs have `boot: cdn`, and name their disk apart.
        let order = self.text("boot").split(',').find_map(|property| property.strip_prefix("order="));
        let current = order.unwrap_or(self.text("bootdisk")).split(';');
        let current: Vec<_> = current.filter(|device| self.config.contains_key(*device)).collect();
        format!("order={}", inventory::boot_order(first, &current, &cards, &disks).join(";"))
    }
}

impl fmt::Display for Guest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "VM {} on {}", self.vmid, self.node)
    }
}

/// Perl's truth comes as a number, as text, or as JSON's own.
pub fn is_true(value: &Value) -> bool {
    *value == 1 || *value == "1" || *value == true
}

/// What `POST …/qemu` takes, but for the VMID.
pub fn blank(name: &str, machine: &Machine, vm: &Vm, storage: &str) -> Result<Vec<(String, String)>, Fault> {
    let storage = word("storage", storage)?;
    let cards: String = (0..vm.bridges.len()).map(|index| format!("net{index};")).collect();
    let mut fields = vec![
        ("name", name.to_owned()),
        ("description", inventory::mark(&machine.name)),
        ("ostype", "l26".into()),
        ("machine", "q35".into()),
        ("cpu", word("cpu", vm.cpu.as_deref().unwrap_or(USUAL_CPU))?.into()),
        ("cores", vm.cores.to_string()),
        ("memory", vm.memory_mib.to_string()),
        ("scsihw", "virtio-scsi-single".into()),
        // A size in GiB, where a volume's name could stand, has a new volume made.
        ("scsi0", format!("{storage}:{},discard=on,iothread=1", vm.disk_mib as f64 / 1024.0)),
        ("boot", format!("order={cards}scsi0")),
    ];
    fields.extend(vm.pool.clone().map(|pool| ("pool", pool)));
    if vm.firmware == BootMode::Uefi {
        fields.extend([
            ("bios", "ovmf".into()),
            ("efidisk0", format!("{storage}:1,efitype=4m,pre-enrolled-keys=0")),
            // OVMF offers no network boot without a source of entropy.
            ("rng0", "source=/dev/urandom".into()),
        ]);
    }
    let mut fields: Vec<_> = fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    for (index, (nic, bridge)) in machine.nics.iter().zip(&vm.bridges).enumerate() {
        let tag = bridge.vlan.map(|vlan| format!(",tag={vlan}")).unwrap_or_default();
        let card = format!("virtio={},bridge={}{tag}", nic.mac, word("bridge", &bridge.name)?);
        fields.push((format!("net{index}"), card));
    }
    Ok(fields)
}

/// Proxmox's lists of properties have no quoting.
fn word<'t>(what: &str, text: &'t str) -> Result<&'t str, Fault> {
    if text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter)) {
        return Ok(text);
    }
    Err(Fault::misconfigured(format!("{text:?} cannot be a {what} of Proxmox's; use letters, digits, -, _ and .")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_boot_order_keeps_its_disk_and_gains_the_machines_card() {
        let config = json!({
            "boot": "cdn", "bootdisk": "virtio1", "scsihw": "lsi", "virtio0": "a:1", "virtio1": "a:2",
            "ide2": "none,media=cdrom", "net0": "e1000=52:54:00:00:00:09", "net10": "bridge=b,virtio=52:54:00:00:00:0A",
        });
        let guest = Guest { node: "pve1".into(), vmid: "100".into(), config: serde_json::from_value(config).unwrap() };
        let macs = ["52:54:00:00:00:0a".parse().unwrap()];
        assert_eq!(guest.boot_order(BootDevice::Network, &macs), "order=net10;virtio1");
    }
}
