//! The installed system's network files, as the programs that they are for read them.

use std::fs;

use anyhow::Result;
use muster::{
    config,
    render::network::{Links, NetworkFile, Surroundings},
};
use muster_lab::{Toolbox, skip_unless_enabled};

const SITE: &str = r#"
server = { domain = "lab.example.com", state_dir = "state" }
image.debian = { disk_image = "debian.raw" }
profile.node = { installer = "disk-image", image = "debian" }
network.storage = { subnet = "10.2.0.0/25", gateway = "10.2.0.1" }

[network.lab]
subnet = "10.0.0.0/24"
gateway = "10.0.0.254"
dns = ["10.0.0.53", "10.0.0.54"]
dhcp_options = { mtu = 9000, routes = { to = "172.16.0.0/12", via = "10.0.0.2" } }

[machine.node]
profile = "node"
"#;

const CARDS: &str = r#"
nics = [{ mac = "52:54:00:00:00:01", ip = "10.0.0.5", default_route = true }, { mac = "52:54:00:00:00:02", ip = "10.2.0.5" }]
addressing = "static"
"#;

const BONDED: &str = r#"
nics = [{ mac = "52:54:00:00:00:01" }, { mac = "52:54:00:00:00:02", ip = "10.0.0.5" }, { mac = "52:54:00:00:00:03", ip = "10.2.0.5" }]
vlans = [{ id = 100, address = "10.0.100.5/24", gateway = "10.0.100.1" }, { id = 200, nic = "52:54:00:00:00:03" }]
bond.mode = "802.3ad"
bond.members = ["52:54:00:00:00:01", "52:54:00:00:00:02"]
bond.lacp_rate = "fast"
bond.xmit_hash_policy = "layer3+4"
bond.min_links = 1
bond.updelay = 200
bond.downdelay = 300
"#;

fn links(machine: &str) -> Result<Links> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("muster.toml");
    fs::write(&path, format!("{SITE}{machine}"))?;
    let config = config::load(&path)?;
    let machine = &config.machines[&"node".parse()?];
    Ok(Links::of(machine, machine.profile.as_ref().unwrap(), &config, &Surroundings::placeholders(&config, machine))?)
}

fn static_bond() -> Result<Links> {
    links(&format!("{BONDED}addressing = 'static'"))
}

fn toolbox_with(files: &[NetworkFile]) -> Result<Toolbox> {
    let toolbox = Toolbox::new()?;
    files.iter().try_for_each(|file| toolbox.write(&file.path, file.mode, &file.content))?;
    Ok(toolbox)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

/// nmcli writes back what it has understood, and drops the rest.
#[test]
fn network_manager_understands_every_line() -> Result<()> {
    skip_unless_enabled!();
    let toolbox = Toolbox::new()?;
    for file in [links(CARDS)?, links(BONDED)?, static_bond()?].iter().flat_map(Links::network_manager) {
        toolbox.write("/keyfile", file.mode, &file.content)?;
        let understood = toolbox.shell("nmcli --offline connection modify connection.zone '' </keyfile")?;
        // Its present spelling.
        let understood = understood.to_lowercase().replace(";\n", "\n");
        for line in file.content.lines() {
            let line = line.trim_end_matches(';').replace("master=", "controller=").replace("slave-type", "port-type");
            let line = line.replace("autoconnect-slaves", "autoconnect-ports");
            assert!(line == "[ethernet]" || understood.lines().any(|it| it == line), "no {line:?} in\n{understood}");
        }
    }
    Ok(())
}

#[test]
fn netplan_generates_the_bond_and_its_vlans_without_a_warning() -> Result<()> {
    skip_unless_enabled!();
    let generate = "rm -rf /run/systemd; /usr/libexec/netplan/generate --root-dir /";
    let toolbox = toolbox_with(&static_bond()?.netplan())?;
    assert_eq!(toolbox.shell(generate)?, "");
    let generated = |name: &str| toolbox.shell(&format!("cat /run/systemd/network/10-netplan-{name}"));
    assert_has(&generated("muster0.network")?, &["PermanentMACAddress=52:54:00:00:00:01", "Bond=bond0"]);
    assert_has(
        &generated("bond0.*")?,
        &[
            "MACAddress=52:54:00:00:00:02",
            "Mode=802.3ad\nLACPTransmitRate=fast\nMIIMonitorSec=100ms\nMinLinks=1\nTransmitHashPolicy=layer3+4",
            "UpDelaySec=200ms\nDownDelaySec=300ms",
            "MTUBytes=9000",
            "Address=10.0.0.5/24\nDNS=10.0.0.53\nDNS=10.0.0.54\nDomains=lab.example.com",
            "VLAN=vlan100",
            "Destination=172.16.0.0/12\nGateway=10.0.0.2",
        ],
    );
    assert_has(&generated("vlan100.*")?, &["Id=100", "Destination=0.0.0.0/0\nGateway=10.0.100.1\nMetric=50"]);
    assert_has(&generated("muster2.network")?, &["Address=10.2.0.5/25", "VLAN=vlan200"]);

    let seed: serde_json::Value = serde_json::from_str(&links(BONDED)?.cloud_init()[0].content)?;
    toolbox.write("/etc/netplan/90-muster.yaml", 0o600, serde_json::json!({"network": seed}).to_string())?;
    assert_eq!(toolbox.shell(generate)?, "");
    assert_has(&generated("bond0.network")?, &["DHCP=ipv4", "ClientIdentifier=mac", "RouteMetric=100"]);
    Ok(())
}

/// Cards whose names give no hint of their order.
fn add_cards(toolbox: &Toolbox) -> Result<()> {
    for (name, last) in [("enz", 1), ("eny", 2), ("enx", 3)] {
        toolbox
            .namespace()
            .ip(&format!("link add {name} address 52:54:00:00:00:0{last} type veth peer name far{last}"))?;
        toolbox.namespace().ip(&format!("link set far{last} mtu 9000 up"))?;
    }
    Ok(())
}

const SYSFS: &str = "mount -t sysfs -o ro sysfs /sys; mkdir -p /run/network";
const SHOW: &str = "ip -4 -o address; ip -o link; ip route";

#[track_caller]
fn assert_cards_are_up(shown: &str) {
    assert_has(shown, &["enz    inet 10.0.0.5/24", "eny    inet 10.2.0.5/25", "172.16.0.0/12 via 10.0.0.2 dev enz"]);
    assert_has(shown, &["default via 10.0.0.254 dev enz"]);
    assert_eq!(shown.matches("default via").count(), 1, "{shown}");
    assert!(shown.lines().any(|line| line.contains(" enz@") && line.contains("mtu 9000")), "{shown}");
}

#[test]
fn ifupdown_brings_up_static_cards_by_their_macs() -> Result<()> {
    skip_unless_enabled!();
    let toolbox = toolbox_with(&links(CARDS)?.ifupdown())?;
    add_cards(&toolbox)?;
    let ifup = "ifup --no-scripts -a -i /etc/network/interfaces.d/muster";
    assert_cards_are_up(&toolbox.shell(&format!("{SYSFS}; {ifup}; {SHOW}"))?);
    let resolvers = toolbox.shell("cat /etc/resolv.conf")?;
    assert_has(&resolvers, &["search lab.example.com\nnameserver 10.0.0.53\nnameserver 10.0.0.54\n"]);
    Ok(())
}

/// Not every host's kernel has bonds and VLANs, so `ip` only records its arguments.
#[test]
fn ifupdown_finds_the_cards_of_a_bond_and_of_a_vlan() -> Result<()> {
    skip_unless_enabled!();
    let toolbox = toolbox_with(&static_bond()?.ifupdown())?;
    add_cards(&toolbox)?;
    for program in ["ip", "dhcpcd"] {
        let path = format!("/usr/sbin/{program}");
        toolbox.shell(&format!("rm -f {path}"))?;
        toolbox.write(&path, 0o755, format!("#!/bin/sh\necho {program} \"$@\"\n"))?;
    }
    let ran = toolbox.shell(&format!("{SYSFS}; ifup --no-scripts -a -i /etc/network/interfaces.d/muster"))?;
    assert_has(
        &ran,
        &[
            "ip link add name bond0 address 52:54:00:00:00:02 type bond mode 802.3ad miimon 100 updelay 200",
            "ip link set eny master bond0\nip link set enz down\nip link set enz master bond0\n",
            "ip link add link bond0 name vlan100 type vlan id 100",
            "ip route add default via 10.0.100.1 metric 50 dev vlan100",
            "ip link add link enx name vlan200 type vlan id 200",
        ],
    );
    assert!(ran.lines().any(|line| line.starts_with("dhcpcd") && line.ends_with("vlan200")), "{ran}");
    assert!(!ran.contains("enx master"), "{ran}");
    Ok(())
}

#[test]
fn networkd_brings_up_static_cards_and_knows_every_key_of_a_bond() -> Result<()> {
    skip_unless_enabled!();
    // With a read-only /sys it does not wait for udev.
    let run_until = |condition: &str| {
        format!(
            "{SYSFS}; mount -t proc proc /proc; systemd-sysusers 2>/dev/null; systemd-machine-id-setup; mkdir -p /run/systemd
             SYSTEMD_LOG_TARGET=console /usr/lib/systemd/systemd-networkd &
             timeout 60 sh -c 'until {condition}; do sleep 0.1; done'; {SHOW}"
        )
    };
    let toolbox = toolbox_with(&links(CARDS)?.networkd())?;
    add_cards(&toolbox)?;
    assert_cards_are_up(&toolbox.shell(&run_until("[ $(ip route | wc -l) = 4 ]"))?);

    for links in [links(BONDED)?, static_bond()?] {
        let toolbox = toolbox_with(&links.networkd())?;
        let log = toolbox.shell(&run_until("[ -e /run/systemd/netif/state ]"))?;
        // Each complaint about a file starts with its path and line.
        assert!(log.contains("bond0: ") && !log.contains("/etc/systemd/network/"), "{log}");
    }
    Ok(())
}
