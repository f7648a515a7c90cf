//! `[machine.NAME]`.

use std::{net::Ipv4Addr, sync::Arc};

use muster_core::name::{BmcName, ClusterName, MachineName, NetworkName, ProfileName};

use super::{
    Cluster, Installer, Machine, Network, Nic, Openshift, Profile,
    addresses::{self, Addresses},
    bmc,
    catalog::Catalog,
    dhcp_options, membership, openshift, power,
    problem::Checked,
    profile::{self, Resources},
    table::{Shape, Table},
    value::Value,
};

const OWN_KEYS: &[&str] = &["mac", "ip", "nics", "profile", "dhcp_options"];
const KEY_GROUPS: [&[&str]; profile::KEY_GROUPS.len() + 3] = {
    let mut groups = [OWN_KEYS; _];
    groups[1] = membership::KEYS;
    groups[2] = power::KEYS;
    groups.split_at_mut(3).1.copy_from_slice(profile::KEY_GROUPS);
    groups
};
const SHAPE: Shape = Shape { kind: "machine", example: "[machine.NAME]", keys: &KEY_GROUPS };
const NIC: Shape = Shape {
    kind: "NIC",
    example: "nics = [{ mac = \"…\", ip = \"…\" }]",
    keys: &[&["mac", "ip", "network", "default_route"]],
};

/// What a machine's keys refer to.
#[derive(Clone, Copy)]
pub struct Known<'r> {
    pub networks: &'r Catalog<NetworkName, Network>,
    pub profiles: &'r Catalog<ProfileName, Profile>,
    pub clusters: &'r Catalog<ClusterName, Cluster>,
    pub bmcs: &'r Catalog<BmcName, bmc::Settings>,
    pub resources: Resources<'r>,
}

pub fn read<'a>(
    name: Checked<MachineName>,
    value: Value<'a>,
    known: Known,
    addresses: &mut Addresses<'a>,
) -> Checked<Machine> {
    let table = Table::open(value, &SHAPE)?;
    let nics = Cards { machine: value, networks: known.networks, addresses }.read(&table);
    let named = table.optional("profile", |name| known.profiles.find(name));
    let membership = membership::read(&table, known.clusters);
    let is_named =
        |settings: &Openshift| settings.bootstrap.is_some() && settings.bootstrap.as_ref() == name.as_ref().ok();
    let bootstraps = known.clusters.valid().find(|it| it.openshift.as_ref().is_some_and(is_named)).cloned();
    let cluster = membership.iter().flatten().map(|it| &it.cluster).chain(&bootstraps).next();
    let profile = match cluster.and_then(|cluster| cluster.openshift.as_ref()) {
        Some(settings) => {
            let base = named.map(|named| {
                named.or_else(|| Some(profile::defaults(Installer::Ignition, settings.image.clone()).into()))
            });
            profile::of_machine(base, value, &table, known.resources)
                .and_then(|profile| profile.map(|it| openshift::fit_profile(it, value)).transpose())
        }
        // Its cluster has a mistake, and may be one that brings a profile.
        None if membership.is_err() && matches!(named, Ok(None)) && table.get("installer").is_none() => Ok(None),
        None => profile::of_machine(named, value, &table, known.resources),
    };
    let dhcp_options = table.optional("dhcp_options", |options| dhcp_options::read(options, None));
    let cards = nics.as_ref().map(Vec::len).map_err(|reported| *reported);
    let power::Switching { bmc, power, vm } = power::of_machine(&table, &name, cards, known.bmcs)?;
    let says_protected = table.get("protected").and_then(|value| value.node.as_bool()) == Some(true);
    let profile = profile?;
    let machine = Machine {
        name: name?,
        file: value.place.file.path.clone(),
        nics: nics?,
        is_protected: profile.as_ref().map_or(says_protected, |profile| profile.protected),
        profile,
        membership: membership?,
        bootstraps,
        bmc,
        power,
        vm,
        dhcp_options: dhcp_options?.unwrap_or_default(),
    };
    super::steps::check_version(machine.steps(), machine.membership.as_ref().map(|it| &*it.cluster), value)?;
    Ok(machine)
}

/// Reads the network cards of one machine.
struct Cards<'a, 'r> {
    machine: Value<'a>,
    networks: &'r Catalog<NetworkName, Network>,
    addresses: &'r mut Addresses<'a>,
}

impl<'a> Cards<'a, '_> {
    fn read(&mut self, table: &Table<'a>) -> Checked<Vec<Nic>> {
        let Some(list) = table.get("nics") else {
            let owner = Value { place: self.machine.key_place, ..self.machine };
            // A misspelt `nics` is why there is no `mac`.
            table.optional("nics", Ok)?;
            return Ok(vec![self.card(owner, table, Ok(None))?]);
        };
        if let Some(short) = table.get("mac").or(table.get("ip")) {
            let cause = format!("`{}` is short for a list of `nics`, and this machine has both", short.key);
            return Err(short.clash(list, "the list", cause, format!("move `{}` into the list", short.key)));
        }
        let cards = list.list(|item| {
            let table = Table::open(item, &NIC)?;
            let default_route = table.placed("default_route", Value::boolean);
            let network = table.optional("network", |name| self.networks.find(name));
            Ok((self.card(item, &table, network)?, default_route?))
        })?;
        if cards.is_empty() {
            return Err(list.refuse("`nics` is empty", format!("list at least one card, as in {}", NIC.example)));
        }
        settle_default_route(cards)
    }

    fn card(&mut self, owner: Value, table: &Table<'a>, network: Checked<Option<Arc<Network>>>) -> Checked<Nic> {
        let machine = self.machine.key;
        let mac = table.optional("mac", |mac| self.addresses.claim_mac(machine, mac));
        let ip = table.optional("ip", |ip| {
            let address = self.addresses.reserve(machine, ip)?;
            match network.clone()? {
                Some(network) if network.subnet.is_some() => addresses::host_within(ip, address, network.subnet),
                Some(_) => Ok(address),
                None => self.on_some_network(ip, address),
            }
        });
        let lacks_mac = || {
            let subject = if table.kind() == "machine" { "machine" } else { "this card of machine" };
            owner.refuse(format!("{subject} `{machine}` has no `mac`"), "add one, as in mac = \"52:54:00:12:34:56\"")
        };
        let mac = mac?.ok_or_else(lacks_mac)?;
        Ok(Nic { mac, ip: ip?, network: network?.map(|network| network.name.clone()), default_route: true })
    }

    fn on_some_network(&self, value: Value, address: Ipv4Addr) -> Checked<Ipv4Addr> {
        let Ok(networks) = self.networks.all() else { return Ok(address) };
        let subnets = networks.map(|network| network.subnet);
        if let Some(subnet) = subnets.clone().flatten().find(|subnet| subnet.contains(&address)) {
            return addresses::host_within(value, address, Some(subnet));
        }
        // A subnet that is read from an interface may turn out to be any.
        match subnets.collect::<Option<Vec<_>>>().as_deref() {
            None | Some([]) => Ok(address),
            Some([only]) => addresses::host_within(value, address, Some(*only)),
            Some(subnets) => {
                let subnets: Vec<String> = subnets.iter().map(ToString::to_string).collect();
                let mend = format!("choose an address in {}", subnets.join(" or "));
                Err(value.refuse(format!("{address} is outside the subnet of every network"), mend))
            }
        }
    }
}

/// Every card gets the gateway, unless it declines or another card claims it.
fn settle_default_route(cards: Vec<(Nic, Option<(bool, Value)>)>) -> Checked<Vec<Nic>> {
    let mut claims = cards.iter().filter_map(|(_, wish)| wish.filter(|(wanted, _)| *wanted)).map(|(_, value)| value);
    let claim = claims.next();
    if let (Some(first), Some(second)) = (claim, claims.next()) {
        return Err(second.clash(
            first,
            "first claimed here",
            "two cards claim the default route",
            "keep it on one card",
        ));
    }
    let settle = |(nic, wish): (Nic, Option<(bool, Value)>)| Nic {
        default_route: wish.map_or(claim.is_none(), |(wanted, _)| wanted),
        ..nic
    };
    Ok(cards.into_iter().map(settle).collect())
}
