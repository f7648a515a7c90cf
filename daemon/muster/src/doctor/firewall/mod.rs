//! Whether machines' packets get through. The rules in the kernel decide, whoever wrote them; who
//! that was decides only how the mend is written.

pub(super) mod iptables;
mod mend;
pub(super) mod nft;
pub(super) mod rules;

use std::{fs, io, net::Ipv4Addr};

use muster_core::dhcp::{CLIENT_PORT, SERVER_PORT};

use super::{
    Finding, Level, Patient,
    finding::or_ok,
    ports::{self, Port},
    program,
};
use crate::witness::Protocol;
pub use mend::{Manager, masquerade};
pub use rules::Packet;
use rules::{Hook, Table, Tool};

/// Any will do.
pub const CLIENT_SIDE_PORT: u16 = 49152;

pub struct Firewall(Vec<Table>);

#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("only root can see the firewall's rules")]
    NotRoot,
    #[error("cannot read the firewall's rules: {0}")]
    Failed(#[from] io::Error),
}

/// A chain that drops a packet.
#[derive(Clone, Copy)]
pub struct Obstacle<'a> {
    table: &'a Table,
    chain: &'a str,
    /// Else it hangs on a rule that is not understood.
    pub is_certain: bool,
}

impl Firewall {
    pub fn observe() -> Result<Self, Unread> {
        if !nix::unistd::geteuid().is_root() {
            return Err(Unread::NotRoot);
        }
        let ask = |name, arguments: &[&str]| program::find(name).map(|_| program::ask(name, arguments)).transpose();
        let (usual, native) = (ask("iptables-save", &[])?, ask("nft", &["--json", "list", "ruleset"])?);
        if usual.is_none() && native.is_none() {
            return Err(io::Error::other("neither nft nor iptables is installed, so there are most likely none").into());
        }
        let usual = usual.unwrap_or_default();
        let mut tables = iptables::parse(&usual, "iptables");
        let mut own = native.as_deref().map(nft::parse).transpose().map_err(io::Error::from)?.unwrap_or_default();
        let is_legacy = !tables.is_empty() && !usual.contains("(nf_tables)");
        if !is_legacy {
            // nft lists the tables of iptables too, but without their matches.
            for table in own.iter_mut().filter(|table| table.tool == Tool::Nft { family: "ip".into() }) {
                let Some(twin) = tables.iter().find(|twin| twin.name == table.name) else { continue };
                let known = table
                    .chains
                    .iter_mut()
                    .filter(|(name, _)| twin.chains.get(*name).is_some_and(|it| it.hook.is_some()));
                known.for_each(|(_, chain)| chain.hook = None);
            }
            if fs::read("/proc/net/ip_tables_names").is_ok_and(|names| !names.is_empty()) {
                tables
                    .extend(iptables::parse(&ask("iptables-legacy-save", &[])?.unwrap_or_default(), "iptables-legacy"));
            }
        }
        tables.append(&mut own);
        Ok(Self(tables))
    }

    /// Every chain has its say: what one accepts, the next may still drop.
    pub fn obstacles(&self, packet: &Packet) -> Vec<Obstacle<'_>> {
        let hooks = [Hook::Prerouting, if packet.to_interface.is_some() { Hook::Forward } else { Hook::Input }];
        let mut obstacles = Vec::new();
        for table in &self.0 {
            let dropping =
                hooks.iter().flat_map(|hook| table.fates(*hook, packet)).filter(|(_, fates)| fates.is_dropped);
            obstacles.extend(dropping.map(|(chain, fates)| Obstacle { table, chain, is_certain: !fates.passes }));
        }
        obstacles
    }

    pub fn may_translate(&self, packet: &Packet) -> bool {
        self.0.iter().flat_map(|table| table.fates(Hook::Postrouting, packet)).any(|(_, fates)| fates.is_translated)
    }
}

impl Unread {
    pub fn finding(&self, patient: &Patient, what: &str) -> Finding {
        match self {
            Self::NotRoot => patient.needs_root(what),
            Self::Failed(_) => Finding::unseen(self.to_string()),
        }
    }
}

/// An address that a machine on the network of `at` may have.
pub fn some_machine(patient: &Patient, at: &crate::net::Endpoint) -> Ipv4Addr {
    let range =
        patient.networks().find(|network| network.name == at.network).and_then(|network| network.range.as_ref());
    range
        .map(|range| *range.start())
        .or_else(|| at.subnet.hosts().find(|host| *host != at.address))
        .unwrap_or(at.address)
}

fn first_packet<'a>(patient: &Patient, port: &'a Port) -> Packet<'a> {
    let (source, destination, source_port) = match port.number {
        SERVER_PORT => (Ipv4Addr::UNSPECIFIED, Ipv4Addr::BROADCAST, CLIENT_PORT),
        _ => (some_machine(patient, &port.at), port.at.address, CLIENT_SIDE_PORT),
    };
    let (from_interface, transport) = (port.at.interface.as_str(), port.transport);
    Packet {
        from_interface,
        to_interface: None,
        transport,
        source,
        destination,
        source_port,
        port: port.number,
        is_established: false,
    }
}

/// Ports that are closed for one cause share a finding.
#[derive(PartialEq)]
struct Cause<'a> {
    manager: Manager,
    interface: &'a str,
    is_certain: bool,
}

pub fn check(patient: &Patient, firewall: &Result<Firewall, Unread>) -> Vec<Finding> {
    let ports = ports::needed(patient);
    let firewall = match firewall {
        _ if ports.is_empty() => return Vec::new(),
        Ok(firewall) => firewall,
        Err(unread) => return vec![unread.finding(patient, "whether the firewall lets machines in")],
    };
    let mut closed: Vec<(Cause, Vec<&Port>)> = Vec::new();
    for port in &ports {
        for obstacle in firewall.obstacles(&first_packet(patient, port)) {
            let cause = Cause {
                manager: Manager::of(obstacle),
                interface: &port.at.interface,
                is_certain: obstacle.is_certain,
            };
            match closed.iter_mut().find(|(known, _)| *known == cause) {
                Some((_, ports))
                    if ports.iter().any(|it| (it.number, it.transport) == (port.number, port.transport)) => {}
                Some((_, ports)) => ports.push(port),
                None => closed.push((cause, vec![port])),
            }
        }
    }
    let findings = closed.into_iter().map(|(Cause { manager, interface, is_certain }, ports)| {
        let names = ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let place = manager.describe(interface);
        let finding = match is_certain {
            true => {
                let level = if ports.iter().all(|port| port.is_optional) { Level::Warn } else { Level::Fail };
                Finding::new(level, format!("{place} drops {names} from {interface}"))
            }
            false => {
                Finding::warn(format!("{place} may drop {names} from {interface}, by a rule that muster cannot judge"))
            }
        };
        Finding { advice: manager.how_to_keep(), ..finding.run(manager.open(interface, &ports)) }
    });
    or_ok(findings.chain(dropped_acknowledgements(patient, firewall, &ports)).collect(), "machines' packets get in")
}

/// A TFTP transfer runs from a port of its own, which only a rule for answers can cover.
fn dropped_acknowledgements(patient: &Patient, firewall: &Firewall, ports: &[Port]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for port in ports.iter().filter(|port| port.protocol == Protocol::Tftp) {
        let answer = Packet { port: CLIENT_SIDE_PORT, is_established: true, ..first_packet(patient, port) };
        for obstacle in firewall.obstacles(&answer).into_iter().filter(|obstacle| obstacle.is_certain) {
            let (manager, interface) = (Manager::of(obstacle), &port.at.interface);
            let finding =
                Finding::fail(format!("{} drops the answers to TFTP from {interface}", manager.describe(interface)));
            findings.push(Finding { advice: manager.how_to_keep(), ..finding.run(manager.let_answers_in(interface)) });
        }
    }
    findings.dedup_by(|one, other| one.summary == other.summary);
    findings
}
