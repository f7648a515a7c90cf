//! What a domain's XML says of it.

use muster_core::{mac::MacAddr, text::byte_size};
use roxmltree::Node;

use super::xml::{self, attribute, children, find, text};
use crate::{
    config::{BootMode, Machine, Vm},
    power::Fault,
};

pub struct Domain {
    pub xml: String,
    pub uuid: String,
    pub cards: Vec<Card>,
    /// The file or device behind each.
    pub disks: Vec<String>,
    pub mark: Option<Mark>,
    cores: u64,
    memory_kib: u64,
    firmware: BootMode,
    /// Its model, or else its mode.
    cpu: String,
}

pub struct Card {
    pub mac: MacAddr,
    /// Or a network of libvirt's.
    pub bridge: String,
    vlan: Option<u16>,
}

/// A volume has no metadata, so its domain says which one is muster's.
pub struct Mark {
    pub machine: String,
    pub pool: String,
    pub volume: String,
}

impl Domain {
    pub fn read(xml: &str) -> Result<Self, Fault> {
        let document = xml::parse(xml)?;
        let root = document.root_element();
        let uuid = text(root, "uuid").unwrap_or_default();
        let devices = |name| find(root, "devices").into_iter().flat_map(move |devices| children(devices, name));
        let number = |path| text(root, path).and_then(|text| text.parse().ok()).unwrap_or_default();
        let source = |disk| ["file", "dev", "volume"].into_iter().find_map(|name| attribute(disk, "source", name));
        let is_uefi = attribute(root, "os", "firmware") == Some("efi") || find(root, "os/nvram").is_some();
        Ok(Self {
            xml: xml.to_owned(),
            uuid: uuid.to_owned(),
            cards: devices("interface").filter_map(Card::read).collect(),
            disks: devices("disk").filter_map(source).map(str::to_owned).collect(),
            // A clone has the metadata of its original.
            mark: xml::mark(root).filter(|mark| mark.attribute("uuid") == Some(uuid)).and_then(Mark::read),
            cores: number("vcpu"),
            memory_kib: number("memory"),
            firmware: if is_uefi { BootMode::Uefi } else { BootMode::Bios },
            cpu: text(root, "cpu/model").or(attribute(root, "cpu", "mode")).unwrap_or_default().to_owned(),
        })
    }

    pub fn macs(&self) -> Vec<MacAddr> {
        self.cards.iter().map(|card| card.mac).collect()
    }

    /// As a disk, or as a backing file that libvirt knows of.
    pub fn uses(&self, volume: &str) -> bool {
        self.xml.contains(&format!("/{volume}'")) || self.disks.iter().any(|disk| disk == volume)
    }

    /// Each as what it is about, what the domain has, and what the table says.
    pub fn compared_with(&self, machine: &Machine, vm: &Vm) -> Vec<[String; 3]> {
        let wanted = machine.nics.iter().zip(&vm.bridges);
        let wanted: Vec<_> =
            wanted.map(|(nic, it)| Card { mac: nic.mac, bridge: it.name.clone(), vlan: it.vlan }).collect();
        let cards = |cards: &[Card]| Vec::from_iter(cards.iter().map(Card::to_string)).join(" and ");
        let firmware = |mode| if mode == BootMode::Uefi { "uefi" } else { "bios" }.to_owned();
        vec![
            ["cores".into(), self.cores.to_string(), vm.cores.to_string()],
            ["memory".into(), byte_size(self.memory_kib.saturating_mul(1024)), byte_size(vm.memory_mib << 20)],
            ["firmware".into(), firmware(self.firmware), firmware(vm.firmware)],
            ["cpu".into(), self.cpu.clone(), vm.cpu.clone().unwrap_or_else(|| self.cpu.clone())],
            ["bridges".into(), cards(&self.cards), cards(&wanted)],
        ]
    }
}

impl Card {
    fn read(interface: Node) -> Option<Self> {
        let source = ["network", "bridge", "dev"].into_iter().find_map(|name| attribute(interface, "source", name));
        Some(Self {
            mac: attribute(interface, "mac", "address")?.parse().ok()?,
            bridge: source.unwrap_or_default().to_owned(),
            vlan: attribute(interface, "vlan/tag", "id").and_then(|tag| tag.parse().ok()),
        })
    }
}

impl std::fmt::Display for Card {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} on {}", self.mac, self.bridge)?;
        self.vlan.map_or(Ok(()), |tag| write!(out, " in VLAN {tag}"))
    }
}

impl Mark {
    fn read(mark: Node) -> Option<Self> {
        let [machine, pool, volume] = ["machine", "pool", "volume"].map(|name| mark.attribute(name).map(str::to_owned));
        Some(Self { machine: machine?, pool: pool?, volume: volume? })
    }
}
