//! Changing a domain's boot order, and no other byte of its XML.

use muster_core::{mac::MacAddr, power::BootDevice};
use roxmltree::Node;

use super::xml::{self, attribute, children, find};
use crate::power::{Fault, drivers::inventory};

/// `None` where the order is right already. `<os><boot>` can name only the first card, so it is turned into an
/// order on each device.
pub fn with_first(text: &str, first: BootDevice, macs: &[MacAddr]) -> Result<Option<String>, Fault> {
    let document = xml::parse(text)?;
    let root = document.root_element();
    let devices: Vec<_> = find(root, "devices").iter().flat_map(Node::children).collect();
    let of_kind = |kind| devices.iter().copied().filter(move |device| kind_of(*device) == Some(kind));
    let has_mac = |card, mac| attribute(card, "mac", "address").and_then(|it| it.parse().ok()) == Some(mac);
    let cards: Vec<_> = macs.iter().filter_map(|mac| of_kind("network").find(|card| has_mac(*card, *mac))).collect();

    let mut numbered: Vec<_> = devices.iter().copied().filter(|device| find(*device, "boot").is_some()).collect();
    numbered.sort_by_key(|device| attribute(*device, "boot", "order").and_then(|order| order.parse::<u32>().ok()));
    let by_kind: Vec<_> = find(root, "os").into_iter().flat_map(|os| children(os, "boot")).collect();
    let mut current = numbered.clone();
    for kind in by_kind.iter().filter_map(|boot| boot.attribute("dev")) {
        let meant = of_kind(kind).min_by_key(|it| attribute(*it, "target", "dev").filter(|_| kind != "network"));
        current.extend(meant.filter(|device| !current.contains(device)));
    }
    let order = inventory::boot_order(first, &current, &cards, &Vec::from_iter(of_kind("hd")));
    if order == current {
        return Ok(None);
    }

    let old = by_kind.into_iter().chain(numbered.into_iter().filter_map(|device| find(device, "boot")));
    let mut edits: Vec<_> = old.map(|boot| (boot.range(), String::new())).collect();
    for (device, number) in order.into_iter().zip(1..) {
        let start = device.first_child().map(|child| child.range().start);
        edits.extend(start.map(|start| (start..start, format!("<boot order='{number}'/>"))));
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut edited = text.to_owned();
    edits.into_iter().rev().for_each(|(range, new)| edited.replace_range(range, &new));
    Ok(Some(edited))
}

/// As `<os><boot dev=…>` calls it.
fn kind_of(device: Node) -> Option<&'static str> {
    match (device.tag_name().name(), device.attribute("device")) {
        ("interface", _) => Some("network"),
        ("disk", Some("cdrom")) => Some("cdrom"),
        ("disk", Some("floppy")) => Some("fd"),
        ("disk", _) => Some("hd"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `os` and then the boot elements of a disk, a CD, a stranger's card and the machine's card.
    fn domain(os: &str, [disk, cd, other, own]: [&str; 4]) -> String {
        format!(
            "<domain xmlns:q='urn:q'><os>{os}</os><q:arg q:v='&lt;é'/><devices>\
             <disk device='disk'>{disk}<target dev='vda'/></disk><disk device='cdrom'>{cd}<target dev='sda'/></disk>\
             <interface>{other}<mac address='52:54:00:00:00:09'/></interface>\
             <interface>{own}<mac address='52:54:00:00:00:01'/></interface></devices></domain>"
        )
    }

    const ORDER: [&str; 4] = ["", "<boot order='1'/>", "<boot order='2'/>", "<boot order='3'/>"];

    fn numbered(numbers: [usize; 4]) -> String {
        domain("", numbers.map(|number| ORDER[number]))
    }

    fn edited(text: &str, first: BootDevice) -> Option<String> {
        with_first(text, first, &["52:54:00:00:00:01".parse().unwrap()]).unwrap()
    }

    #[test]
    fn an_order_by_kind_becomes_one_by_device_that_begins_with_the_machines_own_card() {
        let by_kind = domain("<boot dev='cdrom'/><boot dev='hd'/>", [""; 4]);
        assert_eq!(edited(&by_kind, BootDevice::Network), Some(numbered([2, 3, 0, 1])));
    }

    #[test]
    fn an_order_by_device_keeps_a_disk_to_fall_back_on() {
        assert_eq!(edited(&numbered([0, 0, 0, 1]), BootDevice::Network), Some(numbered([2, 0, 0, 1])));
        assert_eq!(edited(&numbered([2, 3, 0, 1]), BootDevice::Disk), Some(numbered([1, 2, 0, 3])));
        assert_eq!(edited(&numbered([2, 3, 0, 1]), BootDevice::Network), None);
    }
}
