//! Debian's ifupdown. Bonds and VLANs are made with `ip`, so they need neither `ifenslave` nor `vlan`.

use std::net::Ipv4Addr;

use muster_core::mac::MacAddr;

use super::{Fixed, Ip, Kind, Link, Links, NetworkFile, bond_options};

/// ifupdown waits for udev only if it finds a card to bring up, and a MAC matches none whose driver is still loading.
const WAIT_FOR_CARDS: (&str, &str) =
    ("/etc/systemd/system/ifupdown-pre.service.d/muster.conf", "[Service]\nExecStart=-udevadm settle\n");
/// What the C library reads.
const MOST_RESOLVERS: usize = 3;

impl Links {
    /// `/etc/network/interfaces` must source `interfaces.d`, and configure none of these cards itself.
    pub fn ifupdown(&self) -> Vec<NetworkFile> {
        let stanzas: Vec<_> = self.0.iter().filter_map(|link| Some(self.stanza(link, link.ip.as_ref()?))).collect();
        let mut files = vec![
            NetworkFile::public("/etc/network/interfaces.d/muster", stanzas.join("\n")),
            NetworkFile::public(WAIT_FOR_CARDS.0, WAIT_FOR_CARDS.1.to_owned()),
        ];
        files.extend(self.resolv_conf().map(|text| NetworkFile::public("/etc/resolv.conf", text)));
        files
    }

    fn stanza(&self, link: &Link, ip: &Ip) -> String {
        let Link { name, mac, .. } = link;
        let mut lines = Vec::new();
        let selector = match &link.kind {
            // Only the first match, since VLANs borrow their card's address.
            Kind::Card | Kind::Member => format!("mac/{mac}/1={name}"),
            Kind::Bond(bond) => {
                let options: Vec<_> = bond_options(bond).map(|(name, value)| format!("{name} {value}")).collect();
                let members = cards_with(self.members().map(|member| member.mac));
                lines.extend([
                    format!("pre-up ip link add name {name} address {mac} type bond {}", options.join(" ")),
                    format!(
                        "pre-up for card in {members}; do ip link set $card down; ip link set $card master {name}; done"
                    ),
                    format!("post-down ip link delete {name}"),
                ]);
                name.clone()
            }
            Kind::Vlan { id, parent } => {
                let is_on_bond = self.members().any(|member| member.mac == *mac);
                let parent = if is_on_bond { parent.clone() } else { cards_with([*mac]) };
                lines.extend([
                    format!("pre-up ip link add link {parent} name {name} type vlan id {id}"),
                    format!("post-down ip link delete {name}"),
                ]);
                name.clone()
            }
        };
        lines.push(format!("metric {}", ip.metric));
        lines.extend(link.mtu.filter(|_| ip.fixed.is_some()).map(|mtu| format!("mtu {mtu}")));
        lines.extend(ip.fixed.iter().flat_map(|fixed| static_lines(fixed, ip.metric)));
        let method = if ip.fixed.is_some() { "static" } else { "dhcp" };
        format!("auto {selector}\niface {name} inet {method}\n    {}\n", lines.join("\n    "))
    }

    /// `dns-nameservers` does nothing without resolvconf or systemd-resolved, and Debian installs neither.
    fn resolv_conf(&self) -> Option<String> {
        let fixed: Vec<_> = self.0.iter().filter_map(|link| link.ip.as_ref()?.fixed.as_ref()).collect();
        let mut servers: Vec<Ipv4Addr> = Vec::new();
        for server in fixed.iter().flat_map(|fixed| &fixed.dns) {
            if !servers.contains(server) && servers.len() < MOST_RESOLVERS {
                servers.push(*server);
            }
        }
        let search = fixed.iter().find_map(|fixed| fixed.domain.as_ref()).map(|domain| format!("search {domain}\n"));
        let lines = search.into_iter().chain(servers.iter().map(|server| format!("nameserver {server}\n")));
        (!servers.is_empty()).then(|| lines.collect())
    }
}

fn static_lines(fixed: &Fixed, metric: usize) -> Vec<String> {
    let mut lines = vec![format!("address {}", fixed.address)];
    lines.extend(fixed.gateway.map(|gateway| format!("gateway {gateway}")));
    if !fixed.dns.is_empty() {
        let servers: Vec<_> = fixed.dns.iter().map(Ipv4Addr::to_string).collect();
        lines.push(format!("dns-nameservers {}", servers.join(" ")));
        lines.extend(fixed.domain.iter().map(|domain| format!("dns-search {domain}")));
    }
    let routes = fixed.routes.iter();
    lines.extend(routes.map(|it| format!("up ip route replace {} via {} dev $IFACE metric {metric}", it.to, it.via)));
    lines
}

/// Shell for the names of the cards with these addresses.
fn cards_with(macs: impl IntoIterator<Item = MacAddr>) -> String {
    let patterns: String = macs.into_iter().map(|mac| format!(" -e {mac}")).collect();
    format!("$(grep -lx{patterns} /sys/class/net/*/address | cut -d/ -f5 | grep -v -e ^bond -e ^vlan)")
}
