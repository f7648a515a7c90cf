//! muster's Redfish face: a BMC's service for machines that have another kind of BMC, or a hypervisor.
//!
//! It keeps no power state of its own. Whatever it says of the power, the machine's driver has just said.

mod boot_override;
mod door;
mod identity;
mod port;
mod refusal;
mod resources;
mod routes;
mod sessions;
mod systems;

pub use identity::{FOLDER, own_file};
pub use port::{FaceError, FacePort};
use resources::system_path;

use crate::{
    app::App,
    config::{Face, Machine},
};

/// In Metal3's form.
pub fn address_of(app: &App, face: &Face, machine: &Machine) -> String {
    let host = match *face.listen.ip() {
        _ if !face.names.is_empty() => face.names[0].clone(),
        any if any.is_unspecified() => {
            let (addresses, layout) = (app.addresses(machine), app.layout.borrow());
            let beside = addresses.iter().find_map(|address| layout.endpoint_beside(*address));
            beside.or(layout.endpoints.first()).map_or(any, |at| at.address).to_string()
        }
        one => one.to_string(),
    };
    format!("redfish+https://{host}:{}{}", face.listen.port(), system_path(&machine.name))
}
