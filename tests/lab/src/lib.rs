//! A private lab of namespaces and virtual machines.

mod command;
mod gate;
mod namespace;
mod process;
mod wait;

pub use command::CommandExt;
pub use gate::{Skipped, enabled, full_enabled, note};
pub use namespace::Namespace;
pub use process::{Process, tethered};
pub use wait::{wait_for, wait_until};
