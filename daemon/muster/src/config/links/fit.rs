//! Whether each machine's cards suit the network that its profile asks for.

use std::{
    collections::{BTreeMap, HashMap},
    net::Ipv4Addr,
    sync::Arc,
};

use muster_core::{
    mac::MacAddr,
    name::{MachineName, NetworkName},
};

use super::{Addressing, Bond, Networking};
use crate::config::{Installer, Machine, Network, catalog::Catalog, declarations::Declarations, value::Value};

pub fn check(
    machines: &BTreeMap<MachineName, Arc<Machine>>,
    networks: &Catalog<NetworkName, Network>,
    declared: &Declarations,
) {
    let has_networks = networks.all().map_or(true, |mut all| all.next().is_some());
    let reservations = machines.values().flat_map(|it| it.nics.iter().filter_map(|nic| Some((nic.ip?, &it.name))));
    let mut owners: HashMap<Ipv4Addr, &MachineName> = reservations.collect();
    for machine in machines.values() {
        let Some(profile) = machine.profile.as_ref().filter(|it| !it.networking.is_plain_dhcp()) else { continue };
        let Some(declaration) = declared.find("machine", machine.name.as_str()) else { continue };
        let fit = Fit { machine, networking: &profile.networking, declaration };
        if profile.installer == Installer::Custom {
            let cause = "has a custom installer, to which muster gives no network settings";
            declaration
                .refuse_key(format!("machine `{}` {cause}", machine.name), "remove `addressing`, `bond` and `vlans`");
            continue;
        }
        if profile.networking.bond.as_ref().is_none_or(|bond| fit.bond(bond)) {
            fit.addressing(has_networks);
            fit.vlans(&mut owners);
        }
    }
}

struct Fit<'a> {
    machine: &'a Machine,
    networking: &'a Networking,
    declaration: Value<'a>,
}

impl<'a> Fit<'a> {
    /// Points at the machine's `key`, or at the machine where the key is its profile's.
    fn refuse(&self, key: &str, cause: String, mend: &str) {
        let own = self.declaration.entries("").unwrap_or_default().into_iter().find(|value| value.key == key);
        own.unwrap_or(self.declaration).refuse_key(format!("machine `{}` {cause}", self.machine.name), mend);
    }

    fn has_card(&self, key: &str, mac: MacAddr) -> bool {
        let is_declared = self.machine.nics.iter().any(|nic| nic.mac == mac);
        if !is_declared {
            self.refuse(key, format!("has no card {mac}, which `{key}` names"), "add it to `nics`, or correct the MAC");
        }
        is_declared
    }

    /// Returns whether it is clear which cards are bonded.
    fn bond(&self, bond: &Bond) -> bool {
        let nics = &self.machine.nics;
        let strangers = bond.members.iter().flatten().filter(|mac| !self.has_card("bond", **mac)).count();
        let Some(holder) = bond.holder(nics).filter(|_| strangers == 0) else { return false };
        let members: Vec<_> = nics.iter().filter(|nic| bond.has(nic.mac)).collect();
        if members.iter().filter(|nic| nic.ip.is_some()).count() > 1 {
            let mend = "keep `ip` on the card that netboots, or list the bond's `members`";
            self.refuse("bond", "has an `ip` on several cards of its bond, which has one address".into(), mend);
        } else if members.iter().any(|nic| nic.default_route)
            && !self.networking.addressed(nics).any(|it| it.default_route)
        {
            let cause = format!("would have no default route, since its bond takes the settings of {}", holder.mac);
            self.refuse("nics", cause, "put default_route = true on that card");
        }
        if bond.min_links.is_some_and(|least| least as usize > members.len()) {
            self.refuse("bond", "has fewer cards in its bond than `min_links`".into(), "lower it, or add cards");
        }
        true
    }

    fn addressing(&self, has_networks: bool) {
        if self.networking.addressing == Addressing::Dhcp {
            return;
        }
        for nic in self.networking.addressed(&self.machine.nics).filter(|nic| nic.ip.is_none()) {
            let cause = format!("has static addressing, and its card {} has no `ip`", nic.mac);
            self.refuse("addressing", cause, "give the card an `ip`, or use addressing = \"dhcp\"");
        }
        if !has_networks {
            let cause = "has static addressing, and no network tells its prefix and gateway".into();
            self.refuse("addressing", cause, "declare a [network.NAME]");
        }
    }

    fn vlans(&self, owners: &mut HashMap<Ipv4Addr, &'a MachineName>) {
        let mut seen = Vec::new();
        for vlan in &self.networking.vlans {
            if vlan.nic.is_some_and(|mac| !self.has_card("vlans", mac)) {
                continue;
            }
            let tag = (vlan.id, self.networking.parent(vlan, &self.machine.nics));
            if seen.contains(&tag) {
                self.refuse("vlans", format!("has VLAN {} twice on one link", vlan.id), "remove one");
            }
            seen.push(tag);
            let Some(address) = vlan.address.map(|address| address.addr()) else { continue };
            if let Some(owner) = owners.insert(address, &self.machine.name) {
                let cause = format!("has the address {address} on VLAN {}, and `{owner}` has it already", vlan.id);
                self.refuse("vlans", cause, "give each machine `vlans` with addresses of its own");
            }
        }
    }
}
