//! install-config.yaml, and the parts of it that other documents share.

use muster_core::{
    cluster::{Role, Topology},
    firmware::Arch,
    secret::Secret,
    text::version_numbers,
};
use serde_json::{Value, json};

use super::{Site, preflight::Survey};
use crate::{
    cluster::merge,
    config::{Balancer, BootMode, Cluster, Machine, openshift::pool_name},
};

/// Each node takes this much of the pods' subnet.
pub const HOST_PREFIX: u8 = 23;
const FIRST_WITH_FENCING: [u64; 2] = [4, 22];

/// Whether the cluster needs a feature set after which it cannot be upgraded.
pub fn is_preview(survey: &Survey, version: &str) -> bool {
    survey.plan.topology == Topology::TwoWithFencing && version_numbers(version)[..] < FIRST_WITH_FENCING[..]
}

/// As JSON, which is YAML too.
pub(super) fn render(site @ Site { cluster, settings, .. }: Site, survey: &Survey, version: &str) -> Secret {
    let plan = &survey.plan;
    let architecture = if settings.arch == Arch::Aarch64 { "arm64" } else { "amd64" };
    let pool =
        |role, replicas: usize| json!({"name": pool_name(role), "replicas": replicas, "architecture": architecture});
    let mut config = json!({
        "apiVersion": "v1",
        "baseDomain": settings.base_domain,
        "metadata": {"name": cluster.name},
        "controlPlane": pool(Role::ControlPlane, plan.control_planes.len()),
        "compute": [pool(Role::Worker, plan.workers.len())],
        "networking": networking(cluster, survey),
        "platform": platform(site, survey),
        "pullSecret": plan.pull_secret,
        "sshKey": survey.ssh_keys,
    });
    if plan.topology == Topology::TwoWithFencing {
        let credentials = survey.bmcs.iter().map(|(name, bmc)| {
            json!({
                "hostName": name,
                "address": bmc.address,
                "username": bmc.login.username,
                "password": bmc.login.password,
                "certificateVerification": bmc.verification(),
            })
        });
        config["controlPlane"]["fencing"]["credentials"] = credentials.collect();
    }
    if is_preview(survey, version) {
        config["featureSet"] = "TechPreviewNoUpgrade".into();
    }
    let mut additions = settings.install_config.0.clone();
    // There is one pool of workers, and a list would be added to.
    if let Some(compute) = additions.remove("compute") {
        merge(&mut config["compute"][0], compute.get(0).unwrap_or(&compute));
    }
    // It may have only one.
    if additions.get("platform").and_then(Value::as_object).is_some_and(|it| !it.is_empty() && !it.contains_key("none"))
    {
        config["platform"].as_object_mut().map(|platform| platform.remove("none"));
    }
    merge(&mut config, &Value::Object(additions));
    Secret::new(format!("{config:#}\n"))
}

pub fn networking(cluster: &Cluster, survey: &Survey) -> Value {
    json!({
        "networkType": "OVNKubernetes",
        "clusterNetwork": [{"cidr": cluster.blueprint.pod_subnet, "hostPrefix": HOST_PREFIX}],
        "serviceNetwork": [cluster.blueprint.service_subnet],
        "machineNetwork": Vec::from_iter(survey.machine_networks.iter().map(|subnet| json!({"cidr": subnet}))),
    })
}

/// Where the cluster holds them itself.
pub fn vips(cluster: &Cluster) -> Option<Value> {
    let balancing = Some(cluster.balancing).filter(|balancing| balancing.by == Balancer::Cluster)?;
    Some(json!({"apiVIPs": [balancing.api_vip?], "ingressVIPs": [balancing.ingress_vip?]}))
}

fn platform(Site { app, cluster, settings }: Site, survey: &Survey) -> Value {
    let Some(mut metal) = vips(cluster) else { return json!({"none": {}}) };
    if let Some(provisioner) = &settings.provisioner {
        let hosts = survey.plan.members().filter_map(|(machine, role)| {
            let bmc = survey.bmcs.get(&machine.name)?;
            let card = machine.nics.iter().find(|nic| nic.network.as_ref() == Some(&provisioner.network))?;
            let was_bios = app.tracker.record(&machine.name).facts.as_ref().is_some_and(|it| it.firmware == "bios");
            let is_bios = machine.vm.as_ref().map_or(was_bios, |vm| vm.firmware == BootMode::Bios);
            let host = json!({
                "name": machine.name,
                "role": pool_name(role),
                "bootMACAddress": card.mac,
                "bootMode": if is_bios { "legacy" } else { "UEFI" },
                "bmc": {
                    "address": bmc.address,
                    "username": bmc.login.username,
                    "password": bmc.login.password,
                    "disableCertificateVerification": !bmc.is_verified,
                },
            });
            Some(with_disk_hints(host, machine))
        });
        let more = json!({
            "provisioningNetwork": "Managed",
            "provisioningNetworkCIDR": survey.provisioning_network,
            "externalBridge": provisioner.external_bridge,
            "provisioningBridge": provisioner.provisioning_bridge,
            "hosts": Vec::from_iter(hosts),
        });
        merge(&mut metal, &more);
    }
    json!({"baremetal": metal})
}

pub fn with_disk_hints(mut host: Value, machine: &Machine) -> Value {
    if let Some(hint) = machine.profile.as_ref().and_then(|profile| profile.disk.as_ref()) {
        let mut hints = json!({
            "deviceName": hint.path,
            "serialNumber": hint.serial,
            "wwn": hint.wwn,
            "model": hint.model,
            "rotational": hint.rotational,
        });
        hints.as_object_mut().into_iter().for_each(|hints| hints.retain(|_, value| !value.is_null()));
        host["rootDeviceHints"] = hints;
    }
    host
}
