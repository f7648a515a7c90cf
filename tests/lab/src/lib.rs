//! A private lab of namespaces and virtual machines, for the demo and the end-to-end tests.
//!
//! A test that needs only a network starts from [`Namespace`]; one that boots a machine starts from
//! [`Lab::run`]. Both need root, so both begin with [`skip_unless_enabled!`].

pub mod artefacts;
mod browser;
mod cache;
mod command;
mod container;
mod control_plane;
mod daemon;
mod disk;
mod files;
mod gate;
mod interrupt;
mod ironic;
mod iso;
mod keystone;
mod lab;
mod libvirt;
mod namespace;
mod nginx;
mod process;
mod redfish_emulator;
mod registry;
mod simulator;
mod site;
mod small_disk;
mod vm;
mod wait;
mod web;

pub use artefacts::{Guest, Peer, Toolbox};
pub use browser::{Browser, key};
pub use command::CommandExt;
pub use container::Container;
pub use control_plane::ControlPlane;
pub use daemon::Daemon;
pub use disk::{Bus, Disk};
pub use files::sha256;
pub use gate::{Skipped, enabled, full_enabled, note};
pub use interrupt::{catch_interrupts, interrupted};
pub use ironic::{Admission, Ironic};
pub use iso::{make_iso, make_iso_of_folder};
pub use keystone::Keystone;
pub use lab::{BRIDGE, Lab, SERVER_IP};
pub use libvirt::Libvirt;
pub use namespace::Namespace;
pub use nginx::Nginx;
pub use process::{Process, tethered};
pub use redfish_emulator::{Emulated, RedfishEmulator};
pub use registry::Registry;
pub use simulator::Simulator;
pub use site::{NODE, NODE_IP, NODE_MAC, Site};
pub use small_disk::SmallDisk;
pub use vm::{Firmware, Hardware, Vm, has_kvm};
pub use wait::{wait_for, wait_until};
pub use web::{Manners, WebServer};
