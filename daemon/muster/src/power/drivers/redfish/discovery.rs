//! Which of a service's systems is the machine.

use muster_core::power::FaultKind;
use url::Url;

use super::{
    reset,
    service::{Resource, Service},
};
use crate::power::drivers::Fault;

/// A server with its boards has fewer. More are a chassis or an emulator, where only the operator knows.
const MOST_COMPARED: usize = 8;

struct Listing {
    systems: Vec<Url>,
    is_whole: bool,
}

pub async fn named_system(service: &mut Service, url: &Url) -> Result<Resource, Fault> {
    match service.get(url).await {
        Err(fault) if fault.kind == FaultKind::NotFound => {
            let others = match list(service).await {
                Ok(Listing { systems, .. }) if !systems.is_empty() => format!(", but {}", paths(&systems)),
                Err(fault) if fault.kind == FaultKind::LoginRefused => return Err(fault),
                _ => String::new(),
            };
            Err(Fault::not_found(format!("it has no system {}{others}; mend the address", url.path())))
        }
        outcome => outcome,
    }
}

/// GPU servers list their baseboard too, which can be neither reset nor booted.
pub async fn only_system(service: &mut Service) -> Result<Resource, Fault> {
    let Listing { systems, is_whole } = list(service).await?;
    let ambiguous =
        || Fault::misconfigured(format!("it has several systems; end the address with one of {}", paths(&systems)));
    match &systems[..] {
        [] => return Err(Fault::not_found("it lists no system")),
        _ if !is_whole || systems.len() > MOST_COMPARED => return Err(ambiguous()),
        [only] => return service.get(only).await,
        _ => {}
    }
    let mut bootable = Vec::new();
    for url in &systems {
        match service.get(url).await {
            Ok(system) if reset::is_offered(&system) && system.body["Boot"].is_object() => bootable.push(system),
            Ok(_) => {}
            // It may be the machine, so no other is taken for it.
            Err(fault) if fault.kind == FaultKind::NotFound => return Err(ambiguous()),
            Err(fault) => return Err(fault),
        }
    }
    bootable.pop().filter(|_| bootable.is_empty()).ok_or_else(ambiguous)
}

async fn list(service: &mut Service) -> Result<Listing, Fault> {
    let root = service.get(&service.root.clone()).await.map_err(|fault| match fault.kind {
        FaultKind::NotFound => Fault::not_found("it has no /redfish/v1/; switch Redfish on in the BMC, or use ipmi://"),
        _ => fault,
    })?;
    let url = service.follow(&root.body["Systems"])?.ok_or_else(|| Fault::not_found("it has no systems"))?;
    let collection = service.get(&url).await?.body;
    let members = collection["Members"].as_array().into_iter().flatten();
    let systems = members.filter_map(|member| service.follow(member).transpose()).collect::<Result<_, _>>()?;
    Ok(Listing { systems, is_whole: collection["Members@odata.nextLink"].is_null() })
}

fn paths(systems: &[Url]) -> String {
    let shown: Vec<_> = systems.iter().take(MOST_COMPARED).map(Url::path).collect();
    shown.join(", ") + if shown.len() < systems.len() { ", …" } else { "" }
}
