//! Power, through each kind of BMC.

mod commands;
mod desired;
mod host_lease;
mod installs;
mod ipmi;
mod ironic;
mod plug;
mod proxmox;
mod redfish;
mod room;
mod vsphere;
