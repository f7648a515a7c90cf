//! Power, through each kind of BMC.

mod commands;
mod desired;
mod installs;
mod ipmi;
mod plug;
mod redfish;
mod room;
