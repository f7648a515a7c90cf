//! What a client of the Redfish face must be told.

use std::net::SocketAddrV4;

use axum::{Json, extract::State};
use muster_core::name::MachineName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{app::App, config::Certificate, face::address_of};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FaceView {
    #[schemars(with = "String")]
    pub listen: SocketAddrV4,
    /// In PEM, with any intermediates.
    pub certificate: String,
    pub systems: Vec<SystemView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SystemView {
    pub name: MachineName,
    pub driver: String,
    /// In Metal3's form.
    pub address: String,
}

/// `None` while it is off.
pub(super) async fn show(State(app): State<App>) -> Json<Option<FaceView>> {
    let (config, identity) = (app.config(), app.face.identity().await);
    Json(config.face.as_ref().zip(identity).map(|(face, identity)| {
        let systems = config.machines.values().filter(|machine| face.serves(machine)).map(|machine| SystemView {
            name: machine.name.clone(),
            driver: machine.bmc.iter().map(|bmc| bmc.protocol.name()).collect(),
            address: address_of(&app, face, machine),
        });
        let certificate = identity.cert.iter().map(|der| Certificate::of_der(der).0.to_string()).collect();
        FaceView { listen: face.listen, certificate, systems: systems.collect() }
    }))
}
