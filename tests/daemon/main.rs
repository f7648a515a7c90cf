//! The real daemon in a namespace, with the test playing its machines over HTTP.

mod boot_port;
mod event_sink;
mod foreign;
mod host_network;
mod ignition;
mod images;
mod orders;
mod rescue;
mod rig;
mod roster;
mod ssh;
