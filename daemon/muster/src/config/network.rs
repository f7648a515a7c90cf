//! `[network.NAME]`.

use std::{net::Ipv4Addr, ops::RangeInclusive, time::Duration};

use ipnet::Ipv4Net;
use muster_core::{dhcp::Services, name::NetworkName};
use url::{Host, Url};

use super::{
    DhcpMode, Network,
    addresses::{self, Addresses, Footprint},
    dhcp_options,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const MODES: &[(&str, DhcpMode)] = &[("server", DhcpMode::Server), ("proxy", DhcpMode::Proxy), ("off", DhcpMode::Off)];
const SHAPE: Shape = Shape {
    kind: "network",
    example: "[network.NAME]",
    keys: &[
        &["interface", "subnet", "dhcp", "gateway", "services", "tftp_block_size", "discovery", "mirror"],
        &["range", "dns", "lease_time", "dhcp_options", "probe"],
    ],
};

const DEFAULT_LEASE: Duration = Duration::from_hours(12);
const SHORTEST_LEASE: Duration = Duration::from_secs(10);
/// What fits in one DHCP option.
const MOST_DNS_SERVERS: usize = 63;

pub fn read<'a>(name: Checked<NetworkName>, value: Value<'a>, addresses: &mut Addresses<'a>) -> Checked<Network> {
    let table = Table::open(value, &SHAPE)?;
    let interface = table.placed("interface", interface);
    let subnet = table.placed("subnet", subnet);
    let known_subnet = subnet.ok().flatten().map(|(subnet, _)| subnet);
    let range = table.placed("range", |value| range(value, known_subnet));
    let gateway = table.placed("gateway", |value| addresses::host_within(value, value.address()?, known_subnet));
    let dhcp = table.optional("dhcp", |mode| mode.choice(MODES));
    let dns = table.optional("dns", dns);
    let lease_time = table.optional("lease_time", |time| time.duration(SHORTEST_LEASE));
    let dhcp_options = table.optional("dhcp_options", |options| dhcp_options::read(options, known_subnet));
    let probe = table.optional("probe", Value::boolean);
    let discovery = table.optional("discovery", Value::boolean);
    let services = table.optional("services", services);
    let tftp_block_size = table.optional("tftp_block_size", |size| size.number(512..=65_464));
    let mirror = table.optional("mirror", mirror);

    addresses.add_network(Footprint {
        name: value.key,
        interface: interface.ok().flatten(),
        subnet,
        range: range.clone().ok().flatten(),
        gateway: gateway.ok().flatten(),
    });
    if interface?.is_none() && subnet?.is_none() {
        let cause = format!("network `{}` has neither `interface` nor `subnet`", value.key);
        return Err(
            value.refuse_key(cause, "name the `interface` that it is on, or its `subnet` if it is behind a relay")
        );
    }
    Ok(Network {
        name: name?,
        interface: interface?.map(|(name, _)| name.to_owned()),
        subnet: subnet?.map(|(subnet, _)| subnet),
        dhcp: dhcp?.unwrap_or(DhcpMode::Server),
        range: range?.map(|(range, _)| range),
        gateway: gateway?.map(|(gateway, _)| gateway),
        dns: dns?,
        lease_time: lease_time?.unwrap_or(DEFAULT_LEASE),
        dhcp_options: dhcp_options?.unwrap_or_default(),
        probe: probe?.unwrap_or(true),
        discovery: discovery?.unwrap_or(false),
        services: services?.unwrap_or(Services::ALL),
        dns_is_optional: services?.is_none(),
        tftp_block_size: tftp_block_size?,
        mirror: mirror?,
    })
}

impl Network {
    /// What will keep its machines from booting, though it may do for other clients.
    pub fn lack(&self) -> Option<String> {
        (self.interface.is_none() && self.gateway.is_none() && self.dhcp == DhcpMode::Server).then(|| {
            format!("network {} is relayed and has no `gateway`, so its machines cannot reach muster", self.name)
        })
    }
}

/// The value is not quoted, since it may hold a password.
fn mirror(value: Value) -> Checked<Url> {
    let mend = "write it as in \"http://192.168.26.5:8080\"";
    match Url::parse(value.text()?) {
        Ok(url) if url.scheme() == "https" => Err(value.refuse("most loaders cannot fetch by HTTPS", mend)),
        Ok(url) if url.scheme() == "http" && !is_for_machines(&url) => {
            Err(value.refuse("machines are sent to this URL, and could not reach it", mend))
        }
        Ok(url) if url.scheme() == "http" => {
            let is_bare = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
            let cause = "a mirror's URL goes to anyone on its network, and takes no login, query or fragment";
            is_bare.then_some(url).ok_or_else(|| value.refuse(cause, mend))
        }
        _ => Err(value.refuse("this is not the URL of a web server", mend)),
    }
}

fn is_for_machines(url: &Url) -> bool {
    url.port() != Some(0)
        && match url.host() {
            Some(Host::Ipv4(address)) => !address.is_loopback() && !address.is_unspecified(),
            Some(Host::Domain(name)) => name != "localhost",
            Some(Host::Ipv6(_)) | None => false,
        }
}

fn services(value: Value) -> Checked<Services> {
    let named = value.list(|name| name.choice(&[("dns", "dns"), ("tftp", "tftp"), ("http", "http")]))?;
    Ok(Services { dns: named.contains(&"dns"), tftp: named.contains(&"tftp"), http: named.contains(&"http") })
}

/// The rule of the kernel's `dev_valid_name`.
pub(super) fn interface(value: Value<'_>) -> Checked<&str> {
    let name = value.text()?;
    let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || c == '/' || c == ':';
    if name.len() > 15 || name == "." || name == ".." || name.contains(is_forbidden) {
        let mend = "give the name that `ip link` shows: at most 15 bytes, with no space, `/` or `:`";
        return Err(value.refuse(format!("{name:?} cannot be the name of an interface"), mend));
    }
    Ok(name)
}

/// `ip address` shows a host's address with the prefix, which names the subnet just as well.
pub fn subnet(value: Value) -> Checked<Ipv4Net> {
    let text = value.text()?;
    let parsed = text.split_once('/').and_then(|(address, prefix)| {
        let address = address.trim().parse().ok()?;
        match prefix.trim().parse() {
            Ok(length) => Ipv4Net::new(address, length).ok(),
            Err(_) => Ipv4Net::with_netmask(address, prefix.trim().parse().ok()?).ok(),
        }
    });
    let mend = "write an address and a prefix length, as in 192.168.26.0/24";
    parsed.map(|subnet| subnet.trunc()).ok_or_else(|| value.refuse(format!("{text:?} is not an IPv4 subnet"), mend))
}

fn range(value: Value, subnet: Option<Ipv4Net>) -> Checked<RangeInclusive<Ipv4Addr>> {
    let mend = "write the first and last address in full, as in \"192.168.25.100-192.168.25.199\"";
    let text = value.node.as_str().ok_or_else(|| value.mistyped("text", mend))?;
    // Word processors and wikis turn the hyphen into a dash.
    let ends = text.split_once(['-', '–', '—']).map(|(first, last)| (first.trim(), last.trim()));
    let Some((first, last)) = ends.filter(|(first, last)| first.contains('.') && last.contains('.')) else {
        return Err(value.refuse(format!("{text:?} is not a range of addresses"), mend));
    };
    let (first, last) = (value.address_in(first)?, value.address_in(last)?);
    if first > last {
        return Err(value.refuse("this range ends before it begins", format!("write it as \"{last}-{first}\"")));
    }
    if let Some(subnet) = subnet.filter(|subnet| !subnet.contains(&first) || !subnet.contains(&last)) {
        let cause = format!("the range {first}-{last} is outside the subnet {subnet}");
        return Err(value.refuse(cause, addresses::keep_within(subnet)));
    }
    Ok(first..=last)
}

fn dns(value: Value) -> Checked<Vec<Ipv4Addr>> {
    let servers = value.list(Value::address)?;
    if servers.len() > MOST_DNS_SERVERS {
        return Err(value.refuse("DHCP cannot carry so many DNS servers", format!("list at most {MOST_DNS_SERVERS}")));
    }
    Ok(servers)
}
