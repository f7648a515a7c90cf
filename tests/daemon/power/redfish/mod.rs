//! The Redfish driver.

mod boot;
mod daemon;
mod requests;
mod sessions;
mod stand_in;
mod sushy_tools;
mod systems;
mod vendors;
