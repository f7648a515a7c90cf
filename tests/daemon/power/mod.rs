//! Power, through each kind of BMC.

pub mod certificates;
mod commands;
mod desired;
mod face;
mod host_lease;
mod installs;
mod ipmi;
mod ironic;
mod libvirt;
pub mod plug;
mod proxmox;
mod redfish;
pub mod room;
mod vsphere;
