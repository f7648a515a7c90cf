//! The real daemon in a namespace, with the test playing its machines over HTTP.

mod boot_port;
mod event_sink;
mod host_network;
mod orders;
mod rig;
mod ssh;
