//! Stories too slow for every change.

mod accidents;
mod bad_orders;
mod coreos;
mod debian_family;
mod discovery;
mod disks;
mod doctor;
mod firmware;
mod host_network;
mod images;
mod kickstart;
mod mirror;
mod networks;
mod new_cluster;
mod package;
mod power;
mod preparation;
mod real_iso;
mod secure_boot;
