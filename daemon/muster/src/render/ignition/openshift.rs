//! Pointers to the Ignition of an OpenShift cluster.

use data_encoding::BASE64;
use serde_json::json;

use super::SPEC;
use crate::{
    config::{Machine, ignition::IgnitionFile, openshift::pool_name},
    net::Layout,
    render::Setup,
};

fn pointer(source: &str) -> String {
    json!({"ignition": {"version": SPEC, "config": {"merge": [{"source": source}]}}}).to_string()
}

/// The role's own config once the cluster has made it, and until then its likeness, without the cluster's authority.
pub(in crate::render) fn role_preview(machine: &Machine) -> Option<IgnitionFile> {
    let ((_, settings), role) = (machine.openshift()?, machine.membership.as_ref().map(|it| it.role));
    let likeness = |role| pointer(&format!("https://api-int.{}:22623/config/{}", settings.domain, pool_name(role)));
    let text = std::fs::read_to_string(settings.folder.ignition(role)).ok().or(role.map(likeness))?;
    IgnitionFile::parse(&text).ok()
}

/// The properties of a VM on vSphere that is a clone of CoreOS, a line each. They are too small for bootstrap.ign.
pub fn guestinfo(Setup { config, machine, urls, .. }: &Setup, layout: &Layout) -> String {
    let nic = machine.nics.iter().find(|nic| nic.default_route).unwrap_or(&machine.nics[0]);
    let fixed = nic.ip.and_then(|address| {
        let mut subnets = config.networks.values().filter_map(|it| Some((it, layout.subnet_of(config, &it.name)?)));
        let (network, subnet) = subnets.find(|(_, subnet)| subnet.contains(&address))?;
        let mask = subnet.netmask();
        let gateway = network.gateway.map(|gateway| gateway.to_string()).unwrap_or_default();
        let own = network.dns.as_ref().map(|servers| Vec::from_iter(servers.iter().map(ToString::to_string)));
        let servers =
            own.unwrap_or_else(|| vec![urls.host().to_owned()]).into_iter().map(|it| format!(" nameserver={it}"));
        Some(format!("ip={address}::{gateway}:{mask}:{}::none{}", machine.name, String::from_iter(servers)))
    });
    let properties = [
        ("guestinfo.ignition.config.data", BASE64.encode(pointer(&urls.clone_ignition()).as_bytes())),
        ("guestinfo.ignition.config.data.encoding", "base64".to_owned()),
        ("guestinfo.afterburn.initrd.network-kargs", fixed.unwrap_or_else(|| "ip=dhcp".to_owned())),
        ("disk.EnableUUID", "TRUE".to_owned()),
    ];
    properties.map(|(key, value)| format!("{key}={value}\n")).concat()
}
