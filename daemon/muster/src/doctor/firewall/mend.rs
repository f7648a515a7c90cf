//! Changing the firewall in the words of whatever manages it.

use std::fmt::Display;

use ipnet::Ipv4Net;

use super::{
    Firewall, Obstacle,
    rules::{Table, Tool},
};
use crate::{
    config::{API_PORT, Server},
    doctor::{ports::Port, program},
    render::shell_word,
    witness::Protocol,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Manager {
    Firewalld,
    Ufw,
    /// With the family, table and chain.
    Nft(String),
    Iptables {
        program: &'static str,
        table: String,
        chain: String,
    },
}

fn is_firewallds(table: &Table) -> bool {
    table.name == "firewalld" || table.chains.contains_key("INPUT_ZONES")
}

/// firewalld's zone of an interface.
fn zone(interface: &str) -> String {
    let ask = |question: &str| Some(program::ask("firewall-cmd", &[question]).ok()?.trim().to_owned());
    ask(&format!("--get-zone-of-interface={interface}"))
        .or_else(|| ask("--get-default-zone"))
        .unwrap_or("public".into())
}

fn firewalld(changes: impl IntoIterator<Item = String>) -> Vec<String> {
    let changes = changes.into_iter().map(|change| format!("firewall-cmd --permanent {change}"));
    changes.chain(["firewall-cmd --reload".to_owned()]).collect()
}

fn open_zone(zone: &str, ports: &[&Port]) -> Vec<String> {
    // A service that was installed since the last reload is only among the permanent ones.
    let services = program::ask("firewall-cmd", &["--permanent", "--get-services"]).unwrap_or_default();
    let has_service = services.split_whitespace().any(|name| name == "muster");
    let is_usual = |port: &Port| match port.protocol {
        Protocol::Http => port.number == Server::default().http_port,
        Protocol::Balanced => port.number == API_PORT,
        Protocol::Redfish => false,
        Protocol::Dhcp | Protocol::Tftp | Protocol::Dns => true,
    };
    let (covered, others): (Vec<&Port>, Vec<&Port>) = ports.iter().partition(|port| has_service && is_usual(port));
    let others: Vec<String> = others.iter().map(|it| format!("--add-port={}/{}", it.number, it.transport)).collect();
    // firewall-cmd takes one kind of change at a time.
    let changes = covered.first().map(|_| "--add-service=muster".to_owned()).into_iter().chain([others.join(" ")]);
    firewalld(changes.filter(|it| !it.is_empty()).map(|change| format!("--zone={} {change}", shell_word(zone))))
}

fn nft(command: impl Display) -> String {
    format!("nft {}", shell_word(&command.to_string()))
}

impl Manager {
    pub fn of(Obstacle { table, chain, .. }: Obstacle) -> Self {
        match &table.tool {
            _ if is_firewallds(table) => Self::Firewalld,
            _ if table.chains.contains_key("ufw-user-input") => Self::Ufw,
            Tool::Nft { family } => Self::Nft(format!("{family} {} {chain}", table.name)),
            Tool::Iptables { program } => {
                Self::Iptables { program, table: table.name.clone(), chain: chain.to_owned() }
            }
        }
    }

    pub fn describe(&self, interface: &str) -> String {
        match self {
            Self::Firewalld => format!("firewalld's zone {}", zone(interface)),
            Self::Ufw => "ufw".to_owned(),
            Self::Nft(chain) => format!("the nftables chain {chain}"),
            Self::Iptables { program, chain, .. } => format!("the {program} chain {chain}"),
        }
    }

    pub fn how_to_keep(&self) -> Option<String> {
        matches!(self, Self::Nft(_) | Self::Iptables { .. })
            .then(|| "this lasts until the rules are loaded anew, so add it to their file too".to_owned())
    }

    pub fn open(&self, interface: &str, ports: &[&Port]) -> Vec<String> {
        let word = shell_word(interface);
        let each_transport = |command: &dyn Fn(&str, &str) -> String| {
            let commands = ["udp", "tcp"].into_iter().filter_map(|transport| {
                let numbers = ports.iter().filter(|port| port.transport == transport).map(|it| it.number.to_string());
                let numbers = numbers.collect::<Vec<_>>().join(",");
                (!numbers.is_empty()).then(|| command(transport, &numbers))
            });
            commands.collect()
        };
        match self {
            Self::Firewalld => open_zone(&zone(interface), ports),
            Self::Ufw => each_transport(&|transport, numbers| {
                format!("ufw prepend allow in on {word} to any port {numbers} proto {transport}")
            }),
            Self::Nft(chain) => each_transport(&|transport, numbers| {
                nft(format!("insert rule {chain} iifname \"{interface}\" {transport} dport {{ {numbers} }} accept"))
            }),
            Self::Iptables { program, table, chain } => each_transport(&|transport, numbers| {
                let insert = format!("{program} -t {table} -I {chain}");
                format!("{insert} -i {word} -p {transport} -m multiport --dports {numbers} -j ACCEPT")
            }),
        }
    }

    /// firewalld and ufw do so by themselves.
    pub fn let_answers_in(&self, interface: &str) -> Option<String> {
        match self {
            Self::Firewalld | Self::Ufw => None,
            Self::Nft(chain) => {
                Some(nft(format!("insert rule {chain} iifname \"{interface}\" ct state established accept")))
            }
            Self::Iptables { program, table, chain } => Some(format!(
                "{program} -t {table} -I {chain} -i {} -m conntrack --ctstate ESTABLISHED -j ACCEPT",
                shell_word(interface)
            )),
        }
    }

    /// Lets `subnet` out from `interface`, and the answers back in.
    pub fn forward(&self, interface: &str, subnet: Ipv4Net) -> Vec<String> {
        let word = shell_word(interface);
        match self {
            Self::Firewalld => {
                // A policy's name has at most 18 characters.
                let policy = format!("muster-{:08x}", subnet.network().to_bits());
                firewalld([
                    format!("--new-policy={policy}"),
                    format!("--policy={policy} --add-ingress-zone={}", shell_word(&zone(interface))),
                    format!("--policy={policy} --add-egress-zone=ANY"),
                    format!("--policy={policy} --add-rich-rule='rule family=ipv4 source address={subnet} accept'"),
                ])
            }
            Self::Ufw => vec![format!("ufw route allow in on {word} from {subnet}")],
            Self::Nft(chain) => vec![
                nft(format!("insert rule {chain} iifname \"{interface}\" ip saddr {subnet} accept")),
                nft(format!("insert rule {chain} ip daddr {subnet} ct state established,related accept")),
            ],
            Self::Iptables { program, table, chain } => vec![
                format!("{program} -t {table} -I {chain} -i {word} -s {subnet} -j ACCEPT"),
                format!(
                    "{program} -t {table} -I {chain} -d {subnet} -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT"
                ),
            ],
        }
    }
}

/// The commands that hide `subnet` behind the address of `uplink`, and whether they outlast a reboot.
pub fn masquerade(firewall: &Firewall, uplink: &str, subnet: Ipv4Net) -> (Vec<String>, bool) {
    if firewall.0.iter().any(is_firewallds) {
        let rule = format!("'rule family=ipv4 source address={subnet} masquerade'");
        return (firewalld([format!("--zone={} --add-rich-rule={rule}", shell_word(&zone(uplink)))]), true);
    }
    let commands = match program::find("nft") {
        Some(_) => vec![
            nft("add table ip muster"),
            nft("add chain ip muster postrouting { type nat hook postrouting priority srcnat; }"),
            nft(format!("add rule ip muster postrouting ip saddr {subnet} oifname \"{uplink}\" masquerade")),
        ],
        None => vec![format!("iptables -t nat -A POSTROUTING -s {subnet} -o {} -j MASQUERADE", shell_word(uplink))],
    };
    (commands, false)
}
