//! The Redfish driver.

mod boot;
mod requests;
mod sessions;
mod stand_in;
mod systems;
mod vendors;
