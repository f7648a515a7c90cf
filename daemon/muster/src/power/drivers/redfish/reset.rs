//! A system's power.

use muster_core::power::{Button, FaultKind, Reading};
use serde_json::{Value, json};

use super::service::{Resource, Service};
use crate::power::drivers::Fault;

const TOGGLE: &str = "PushPowerButton";

pub fn reading(system: &Resource) -> Result<Reading, Fault> {
    let Some(state) = system.body.get("PowerState") else {
        let mend = "end the address with the path of a system, or with the host";
        return Err(Fault::misconfigured(format!("{} has no PowerState; {mend}", system.url.path())));
    };
    match state.as_str().unwrap_or_default().to_ascii_lowercase().as_str() {
        "on" | "paused" => Ok(Reading::On),
        "off" => Ok(Reading::Off),
        // The last is iLO's.
        "poweringon" | "poweringoff" | "reset" => Ok(Reading::Changing),
        _ => Err(Fault::busy(format!("it gives the power as {state}"))),
    }
}

pub fn is_offered(system: &Resource) -> bool {
    action(system)["target"].is_string()
}

pub async fn press(service: &mut Service, system: &Resource, button: Button) -> Result<(), Fault> {
    let lacks_action = || Fault::unsupported(format!("{} has no reset action", system.url.path()));
    let url = service.resolve(action(system)["target"].as_str().ok_or_else(lacks_action)?)?;
    let (fitting, goal): (&[&str], _) = match button {
        Button::On => (&["On", "ForceOn", TOGGLE], Reading::On),
        Button::Off => (&["ForceOff"], Reading::Off),
        Button::Shutdown => (&["GracefulShutdown", TOGGLE], Reading::Off),
    };
    let allowed = allowed_types(service, system).await?;
    let listed = fitting.iter().find(|kind| allowed.iter().any(|it| it == *kind));
    // Lists have misprints, so the usual type is tried even where it is missing.
    let kind = *listed.unwrap_or(&fitting[0]);
    if kind == TOGGLE {
        match reading(system)? {
            now if now == goal => return Ok(()),
            Reading::Changing => return Err(Fault::busy("its power is changing")),
            _ => {}
        }
    }
    service.post(&url, &json!({"ResetType": kind})).await.map_err(|fault| match fault.kind {
        FaultKind::Failed if listed.is_none() && !allowed.is_empty() => {
            Fault::unsupported(format!("it offers {} but not {kind}, and {fault}", allowed.join(", ")))
        }
        _ => fault,
    })
}

fn action(system: &Resource) -> &Value {
    &system.body["Actions"]["#ComputerSystem.Reset"]
}

/// Empty where it does not tell.
async fn allowed_types(service: &mut Service, system: &Resource) -> Result<Vec<String>, Fault> {
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap_or_default();
    let inline = words(&action(system)["ResetType@Redfish.AllowableValues"]);
    let Some(link) = action(system)["@Redfish.ActionInfo"].as_str().filter(|_| inline.is_empty()) else {
        return Ok(inline);
    };
    let info = service.get_if_there(&service.resolve(link)?).await?.map(|info| info.body).unwrap_or_default();
    let mut parameters = info["Parameters"].as_array().into_iter().flatten();
    Ok(parameters.find(|it| it["Name"] == "ResetType").map(|it| words(&it["AllowableValues"])).unwrap_or_default())
}
