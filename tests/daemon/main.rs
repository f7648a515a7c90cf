//! The real daemon in a namespace, with the test playing its machines over HTTP.

mod autoinstall;
mod backup;
mod boot_port;
mod cluster;
mod desk;
mod event_sink;
mod foreign;
mod host_network;
mod ignition;
mod images;
mod installed_system;
mod journal;
mod journald;
mod kickstart;
mod metrics;
mod orders;
mod preparation;
mod preseed;
mod reload;
mod rescue;
mod rig;
mod roster;
mod ssh;
mod steps;
mod stop;
mod supervisor;
