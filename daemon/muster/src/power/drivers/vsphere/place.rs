//! Where in vSphere's inventory a new VM goes.

use std::iter::successors;

use muster_core::power::FaultKind;

use super::{
    element::leaf,
    session::{Object, Reference, Session, escaped, unescaped},
};
use crate::{
    config::{Bridge, Vm},
    power::drivers::{Fault, inventory},
};

const HOST_PROPERTIES: &[&str] =
    &["name", "parent", "runtime.connectionState", "runtime.inMaintenanceMode", "datastore", "network", "vm"];

pub struct Place {
    /// The datacenter's topmost for VMs.
    pub top_folder: Reference,
    pub pool: Reference,
    pub host: Object,
    pub datastore: Object,
    /// One for each card.
    pub port_groups: Vec<PortGroup>,
}

pub enum PortGroup {
    Standard { name: String },
    Distributed { switch_uuid: String, key: String },
}

/// Changes nothing.
pub async fn choose(session: &Session, vm: &Vm) -> Result<Place, Fault> {
    let all = session.within(&session.service("rootFolder"), "Datacenter", &["name", "vmFolder", "hostFolder"]).await?;
    let datacenter = by_name("datacenter", "datacenter", vm.datacenter.as_deref(), all)?;
    let (compute, mut hosts) = compute(session, &datacenter.get("hostFolder").into(), vm).await?;
    let pool = pool(session, &compute, vm.pool.as_deref()).await?;

    let mut all = session.read_all("Datastore", &reached(&hosts, "datastore"), &["name", "summary.accessible"]).await?;
    all.retain(|datastore| datastore.is("summary.accessible"));
    let datastore = by_name("datastore", "storage", vm.storage.as_deref(), all)?;
    hosts.retain(|host| host.references("datastore").contains(&datastore.reference));

    let mut all = session.read_all("Network", &reached(&hosts, "network"), &["name"]).await?;
    all.retain(|network| network.reference.kind != "OpaqueNetwork");
    let network = |bridge: &Bridge| by_name("port group", "bridges", Some(&bridge.name), all.clone());
    let networks = vm.bridges.iter().map(network).collect::<Result<Vec<_>, _>>()?;
    hosts.retain(|host| networks.iter().all(|network| host.references("network").contains(&network.reference)));

    // A cluster without DRS chooses no host itself.
    let host = hosts.into_iter().min_by_key(|host| (host.get("vm").children.len(), host.name()));
    let host = host.ok_or_else(|| Fault::misconfigured("no host has both the datastore and all the port groups"))?;
    let mut port_groups = Vec::new();
    for (network, bridge) in networks.iter().zip(&vm.bridges) {
        port_groups.push(port_group(session, &host, network, bridge).await?);
    }
    Ok(Place { top_folder: datacenter.get("vmFolder").into(), pool, host, datastore, port_groups })
}

/// Makes what is missing of `path`.
pub async fn folder(session: &Session, top: &Reference, path: &str) -> Result<Reference, Fault> {
    let mut folder = top.clone();
    for name in path.split('/').filter(|name| !name.is_empty()) {
        folder = match subfolder(session, &folder, name).await? {
            Some(found) => found,
            None => match session.call(&folder, "CreateFolder", [leaf("name", escaped(name))]).await {
                // The cluster's other machines want it at the same moment.
                Err(fault) if fault.kind == FaultKind::Busy => subfolder(session, &folder, name).await?.ok_or(fault)?,
                made => Reference::from(&made?),
            },
        };
    }
    Ok(folder)
}

async fn subfolder(session: &Session, parent: &Reference, name: &str) -> Result<Option<Reference>, Fault> {
    let folders = session.within(parent, "Folder", &["name", "parent"]).await?;
    let is_it = |folder: &Object| Reference::from(folder.get("parent")) == *parent && folder.name() == name;
    Ok(folders.into_iter().find(is_it).map(|folder| folder.reference))
}

fn by_name(what: &str, key: &str, wanted: Option<&str>, objects: Vec<Object>) -> Result<Object, Fault> {
    inventory::choose(what, key, wanted, objects.into_iter().map(|object| (object.name(), object)))
}

fn reached(hosts: &[Object], path: &str) -> Vec<Reference> {
    let mut all: Vec<_> = hosts.iter().flat_map(|host| host.references(path)).collect();
    all.sort();
    all.dedup();
    all
}

/// A cluster, or a host that is in none, and those of its hosts that may take the VM.
async fn compute(session: &Session, folder: &Reference, vm: &Vm) -> Result<(Object, Vec<Object>), Fault> {
    let mut hosts = session.within(folder, "HostSystem", HOST_PROPERTIES).await?;
    hosts.retain(|host| {
        host.get("runtime.connectionState").text == "connected" && !host.is("runtime.inMaintenanceMode")
    });
    if vm.node.is_some() {
        hosts = vec![by_name("host", "node", vm.node.as_deref(), hosts)?];
    }
    let is_in = |host: &Object, compute: &Object| Reference::from(host.get("parent")) == compute.reference;
    let mut all = session.within(folder, "ComputeResource", &["name", "resourcePool"]).await?;
    all.retain(|compute| hosts.iter().any(|host| is_in(host, compute)));
    let compute = by_name("compute cluster or lone host", "compute", vm.compute.as_deref(), all)?;
    hosts.retain(|host| is_in(host, &compute));
    Ok((compute, hosts))
}

/// Pools go by their path below the topmost, which goes by its name.
async fn pool(session: &Session, compute: &Object, wanted: Option<&str>) -> Result<Reference, Fault> {
    let top = Reference::from(compute.get("resourcePool"));
    let mut pools = session.within(&compute.reference, "ResourcePool", &["name", "parent"]).await?;
    pools.retain(|pool| pool.reference.kind != "VirtualApp");
    let parent = |pool: &&Object| {
        pools.iter().find(|other| other.reference == pool.get("parent").into() && other.reference != top)
    };
    let path = |pool| {
        let mut names: Vec<_> = successors(Some(pool), parent).take(pools.len()).map(Object::name).collect();
        names.reverse();
        names.join("/")
    };
    inventory::choose("resource pool", "pool", wanted, pools.iter().map(|pool| (path(pool), pool.reference.clone())))
}

/// A card has no tag of its own, so a `vlan` can only be checked.
async fn port_group(session: &Session, host: &Object, network: &Object, bridge: &Bridge) -> Result<PortGroup, Fault> {
    let (port_group, vlan) = match &*network.reference.kind {
        "DistributedVirtualPortgroup" => distributed(session, network).await?,
        _ => standard(session, host, network).await?,
    };
    match bridge.vlan {
        Some(wanted) if vlan != Some(wanted) => Err(Fault::misconfigured(format!(
            "the port group {:?} has {}; in vSphere the tag is the port group's, so name one with VLAN {wanted}",
            bridge.name,
            vlan.filter(|vlan| *vlan != 0).map_or("no single VLAN".into(), |vlan| format!("VLAN {vlan}")),
        ))),
        _ => Ok(port_group),
    }
}

async fn distributed(session: &Session, network: &Object) -> Result<(PortGroup, Option<u16>), Fault> {
    let group = session.read(&network.reference, &["config"]).await?;
    let config = group.get("config");
    let switch = session.read(&config.child("distributedVirtualSwitch").into(), &["uuid"]).await?;
    if switch.get("uuid").is_absent() {
        return Err(Fault::misconfigured(format!(
            "give the account the right to read the switch of {:?}",
            network.name()
        )));
    }
    let (switch_uuid, key) = (switch.get("uuid").text.clone(), config.child("key").text.clone());
    let vlan = config.child("defaultPortConfig").child("vlan").child("vlanId").text.parse().ok();
    Ok((PortGroup::Distributed { switch_uuid, key }, vlan))
}

async fn standard(session: &Session, host: &Object, network: &Object) -> Result<(PortGroup, Option<u16>), Fault> {
    const GROUPS: &str = "config.network.portgroup";
    let host = session.read(&host.reference, &[GROUPS]).await?;
    let mut specs = host.get(GROUPS).children.iter().map(|group| group.child("spec"));
    let spec = specs.find(|spec| unescaped(&spec.child("name").text) == network.name());
    let vlan = spec.and_then(|spec| spec.child("vlanId").text.parse().ok());
    Ok((PortGroup::Standard { name: network.get("name").text.clone() }, vlan))
}
