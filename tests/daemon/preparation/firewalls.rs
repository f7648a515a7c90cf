use std::{
    net::{SocketAddr, TcpListener, TcpStream},
    time::Duration,
};

use anyhow::Result;
use muster_lab::{Toolbox, artefacts, skip_unless_enabled, wait_until};

use super::{NOTHING, Node};
use crate::rig::PATIENCE;

const CLUSTER: &str = "version = '1.34'\nnetwork = 'lab'\npod_subnet = '10.200.0.0/16'";
const CONTROL_PLANE: &str = "role = 'control-plane'";
const PORTS: [u16; 6] = [179, 443, 2380, 6443, 9999, 10250];

fn behind(firewalls: &Toolbox, program: &str) -> Result<Node> {
    let node = Node::boot(Toolbox::installed_system()?, Some(firewalls))?.with_kubernetes()?;
    let wrapper = format!("#!/bin/sh\nexec chroot /lab/firewalls {program} \"$@\"");
    node.system.write(&format!("/usr/bin/{program}"), 0o755, wrapper).map(|()| node)
}

fn open_ports(node: &Node) -> Result<Vec<u16>> {
    let address = |port| SocketAddr::from(([192, 168, 25, 11], port));
    let _listeners = node.rig.own.namespace.run(|| Ok(PORTS.map(|port| TcpListener::bind(address(port)))))?;
    let is_open = |port: &u16| TcpStream::connect_timeout(&address(*port), Duration::from_secs(1)).is_ok();
    node.rig.controller.run(|| Ok(PORTS.into_iter().filter(is_open).collect()))
}

fn opens_for_each_role(node: &Node) -> Result<()> {
    node.prepare("", CLUSTER, "firewall = 'keep',")?;
    assert!(open_ports(node)?.is_empty());
    node.prepare("", CLUSTER, "")?;
    assert_eq!(open_ports(node)?, [443, 10250]);
    node.prepare(CONTROL_PLANE, CLUSTER, "ports = '179/tcp',")?;
    assert_eq!(open_ports(node)?, [179, 443, 2380, 6443, 10250]);
    assert_eq!(node.prepare(CONTROL_PLANE, CLUSTER, "")?, NOTHING);
    Ok(())
}

#[test]
fn firewalld_is_opened_in_the_zone_of_the_clusters_network() -> Result<()> {
    skip_unless_enabled!(full);
    let firewalls = artefacts::firewalls()?;
    let node = behind(&firewalls, "firewall-cmd")?;
    let start = "mkdir -p /run/dbus; dbus-daemon --system --fork; firewalld --nopid";
    node.shell(&format!("chroot /lab/firewalls sh -ec '{start}' </dev/null >/dev/null 2>&1"))?;
    wait_until("firewalld", PATIENCE, || Ok(node.shell("firewall-cmd --state").is_ok()))?;
    node.shell("firewall-cmd --permanent --zone=internal --add-interface=eth0; firewall-cmd --reload")?;
    opens_for_each_role(&node)?;
    node.expect(&[
        ("firewall-cmd -q --reload; firewall-cmd --zone=public --list-ports", ""),
        ("firewall-cmd --zone=internal --query-port=8472/udp", "yes"),
        ("firewall-cmd --get-zone-of-source=10.200.0.0/16", "trusted"),
    ])?;
    node.prepare("", CLUSTER, "firewall = 'off',")?;
    node.expect(&[("grep firewalld /lab/calls", "systemctl disable --now firewalld")])
}

#[test]
fn ufw_is_opened_or_switched_off() -> Result<()> {
    skip_unless_enabled!(full);
    let firewalls = artefacts::firewalls()?;
    let node = behind(&firewalls, "ufw")?;
    node.shell("sed -i '/^IPT_SYSCTL=/d' /lab/firewalls/etc/default/ufw; ufw allow 22/tcp; ufw --force enable")?;
    opens_for_each_role(&node)?;
    assert_eq!(node.shell("ufw status | grep -c '10.200.0.0/16.*FWD\\|FWD.*10.200.0.0/16'")?, "2");
    node.prepare("", CLUSTER, "firewall = 'off',")?;
    assert_eq!(open_ports(&node)?, PORTS);
    Ok(())
}
