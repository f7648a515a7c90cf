//! The muster daemon and its command line.
//!
//! Imports point one way: `cli`, `daemon`, `api` → `reconciler` → `install`, `cluster` → the
//! protocol servers → `render`, `images`, `ssh` → `tracker`, `store`, `config`.

pub mod api;
pub mod app;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod daemon;
pub mod dhcp;
pub mod error;
pub mod http;
pub mod images;
pub mod install;
pub mod listeners;
pub mod loaders;
pub mod net;
pub mod random;
pub mod reconciler;
pub mod render;
pub mod ssh;
pub mod store;
pub mod tftp;
pub mod tracker;
