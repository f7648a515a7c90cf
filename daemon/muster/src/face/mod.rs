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
pub use resources::system_path;
