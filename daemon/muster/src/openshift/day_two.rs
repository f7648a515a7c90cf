//! Machines that come to a cluster which runs, whatever method has made it.

use std::{net::Ipv4Addr, sync::Arc};

use muster_core::{
    cluster::Role,
    lifecycle::{BerthInput, Input, Part, Record, Standing, State},
};
use serde_json::Value;

use super::{
    Error, Site, files,
    objects::{self, ANYWHERE, CONFIG_MAP, NODE, Objects, SECRET},
};
use crate::{
    cluster::{ControlPlane, guard_quorum},
    config::{Machine, ignition::IgnitionFile, openshift::pool_name},
    tracker::declared,
};

fn members(site: Site) -> impl Iterator<Item = (Arc<Machine>, Role, Arc<Record>)> {
    site.machines().into_iter().filter_map(move |machine| {
        let (role, record) = (machine.membership.as_ref()?.role, site.app.tracker.record(&machine.name));
        Some((machine, role, record))
    })
}

pub(super) fn is_wanted(site: Site) -> bool {
    members(site).any(|(machine, _, record)| record.wants_berth(&declared(&machine))) || may_guard_quorum(site)
}

fn may_guard_quorum(site: Site) -> bool {
    site.installation().is_some_and(|installation| installation.is_quorum_unguarded)
        && members(site).all(|(_, role, record)| {
            role == Role::Worker || (record.state == State::Joined && record.standing() == Some(Standing::Member))
        })
}

pub(super) async fn tend(site: Site<'_>) -> Result<(), Error> {
    tend_in(site, &Objects::of(site).await?).await
}

pub(super) async fn tend_in(site: Site<'_>, cluster: &Objects) -> Result<(), Error> {
    notice_nodes(site, cluster).await?;
    if may_guard_quorum(site) {
        guard_quorum(&ControlPlane::connect(site.app, site.cluster).await?, true).await?;
        site.store(site.editing(|it| it.is_quorum_unguarded = false)).await?;
    }
    for role in [Role::Worker, Role::ControlPlane] {
        // One that has its berth may netboot weeks later, after an upgrade.
        let is_due =
            |machine: &Machine, record: &Record| record.berth.is_some() || record.wants_berth(&declared(machine));
        let due: Vec<_> =
            members(site).filter(|(it, its, record)| *its == role && is_due(it, record)).map(|it| it.0).collect();
        if !due.is_empty() {
            fetch_ignition(site, cluster, role).await?;
            fetch_stream(site, cluster, &due).await?;
        }
        for machine in due {
            if site.app.tracker.record(&machine.name).part(&declared(&machine)) != Some(Part::Node) {
                site.app.tracker.apply(&machine, Input::Berth(BerthInput::Granted(Part::Node))).await?;
            }
        }
    }
    Ok(())
}

/// The installer's own worker.ign stops working when the cluster rotates its authority.
async fn fetch_ignition(site: Site<'_>, cluster: &Objects, role: Role) -> Result<(), Error> {
    let path = site.settings.folder.ignition(Some(role));
    for end in ["user-data-managed", "user-data"] {
        let name = format!("{}-{end}", pool_name(role));
        if let Some(text) = cluster.text(SECRET, "openshift-machine-api", &name, "userData").await? {
            IgnitionFile::parse(&text).map_err(|flaw| Error::unusable(format!("the Secret {name}").as_ref(), flaw))?;
            return files::write(&path, text);
        }
    }
    Err(Error::Lacks("Secret with the user data of that role in openshift-machine-api, so no machine can be added"))
}

async fn fetch_stream(site: Site<'_>, cluster: &Objects, machines: &[Arc<Machine>]) -> Result<(), Error> {
    if !machines.iter().any(|machine| machine.profile.as_ref().is_some_and(|it| site.settings.is_own_stream(&it.image)))
    {
        return Ok(());
    }
    let path = site.settings.folder.stream();
    match cluster.text(CONFIG_MAP, "openshift-machine-config-operator", "coreos-bootimages", "stream").await? {
        Some(stream) => files::write(&path, stream),
        None if path.exists() => Ok(()),
        None => Err(Error::Lacks("ConfigMap coreos-bootimages; give its machines a profile with an `image` of CoreOS")),
    }
}

/// Those that OpenShift's own installer has written, and those that muster has no record of.
pub(super) async fn notice_nodes(site: Site<'_>, cluster: &Objects) -> Result<(), Error> {
    let is_handed =
        |record: &Record| record.is_handed_over() && record.install.as_ref().is_some_and(|it| !it.completed);
    let is_unknown = |record: &Record| {
        record.state == State::Pending && record.install.is_none() && record.order.is_none() && record.seat.is_none()
    };
    for (machine, _, record) in Vec::from_iter(members(site).filter(|(.., it)| is_handed(it) || is_unknown(it))) {
        let Some(node) = cluster.get(NODE, ANYWHERE, machine.name.as_str()).await? else { continue };
        let input = match own_address(site, &machine, &node) {
            _ if is_handed(&record) => BerthInput::Arrived,
            Some(address) if objects::holds(&node, "Ready") => BerthInput::Found(address),
            _ => continue,
        };
        site.app.tracker.apply(&machine, Input::Berth(input)).await?;
    }
    Ok(())
}

fn own_address(site: Site, machine: &Machine, node: &Value) -> Option<Ipv4Addr> {
    let mut addresses =
        objects::items(&node["status"]["addresses"]).filter_map(|it| it["address"].as_str()?.parse().ok());
    addresses.find(|address| site.app.all_addresses(machine).contains(address))
}
