//! The hub's Agents: approving those that are muster's machines, and telling each machine's record how far it is.

use muster_core::{
    disk,
    facts::Disk,
    lifecycle::{BerthInput, Input, Part, State},
    mac::MacAddr,
    text::printable,
};
use serde_json::{Value, json};
use tracing::info;

use super::{Spoke, spoke};
use crate::{
    config::{Machine, openshift::pool_name},
    openshift::{
        Error,
        bmc_access::BmcAccess,
        objects::{self, Kind, SECRET, items, kind, name_of, text},
    },
};

pub const AGENT: Kind = kind("agent-install.openshift.io/v1beta1", "Agent", "agents");
/// The label that names an Agent's InfraEnv.
pub const ENVIRONMENT: &str = "infraenvs.agent-install.openshift.io";

pub async fn list(spoke: &Spoke<'_>) -> Result<Vec<Value>, Error> {
    let agents =
        spoke.hub.list(AGENT, spoke.namespace, &format!("labelSelector={ENVIRONMENT}%3D{}", spoke.name)).await?;
    Ok(agents.into_iter().flatten().filter(|agent| agent["metadata"]["deletionTimestamp"].is_null()).collect())
}

/// Returns what the first machine lacks whose Agent is not approved.
pub async fn tend(spoke: &Spoke<'_>) -> Result<Option<String>, Error> {
    let (agents, app, mut first_lack) = (list(spoke).await?, spoke.site.app, None);
    for machine in spoke.site.founders(spoke.installation) {
        let (name, record) = (&machine.name, app.tracker.record(&machine.name));
        let is_its = |card: &Value| {
            text(&card["macAddress"]).parse().is_ok_and(|mac: MacAddr| machine.nics.iter().any(|it| it.mac == mac))
        };
        let its: Vec<_> =
            agents.iter().filter(|agent| items(&agent["status"]["inventory"]["interfaces"]).any(is_its)).collect();
        // Only a machine that muster has booted into the agent has an order for what that will do.
        let is_booted = record.written_part(&spoke.site.cluster.name) == Some(Part::Agent);
        let lack = match its[..] {
            _ if !is_booted => Some(format!("{name} to boot its agent")),
            [] => Some(format!("the Agent of {name} to register with the hub")),
            [agent] if agent["spec"]["approved"] == true => {
                if let Some(input) = news(agent).filter(|it| !is_known(it, &record)) {
                    app.tracker.apply(&machine, Input::Berth(input)).await?;
                }
                None
            }
            [agent] => approve(spoke, &machine, agent).await?,
            _ => Some(format!("all but one of the Agents with a MAC of {name} to be deleted")),
        };
        first_lack = first_lack.or(lack);
    }
    Ok(first_lack)
}

fn news(agent: &Value) -> Option<BerthInput> {
    let (stage, state) =
        (text(&agent["status"]["progress"]["currentStage"]), text(&agent["status"]["debugInfo"]["state"]));
    Some(match (stage, state) {
        ("Failed", _) | (_, "error") => {
            BerthInput::Failed(format!("its Agent has failed: {}", objects::message(agent, "Installed")))
        }
        ("", "") => return None,
        ("", "insufficient") => {
            BerthInput::Heard(format!("the hub finds it insufficient: {}", objects::message(agent, "Validated")))
        }
        ("", state) => BerthInput::Heard(format!("its Agent as {state}")),
        (stage, _) => BerthInput::Heard(format!("its Agent at the stage `{stage}`")),
    })
}

fn is_known(input: &BerthInput, record: &muster_core::lifecycle::Record) -> bool {
    match input {
        BerthInput::Heard(what) => record.last_seen.as_ref().is_some_and(|seen| seen.what == printable(what, 500)),
        _ => record.state != State::Installing,
    }
}

/// Returns what stands in the way.
async fn approve(spoke: &Spoke<'_>, machine: &Machine, agent: &Value) -> Result<Option<String>, Error> {
    let (name, role) = (&machine.name, machine.membership.as_ref().map(|it| pool_name(it.role)));
    let mut spec = json!({"approved": true, "hostname": name, "role": role});
    if let Some(hint) = machine.profile.as_ref().and_then(|profile| profile.disk.as_ref()) {
        let listed: Vec<_> = items(&agent["status"]["inventory"]["disks"]).collect();
        let disks: Vec<_> = listed.iter().copied().map(as_disk).collect();
        match disk::target(&disks, Some(hint), None) {
            Ok(chosen) => {
                spec["installation_disk_id"] =
                    json!(listed.iter().find(|it| it["path"] == chosen.path).map(|it| &it["id"]))
            }
            Err(why) => return Ok(Some(format!("the `disk` of {name} to fit one disk: {why}"))),
        }
    }
    let fencing = spoke::fencing_secret(spoke, name);
    if spoke.hub.get(SECRET, spoke.namespace, &fencing).await?.is_some() {
        spec["fencingCredentialsSecretRef"] = fencing.into();
    }
    if spoke.settings.owns_power {
        let bmc = BmcAccess::of(spoke.site, machine).map_err(|obstacle| Error::Unfit(vec![obstacle]))?;
        for object in spoke::host(spoke, machine, &bmc) {
            if !spoke.ensure(object).await? {
                return Ok(Some("the hub to define the kind BareMetalHost".to_owned()));
            }
        }
    }
    spoke.hub.patch(AGENT, agent, json!({"spec": spec})).await?;
    info!(machine = %name, stage = "openshift", "approved its Agent {}", name_of(agent));
    Ok(None)
}

fn as_disk(listed: &Value) -> Disk {
    let owned = |key: &str| text(&listed[key]).to_owned();
    Disk {
        path: owned("path"),
        links: ["byPath", "byID", "id"].map(owned).into(),
        bytes: listed["sizeBytes"].as_u64().unwrap_or_default(),
        serial: owned("serial"),
        wwn: owned("wwn"),
        model: owned("model"),
        rotational: listed["driveType"] == "HDD",
        read_only: listed["installationEligibility"]["eligible"] == false,
        ..Disk::default()
    }
}
