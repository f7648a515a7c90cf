//! Netplan's version 2, which is also cloud-init's network-config. It is written as JSON, which is YAML.

use serde_json::{Value, json};

use super::{Ip, Kind, Link, Links, NetworkFile};

impl Links {
    pub fn netplan(&self) -> Vec<NetworkFile> {
        // Netplan warns of a file that others can read.
        vec![NetworkFile::private(
            "/etc/netplan/90-muster.yaml",
            format!("{:#}\n", json!({"network": self.netplan_data()})),
        )]
    }

    /// What stands under `network`.
    pub fn netplan_data(&self) -> Value {
        let mut network = json!({"version": 2});
        for link in &self.0 {
            let (group, mut device) = self.device(link);
            device["mtu"] = link.mtu.into();
            if let Some(ip) = &link.ip {
                add_ip(&mut device, ip);
            }
            network[group][&link.name] = without_nulls(device);
        }
        network
    }

    /// The file of a NoCloud seed.
    pub fn cloud_init(&self) -> Vec<NetworkFile> {
        let mut network = self.netplan_data();
        // Where cloud-init does not hand over to netplan, it takes the id in a bond or a VLAN for the card's name.
        let is_named = |link: &&Link| match link.kind {
            Kind::Card => self.vlans_on(link).next().is_some(),
            Kind::Member => true,
            Kind::Bond(_) | Kind::Vlan { .. } => false,
        };
        for card in self.0.iter().filter(is_named) {
            network["ethernets"][&card.name]["set-name"] = card.name.clone().into();
        }
        vec![NetworkFile::private("/var/lib/cloud/seed/nocloud/network-config", format!("{network:#}\n"))]
    }

    fn device(&self, link: &Link) -> (&'static str, Value) {
        match &link.kind {
            Kind::Card => ("ethernets", json!({"match": {"macaddress": link.mac}})),
            Kind::Member => ("ethernets", json!({"match": {"macaddress": link.mac}, "optional": true})),
            Kind::Vlan { id, parent } => ("vlans", json!({"id": id, "link": parent})),
            Kind::Bond(bond) => {
                let members: Vec<_> = self.members().map(|member| &member.name).collect();
                let parameters = json!({
                    "mode": bond.mode,
                    "mii-monitor-interval": bond.miimon,
                    "up-delay": bond.updelay,
                    "down-delay": bond.downdelay,
                    "lacp-rate": bond.lacp_rate,
                    "min-links": bond.min_links,
                    "transmit-hash-policy": bond.xmit_hash_policy,
                });
                ("bonds", json!({"interfaces": members, "macaddress": link.mac, "parameters": parameters}))
            }
        }
    }
}

fn add_ip(device: &mut Value, ip: &Ip) {
    let Some(fixed) = &ip.fixed else {
        device["dhcp4"] = true.into();
        device["dhcp-identifier"] = "mac".into();
        device["dhcp4-overrides"] = json!({"route-metric": ip.metric});
        return;
    };
    device["addresses"] = json!([fixed.address]);
    // Older versions of cloud-init do not know `to: default`.
    let routes = fixed.all_routes().map(|route| json!({"to": route.to, "via": route.via, "metric": ip.metric}));
    if fixed.all_routes().next().is_some() {
        device["routes"] = routes.collect();
    }
    if !fixed.dns.is_empty() {
        device["nameservers"] =
            json!({"addresses": fixed.dns, "search": fixed.domain.as_ref().map(|it| [it.as_str()])});
    }
}

fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, without_nulls(value))).collect()
}
