//! Power, through each kind of BMC.

mod plug;
mod redfish;
mod room;
