//! What an install needs of SSH: giving the order or the profile's command, and finding the result.

mod deliver;
mod first_boot;
mod identify;
mod trigger;

pub use deliver::deliver;
pub use identify::find_system;
pub use trigger::trigger;
