//! The boot override, which is believed only once it has been read back.

use muster_core::power::{Boot, BootDevice, FaultKind};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::service::{Resource, Service};
use crate::{config::BootMode, power::drivers::Fault};

const TARGET: &str = "BootSourceOverrideTarget";
const ENABLED: &str = "BootSourceOverrideEnabled";
const MODE: &str = "BootSourceOverrideMode";

struct Override<'a> {
    system: &'a Resource,
    target: &'static str,
    enabled: &'static str,
    /// The present one. Supermicro resets a mode that is left out, and AMI refuses to go without.
    mode: Option<&'a str>,
}

pub async fn set(service: &mut Service, system: &Resource, boot: Boot, seen: Option<BootMode>) -> Result<(), Fault> {
    let settings = match service.follow(&system.body["@Redfish.Settings"]["SettingsObject"])? {
        Some(url) => service.get_if_there(&url).await?,
        None => None,
    };
    // Lenovo's settings object holds only the boot order.
    let places: Vec<&Resource> = match &settings {
        Some(settings) if settings.body["Boot"].get(TARGET).is_some() => vec![settings, system],
        other => [system].into_iter().chain(other).collect(),
    };
    let may_last =
        places.iter().filter_map(|place| allowed(place, ENABLED)).all(|it| it.contains(&json!("Continuous")));
    let wanted = Override {
        system,
        target: if boot.device == BootDevice::Network { "Pxe" } else { "Hdd" },
        enabled: if boot.once || !may_last { "Once" } else { "Continuous" },
        mode: present_mode(&places, seen),
    };
    let outcome = wanted.write(service, places[0]).await;
    match (&outcome, places.get(1)) {
        (Err(first), Some(other)) if is_refusal(first) => match wanted.write(service, other).await {
            Err(second) if is_refusal(&second) => outcome,
            other_outcome => other_outcome,
        },
        _ => outcome,
    }
}

/// Whether a request of another form might be taken.
fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Failed | FaultKind::NotFound | FaultKind::Misconfigured)
}

fn allowed<'a>(place: &'a Resource, property: &str) -> Option<&'a Vec<Value>> {
    place.body["Boot"][format!("{property}@Redfish.AllowableValues")].as_array()
}

fn mode_of(place: &Resource) -> Option<&str> {
    place.body["Boot"][MODE].as_str()
}

/// A DGX shows a null in its place, and allows only one.
fn present_mode<'a>(places: &[&'a Resource], seen: Option<BootMode>) -> Option<&'a str> {
    let only = || places.iter().find_map(|place| allowed(place, MODE).filter(|it| it.len() == 1)?[0].as_str());
    let has_mode = places.iter().any(|place| place.body["Boot"].get(MODE).is_some());
    let seen = seen.filter(|_| has_mode).map(|mode| if mode == BootMode::Uefi { "UEFI" } else { "Legacy" });
    places.iter().find_map(|place| mode_of(place)).or_else(only).or(seen)
}

impl Override<'_> {
    async fn write(&self, service: &mut Service, place: &Resource) -> Result<(), Fault> {
        let without_mode = json!({"Boot": {TARGET: self.target, ENABLED: self.enabled}});
        let mut whole = without_mode.clone();
        // iDRAC takes even the present mode for a change, and spends the next boot on a BIOS job.
        let is_dell = self.system.body["Manufacturer"].as_str().is_some_and(|maker| maker.starts_with("Dell"));
        self.mode.filter(|_| !is_dell).inspect(|mode| whole["Boot"][MODE] = json!(mode));
        let status = match service.patch(place, &whole).await {
            // Some iLOs refuse any write of the mode. The refused request may have changed the ETag.
            Err(fault) if is_refusal(&fault) && whole != without_mode => {
                let place = service.get(&place.url).await?;
                service.patch(&place, &without_mode).await?
            }
            outcome => outcome?,
        };

        let mut now = service.get(&place.url).await?;
        if let Some(mode) = self.mode.filter(|_| self.has_other_mode(&now)) {
            match service.patch(&now, &json!({"Boot": {MODE: mode}})).await {
                Err(fault) if !is_refusal(&fault) => return Err(fault),
                _ => now = service.get(&place.url).await?,
            }
            if self.has_other_mode(&now) {
                let text = format!("it has left the boot mode {mode} by itself; set that again in the BMC");
                return Err(Fault::unsupported(text));
            }
        }
        // A settings object may be emptied as soon as the system has its values.
        if self.shows_in(&now) || (now.url != self.system.url && self.shows_in(&service.get(&self.system.url).await?)) {
            return Ok(());
        }
        let (target, enabled) = (&now.body["Boot"][TARGET], &now.body["Boot"][ENABLED]);
        let kind = if status == StatusCode::ACCEPTED { FaultKind::Busy } else { FaultKind::Failed };
        Err(Fault::new(kind, format!("it takes the boot override {}, but then shows {target}, {enabled}", self.target)))
    }

    fn has_other_mode(&self, place: &Resource) -> bool {
        self.mode.zip(mode_of(place)).is_some_and(|(before, now)| before != now)
    }

    /// sushy-tools makes every override a lasting one.
    fn shows_in(&self, place: &Resource) -> bool {
        place.body["Boot"][TARGET] == self.target && place.body["Boot"][ENABLED] != "Disabled"
    }
}
