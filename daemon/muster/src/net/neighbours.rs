//! Which card the kernel last saw behind an address.

use std::net::Ipv4Addr;

use muster_core::mac::MacAddr;

pub fn mac_of(address: Ipv4Addr) -> Option<MacAddr> {
    let (table, address) = (std::fs::read_to_string("/proc/self/net/arp").ok()?, address.to_string());
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [ip, _, flags, mac, ..] if ip == address && flags != "0x0" => mac.parse().ok(),
        _ => None,
    })
}
