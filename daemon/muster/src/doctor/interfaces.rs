//! The interfaces that the networks name.

use ipnet::Ipv4Net;

use super::{Finding, Patient, finding::or_ok, program};
use crate::{
    config::{DhcpMode, Network},
    net::{Absence, Mismatch},
    render::shell_word,
};

pub fn check(patient: &Patient) -> Vec<Finding> {
    let has_network_manager = program::find("nmcli").is_some();
    let layout = &patient.layout;
    let mut findings: Vec<Finding> =
        patient.networks().flat_map(|network| judge(patient, network, has_network_manager)).collect();
    findings.extend(layout.mismatches.iter().filter_map(|mismatch| {
        let edit = match mismatch {
            Mismatch::Range { .. } => return None,
            Mismatch::Overlap { network, .. } => patient.edit("network", network),
            Mismatch::Vip { cluster, .. } => patient.edit("cluster", cluster),
            Mismatch::Reservation { machine, .. } | Mismatch::Taken { machine, .. } => patient.edit("machine", machine),
        };
        Some(Finding::fail(mismatch.to_string()).run([edit]))
    }));
    let served: Vec<String> =
        layout.endpoints.iter().map(|at| format!("{} is up at {}", at.interface, at.address)).collect();
    if served.is_empty() { findings } else { or_ok(findings, served.join(", ")) }
}

fn judge(patient: &Patient, network: &Network, has_network_manager: bool) -> Vec<Finding> {
    let Patient { layout, links, .. } = patient;
    let edit = || [patient.edit("network", &network.name)];
    let Some(interface) = &network.interface else {
        return Vec::from_iter(
            network.lack().map(|lack| Finding::fail(lack).advise("set it to the relay's address").run(edit())),
        );
    };
    let (name, word) = (&network.name, shell_word(interface));
    let Some(link) = links.iter().find(|link| link.name == *interface) else {
        let present: Vec<&str> = links.iter().filter(|link| !link.is_loopback).map(|link| link.name.as_str()).collect();
        let absent = Finding::fail(format!("the interface {interface} of network {name} does not exist"));
        let advice = format!("create it, or set `interface` to one that does ({})", present.join(", "));
        return vec![absent.advise(advice).run(edit())];
    };
    let mut findings = Vec::new();
    if !link.is_up {
        findings.push(Finding::fail(format!("{interface} is down")).run([format!("ip link set dev {word} up")]));
    } else if !link.has_carrier {
        let summary = format!("{interface} has no carrier");
        let finding = match link.is_bridge {
            true => Finding::warn(summary).advise("that is normal for a bridge until a machine on it starts"),
            false => Finding::fail(summary).advise("check its cable and its switch port"),
        };
        findings.push(finding.run([format!("ip link show dev {word}")]));
    }
    let lacks = layout.absences.iter().filter_map(|absence| match absence {
        Absence::Address { network, .. } | Absence::AddressInSubnet { network, .. } if network == name => {
            Some(absence.to_string())
        }
        _ => None,
    });
    let misfits =
        layout.mismatches.iter().filter(|it| matches!(it, Mismatch::Range { network, .. } if network == name));
    for summary in lacks.chain(misfits.map(ToString::to_string)) {
        let finding = Finding::fail(summary);
        findings.push(match propose_address(network) {
            Some(address) => finding
                .advise(format!(
                    "give it {address} if that is free, and keep it {}",
                    how_to_keep(address, has_network_manager)
                ))
                .run([format!("ip address add {address} dev {word}")]),
            None => finding
                .advise("give it one in this host's network settings")
                .run([format!("ip address show dev {word}")]),
        });
    }
    let ours =
        layout.endpoints.iter().find(|at| at.network == *name && link.leased.iter().any(|it| it.addr() == at.address));
    if let Some(at) = ours.filter(|_| network.dhcp == DhcpMode::Server) {
        let summary = format!(
            "{} on {interface} is leased from another DHCP server, yet muster is to be the server there",
            at.address
        );
        findings.push(
            Finding::warn(summary).advise("set dhcp = \"proxy\", or give the interface a fixed address").run(edit()),
        );
    }
    findings
}

fn how_to_keep(address: Ipv4Net, has_network_manager: bool) -> String {
    match has_network_manager {
        true => format!("with `nmcli connection modify NAME ipv4.method manual +ipv4.addresses {address}`"),
        false => "in this host's network settings".to_owned(),
    }
}

/// The first address that the network does not give away. Another server's addresses are not ours to choose.
fn propose_address(network: &Network) -> Option<Ipv4Net> {
    let range = network.range.as_ref();
    let around_range =
        || Ipv4Net::new(*range?.start(), 24).ok().filter(|it| range.is_some_and(|range| it.contains(range.end())));
    let subnet = network.subnet.or_else(around_range).filter(|_| network.dhcp == DhcpMode::Server)?;
    let free =
        subnet.hosts().find(|host| Some(*host) != network.gateway && !range.is_some_and(|it| it.contains(host)))?;
    Ipv4Net::new(free, subnet.prefix_len()).ok()
}
