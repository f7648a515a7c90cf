//! The muster daemon and its command line.
//!
//! `app` holds every part, and those that act are handed it. docs/architecture.md has the map.

pub mod address_book;
pub mod api;
pub mod app;
pub mod backup;
pub mod balancer;
pub mod boot_files;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod daemon;
pub mod dhcp;
pub mod discovery;
pub mod dns;
pub mod doctor;
pub mod documents;
pub mod durable;
pub mod error;
pub mod face;
pub mod former_images;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod health;
pub mod host_lease;
pub mod http;
pub mod images;
pub mod import;
pub mod install;
pub mod journal;
pub mod kubeconfig;
pub mod listeners;
pub mod loaders;
pub mod metrics;
pub mod net;
pub mod openshift;
pub mod power;
pub mod preview;
pub mod program;
pub mod random;
pub mod reconciler;
pub mod reload;
pub mod render;
pub mod roster;
pub mod ssh;
pub mod steps;
pub mod store;
pub mod tftp;
pub mod tokens;
pub mod tracker;
pub mod unit;
pub mod webhooks;
pub mod witness;
