//! What a client of the Redfish face must be told.

use std::net::SocketAddrV4;

use axum::{Json, extract::State};
use muster_core::name::MachineName;
use serde::{Deserialize, Serialize};

use crate::{app::App, config::Certificate, face::system_path};

#[derive(Serialize, Deserialize)]
pub struct FaceView {
    pub listen: SocketAddrV4,
    /// In PEM, with any intermediates.
    pub certificate: String,
    pub systems: Vec<SystemView>,
}

#[derive(Serialize, Deserialize)]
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
        let systems = config.machines.values().filter(|machine| face.serves(machine)).map(|machine| {
            let host = match *face.listen.ip() {
                _ if !face.names.is_empty() => face.names[0].clone(),
                any if any.is_unspecified() => {
                    let (addresses, layout) = (app.addresses(machine), app.layout.borrow());
                    let beside = addresses.iter().find_map(|address| layout.endpoint_beside(*address));
                    beside.or(layout.endpoints.first()).map_or(any, |at| at.address).to_string()
                }
                one => one.to_string(),
            };
            SystemView {
                name: machine.name.clone(),
                driver: machine.bmc.iter().map(|bmc| bmc.protocol.name()).collect(),
                address: format!("redfish+https://{host}:{}{}", face.listen.port(), system_path(&machine.name)),
            }
        });
        let certificate = identity.cert.iter().map(|der| Certificate::of_der(der).0.to_string()).collect();
        FaceView { listen: face.listen, certificate, systems: systems.collect() }
    }))
}
