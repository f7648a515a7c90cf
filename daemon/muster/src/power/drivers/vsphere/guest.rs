//! A VM's properties, and the specifications that make and change one.

use muster_core::{mac::MacAddr, power::BootDevice};

use super::{
    element::{Element, branch, leaf},
    place::{Place, PortGroup},
    session::{Object, escaped},
};
use crate::{
    config::{BootMode, Machine, Vm},
    power::drivers::inventory,
};

const DEVICES: &str = "config.hardware.device";
const BOOT_OPTIONS: &str = "config.bootOptions";
pub const PROPERTIES: &[&str] = &[
    "name",
    "config.template",
    "config.annotation",
    DEVICES,
    BOOT_OPTIONS,
    "runtime.powerState",
    "runtime.connectionState",
];
/// A new device has a negative key until vSphere gives it one.
const CONTROLLER_KEY: i32 = -1;
const DISK_KEY: i32 = -2;
const FIRST_CARD_KEY: i32 = -100;

pub struct Guest(pub Object);

impl Guest {
    pub fn power(&self) -> &str {
        &self.0.get("runtime.powerState").text
    }

    pub fn has_devices(&self) -> bool {
        !self.devices().is_empty()
    }

    fn devices(&self) -> &[Element] {
        &self.0.get(DEVICES).children
    }

    pub fn disks(&self) -> impl Iterator<Item = &Element> {
        self.devices().iter().filter(|device| device.class == "VirtualDisk")
    }

    pub fn macs(&self) -> Vec<MacAddr> {
        self.devices().iter().filter_map(mac).collect()
    }

    pub fn boot_order(&self) -> Vec<Element> {
        self.0
            .get(BOOT_OPTIONS)
            .all("bootOrder")
            .map(|entry| bootable(&entry.class, entry.child("deviceKey")))
            .collect()
    }

    pub fn boot_order_with(&self, first: BootDevice, macs: &[MacAddr]) -> Vec<Element> {
        let entry = |kind, device: &Element| {
            bootable(&format!("VirtualMachineBootOptionsBootable{kind}Device"), device.child("key"))
        };
        let card = |wanted: &MacAddr| self.devices().iter().find(|device| mac(device) == Some(*wanted));
        let cards: Vec<_> = macs.iter().filter_map(card).map(|card| entry("Ethernet", card)).collect();
        let disks: Vec<_> = self.disks().map(|disk| entry("Disk", disk)).collect();
        inventory::boot_order(first, &self.boot_order(), &cards, &disks)
    }
}

fn mac(device: &Element) -> Option<MacAddr> {
    device.child("macAddress").text.parse().ok()
}

/// An entry for the CD drive has no key.
fn bootable(class: &str, key: &Element) -> Element {
    branch("bootOrder", (!key.is_absent()).then(|| leaf("deviceKey", &key.text))).of_class(class)
}

/// The `config` of `CreateVM_Task`. It has no boot order, since that takes the keys which the devices will get.
pub fn blank(name: &str, machine: &Machine, vm: &Vm, place: &Place) -> Element {
    let mut spec = vec![
        leaf("name", escaped(name)),
        leaf("guestId", "rhel8_64Guest"),
        leaf("annotation", inventory::mark(&machine.name)),
        // Given no directory, vSphere makes a new one, and passes over any that an earlier VM has left.
        branch("files", [leaf("vmPathName", format!("[{}]", place.datastore.get("name").text))]),
        leaf("numCPUs", vm.cores),
        leaf("numCoresPerSocket", vm.cores),
        leaf("memoryMB", vm.memory_mib.next_multiple_of(4)),
        added(
            "ParaVirtualSCSIController",
            [leaf("key", CONTROLLER_KEY), leaf("busNumber", 0), leaf("sharedBus", "noSharing")],
        ),
        disk(vm, place),
    ];
    let cards = machine.nics.iter().zip(&place.port_groups).zip(FIRST_CARD_KEY..);
    spec.extend(cards.map(|((nic, port_group), key)| card(key, nic.mac, port_group)));
    spec.extend([
        // Without it a disk has no serial number or WWN, and Kubernetes' volumes cannot be found.
        branch("extraConfig", [leaf("key", "disk.EnableUUID"), leaf("value", "TRUE").of_class("xsd:string")]),
        branch("bootOptions", [leaf("bootRetryEnabled", true)]),
        leaf("firmware", if vm.firmware == BootMode::Uefi { "efi" } else { "bios" }),
    ]);
    branch("config", spec)
}

fn added(class: &str, fields: impl IntoIterator<Item = Element>) -> Element {
    branch("deviceChange", [leaf("operation", "add"), branch("device", fields).of_class(class)])
}

fn disk(vm: &Vm, place: &Place) -> Element {
    let file = [
        leaf("fileName", ""),
        place.datastore.reference.element("datastore"),
        leaf("diskMode", "persistent"),
        leaf("thinProvisioned", true),
    ];
    let fields = [
        leaf("key", DISK_KEY),
        branch("backing", file).of_class("VirtualDiskFlatVer2BackingInfo"),
        leaf("controllerKey", CONTROLLER_KEY),
        leaf("unitNumber", 0),
        leaf("capacityInKB", vm.disk_mib << 10),
    ];
    let device = branch("device", fields).of_class("VirtualDisk");
    branch("deviceChange", [leaf("operation", "add"), leaf("fileOperation", "create"), device])
}

fn card(key: i32, mac: MacAddr, port_group: &PortGroup) -> Element {
    let backing = match port_group {
        PortGroup::Standard { name } => {
            branch("backing", [leaf("deviceName", name)]).of_class("VirtualEthernetCardNetworkBackingInfo")
        }
        PortGroup::Distributed { switch_uuid, key } => {
            branch("backing", [branch("port", [leaf("switchUuid", switch_uuid), leaf("portgroupKey", key)])])
                .of_class("VirtualEthernetCardDistributedVirtualPortBackingInfo")
        }
    };
    let link = branch(
        "connectable",
        [leaf("startConnected", true), leaf("allowGuestControl", true), leaf("connected", false)],
    );
    added("VirtualVmxnet3", [leaf("key", key), backing, link, leaf("addressType", "manual"), leaf("macAddress", mac)])
}
