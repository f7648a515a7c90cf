//! DHCP answers.
