//! Telling whether a node of Ironic's is a declared machine, though one is known by UUID and the other by name.

use std::sync::Arc;

use muster_core::power::FaultKind;

use super::{
    Fault, Subject, detached,
    drivers::ironic::{Ironic, Node},
    logins,
};
use crate::{
    app::App,
    config::{Bmc, Protocol},
};

/// The declared machine that is this node, or else the node by its UUID. Ironic is asked only where a name is involved.
pub async fn subject_of_node(app: &App, bmc: Bmc) -> Result<Subject, Fault> {
    let config = app.config();
    let declared = config.machines.values().filter_map(|machine| Some((&machine.name, machine.bmc.as_ref()?)));
    let declared: Vec<_> = declared.filter(|(_, own)| matches!(own.protocol, Protocol::Ironic(_))).collect();
    let with_uuid = |uuid: &str| {
        let found = declared.iter().find(|(_, own)| own.name.eq_ignore_ascii_case(uuid));
        found.map(|(machine, _)| Subject::Machine((*machine).clone()))
    };
    if is_uuid(&bmc.name) {
        if let Some(machine) = with_uuid(&bmc.name) {
            return Ok(machine);
        } else if declared.iter().all(|(_, own)| is_uuid(&own.name)) {
            return Ok(Subject::Node(Arc::new(bmc)));
        }
    }
    let node = look_up(app, Arc::new(bmc.clone())).await?;
    for (machine, own) in declared.iter().filter(|(_, own)| Some(&own.name) == node.name.as_ref()) {
        // Another Ironic may have a node of that name too.
        match look_up(app, Arc::clone(own)).await {
            Ok(namesake) if namesake.uuid == node.uuid => return Ok(Subject::Machine((*machine).clone())),
            Err(fault) if fault.kind != FaultKind::NotFound => return Err(fault),
            _ => {}
        }
    }
    Ok(with_uuid(&node.uuid).unwrap_or_else(|| Subject::Node(Arc::new(Bmc { name: node.uuid, ..bmc }))))
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

/// It waits for nothing else that is done to the node.
async fn look_up(app: &App, bmc: Arc<Bmc>) -> Result<Node, Fault> {
    let (Some(target), Protocol::Ironic(api)) = (Subject::Node(bmc.clone()).target(app), &bmc.protocol) else {
        return Err(Fault::misconfigured("its `bmc` is not Ironic"));
    };
    let (app, mut driver) = (app.clone(), Ironic::new(&target, api));
    detached(async move { app.power.logins.guard(logins::digest(&target, &driver), driver.node()).await }).await
}
