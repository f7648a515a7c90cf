//! Power, through each kind of BMC.

mod certificates;
mod commands;
mod desired;
mod face;
mod host_lease;
mod installs;
mod ipmi;
mod ironic;
mod libvirt;
mod plug;
mod proxmox;
mod redfish;
mod room;
mod vsphere;
