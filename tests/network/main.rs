//! The real daemon against real DHCP and TFTP clients, in network namespaces.

mod clients;
mod dhcp;
mod interfaces;
mod site;
mod tftp;
