//! Stories too slow for every change.

mod discovery;
mod disks;
mod firmware;
mod images;
mod networks;
mod secure_boot;
