//! Who has the ports that muster needs. They are not tried, which could take one from a daemon that starts.

use std::fmt;

use muster_core::dhcp::{PROXY_PORT, SERVER_PORT};

use super::{
    Command, Finding, Level, Patient,
    finding::or_ok,
    patient::Daemon,
    program,
    sockets::{Holder, Socket},
};
use crate::{balancer, dhcp, dns, net::Endpoint, render::shell_word, tftp, unit, witness::Protocol};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    pub protocol: Protocol,
    /// `udp` or `tcp`.
    pub transport: &'static str,
    pub number: u16,
    pub at: Endpoint,
    /// The daemon starts without it.
    pub is_optional: bool,
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{} ({})", self.number, self.transport, self.protocol)
    }
}

pub fn needed(patient: &Patient) -> Vec<Port> {
    let Some(config) = patient.config() else { return Vec::new() };
    let mut ports = Vec::new();
    let mut add = |protocol, transport, number, at: &Endpoint| {
        let is_optional = protocol == Protocol::Dns && config.networks[&at.network].dns_is_optional;
        ports.push(Port { protocol, transport, number, at: at.clone(), is_optional });
    };
    for interface in dhcp::interfaces(config, &patient.layout) {
        for number in [SERVER_PORT].into_iter().chain(interface.is_proxy.then_some(PROXY_PORT)) {
            add(Protocol::Dhcp, "udp", number, interface.endpoint());
        }
    }
    for at in &patient.layout.endpoints {
        let services = config.networks[&at.network].services;
        let all = [
            (services.tftp, Protocol::Tftp, "udp", tftp::PORT),
            (services.http, Protocol::Http, "tcp", config.server.http_port),
            (services.dns, Protocol::Dns, "udp", dns::PORT),
            (services.dns, Protocol::Dns, "tcp", dns::PORT),
        ];
        all.into_iter()
            .filter(|it| it.0)
            .for_each(|(_, protocol, transport, number)| add(protocol, transport, number, at));
        let listen = config.face.as_ref().map(|face| face.listen);
        if let Some(listen) = listen.filter(|it| it.ip().is_unspecified() || *it.ip() == at.address) {
            add(Protocol::Redfish, "tcp", listen.port(), at);
        }
    }
    for cluster in balancer::balanced_clusters(config) {
        for listener in balancer::listeners_of(config, &patient.layout, cluster, |_| Vec::new()) {
            let address = *listener.address.ip();
            if let Some(beside) = patient.layout.endpoint_beside(address) {
                add(Protocol::Balanced, "tcp", listener.address.port(), &Endpoint { address, ..beside.clone() });
            }
        }
    }
    ports
}

pub fn check(patient: &Patient) -> Vec<Finding> {
    let ports = needed(patient);
    let face = patient.config().and_then(|config| config.face.as_ref()).map(|face| face.listen.into());
    let api = patient.config().and_then(|config| config.api.as_ref()).map(|api| api.listen);
    if ports.is_empty() && face.or(api).is_none() {
        return Vec::new();
    }
    let listing = match program::ask("ss", &["-Htulnpe"]) {
        Ok(listing) => listing,
        Err(why) => return vec![Finding::unseen(why.to_string()).run([program::install("iproute", "iproute2")])],
    };
    let sockets: Vec<Socket> = listing.lines().filter_map(Socket::parse).collect();
    let mut taken: Vec<(&Holder, Vec<&Port>)> = Vec::new();
    // Redfish may listen on no network of ours, and is looked at below.
    for port in ports.iter().filter(|port| port.protocol != Protocol::Redfish) {
        for Socket { holder, .. } in sockets.iter().filter(|socket| socket.is_in_the_way_of(port)) {
            match taken.iter_mut().find(|(known, _)| *known == holder) {
                Some((_, ports)) if ports.contains(&port) => {}
                Some((_, ports)) => ports.push(port),
                None => taken.push((holder, vec![port])),
            }
        }
    }
    let mut findings: Vec<Finding> = Vec::new();
    let mut add = |holder: &Holder, what: String, number, judge: &dyn Fn(&Holder) -> Finding| {
        let holder = holder.clone().traced(number);
        match (&holder.process, patient.daemon) {
            (Some((_, holder)), Daemon::Running { pid }) if Some(*holder) == pid => {}
            _ if patient.unit.is_some() && holder.unit.as_deref() == Some(unit::NAME) => {}
            (None, Daemon::Running { .. } | Daemon::Hidden) => {
                findings.push(patient.needs_root(format!("who has {what}")))
            }
            _ => findings.push(judge(&holder)),
        }
    };
    for (holder, ports) in taken {
        add(holder, list(&ports), ports[0].number, &|holder| judge(holder, &ports));
    }
    let chosen = [
        (patient.server.metrics_listen, "metrics", "metrics_listen"),
        (face, "Redfish", "redfish.listen"),
        (api, "the API", "api.listen"),
    ];
    for (address, service, key) in chosen {
        if let Some(address) = address
            && let Some(socket) = sockets.iter().find(|socket| socket.listens_at(address))
        {
            let what = format!("{address} ({service})");
            add(&socket.holder, what.clone(), address.port(), &|holder| {
                let finding = Finding::fail(format!("{holder} has {what}, so muster cannot start"));
                finding.advise(format!("stop it, or choose another `{key}`")).run([holder.how_to_stop(address.port())])
            });
        }
    }
    or_ok(findings, "no other program has a port that muster needs")
}

fn list(ports: &[&Port]) -> String {
    let names: Vec<String> = ports.iter().map(|port| format!("{port} on {}", port.at.interface)).collect();
    names.join(", ")
}

fn judge(holder: &Holder, ports: &[&Port]) -> Finding {
    let is_balanced = |port: &&Port| port.protocol == Protocol::Balanced;
    let (level, outcome) = if ports.iter().all(|port| port.is_optional) {
        (Level::Warn, "muster goes without DNS")
    } else if ports.iter().all(|port| port.is_optional || is_balanced(port)) {
        (Level::Fail, "a cluster cannot be reached there")
    } else {
        (Level::Fail, "muster cannot start")
    };
    let finding = Finding::new(level, format!("{holder} has {}, so {outcome}", list(ports)));
    let instead = match ports[0].protocol {
        Protocol::Dhcp => "set dhcp = \"off\" and let it send netboots to muster (see `muster dhcp-config`)",
        Protocol::Tftp => "leave \"tftp\" out of the network's `services`",
        Protocol::Dns => "leave \"dns\" out of the network's `services`",
        Protocol::Http => "choose another `http_port`",
        Protocol::Balanced | Protocol::Redfish => "have it listen only on an address of its own",
    };
    if let Some(network) = &holder.libvirt_network {
        let advice = "remove <dhcp> from that libvirt network and add <dns enable='no'/>; \
                      restarting it cuts off its running guests";
        let steps = ["edit", "destroy", "start"].map(|step| format!("virsh net-{step} {}", shell_word(network)));
        return finding.advise(advice).run(steps);
    }
    match holder.unit.as_deref() {
        Some("systemd-resolved.service") => finding.advise("keep it to its own address, 127.0.0.53").run([
            Command::write("/etc/systemd/resolved.conf.d/zz-muster.conf", &["[Resolve]", "DNSStubListenerExtra="]),
            "systemctl restart systemd-resolved".into(),
        ]),
        Some("NetworkManager.service") => {
            let Endpoint { interface, address, subnet, .. } = &ports[0].at;
            let (device, prefix) = (shell_word(interface), subnet.prefix_len());
            let connection = format!("\"$(nmcli -g GENERAL.CONNECTION device show {device})\"");
            finding.advise("its connection is shared; make it a plain one with the same address").run([
                format!("nmcli connection modify {connection} ipv4.method manual ipv4.addresses {address}/{prefix}"),
                format!("nmcli connection up {connection}"),
            ])
        }
        _ => finding.advise(format!("stop it, or {instead}")).run([holder.how_to_stop(ports[0].number)]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(protocol: Protocol, number: u16) -> Port {
        let (network, subnet) = ("lab".parse().unwrap(), "10.0.1.0/24".parse().unwrap());
        let (interface, address) = ("eth1".into(), [10, 0, 1, 1].into());
        let at = Endpoint { network, interface, address, subnet, mtu: 1500, index: 2, is_loopback: false };
        Port { protocol, transport: "udp", number, at, is_optional: false }
    }

    #[test]
    fn a_socket_on_another_address_or_device_is_not_in_the_way() {
        let clashes = |local: &str, port: Port| {
            Socket::parse(&format!("udp UNCONN 0 0 {local} *:*")).is_some_and(|socket| socket.is_in_the_way_of(&port))
        };
        let dns = ["127.0.0.53%lo:53", "192.168.122.1:53", "[::]:53", "*:53", "10.0.1.1:53"];
        assert_eq!(dns.map(|local| clashes(local, port(Protocol::Dns, 53))), [false, false, false, true, true]);
        let dhcp = ["0.0.0.0%virbr0:67", "0.0.0.0%eth1:67", "192.168.122.1:67"];
        assert_eq!(dhcp.map(|local| clashes(local, port(Protocol::Dhcp, 67))), [false, true, true]);
    }

    #[test]
    fn a_unit_is_stopped_only_for_a_process_that_is_its_own() {
        let line =
            "udp UNCONN 0 0 *:69 *:* users:((\"in tftpd\",pid=77,fd=3)) ino:9 cgroup:/system.slice/a.service <->";
        let holder = Socket::parse(line).unwrap().holder;
        let mend = |holder: Holder| judge(&holder, &[&port(Protocol::Tftp, 69)]).commands[0].line("");
        assert_eq!(mend(holder.clone()), "kill 77");
        assert_eq!(mend(Holder { is_top_level: true, ..holder.clone() }), "systemctl disable --now a.service");
        assert_eq!(mend(Holder { libvirt_network: Some("my lab".into()), ..holder }), "virsh net-edit 'my lab'");
    }
}
