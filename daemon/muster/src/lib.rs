//! The muster daemon and its command line.
//!
//! Imports point one way: `cli`, `doctor`, `daemon`, `api` → `reload`, `health`, `backup`, `import`, `preview`
//! → `reconciler`, `roster`, `webhooks` → `openshift` → `face`, `host_lease` → `install`, `steps`, `cluster`, `power` → the protocol servers, `balancer` →
//! `boot_files`, `documents`, `former_images` → `render`, `images`, `loaders`, `ssh`, `kubeconfig` → `discovery` →
//! `tracker`, `address_book`, `witness`, `tokens`, `store`, `config`. Only `app` and `reload` look up, to open the API's port.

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
