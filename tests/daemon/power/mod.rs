//! Power, through each kind of BMC.

mod commands;
mod desired;
mod host_lease;
mod installs;
mod ipmi;
mod ironic;
mod plug;
mod redfish;
mod room;
