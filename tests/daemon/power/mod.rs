//! Power, through each kind of BMC.

mod redfish;
