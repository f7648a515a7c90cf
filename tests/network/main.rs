//! The real daemon against real DHCP and TFTP clients, in network namespaces.

mod clients;
mod dhcp;
mod dns;
mod foreign_dhcp;
mod interfaces;
mod loaders;
mod odd_tftp;
mod site;
mod tftp;
