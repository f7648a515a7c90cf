//! The real daemon against real DHCP and TFTP clients, in network namespaces.

mod balancer;
mod clients;
mod clock;
mod dashboard;
mod dhcp;
mod discovery;
mod dns;
mod doctor;
mod explain;
mod firmware;
mod foreign_dhcp;
mod interfaces;
mod loaders;
mod moving_in;
mod neighbours;
mod odd_tftp;
mod proxy;
mod reload;
mod secure_boot;
mod site;
mod tftp;
