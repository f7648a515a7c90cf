//! Power, through each kind of BMC.
