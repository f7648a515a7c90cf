//! Switching machines on and off.

pub mod drivers;
