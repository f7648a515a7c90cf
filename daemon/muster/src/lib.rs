//! The muster daemon and its command line.

pub mod config;
pub mod dhcp;
pub mod listeners;
pub mod loaders;
pub mod net;
pub mod store;
pub mod tftp;
