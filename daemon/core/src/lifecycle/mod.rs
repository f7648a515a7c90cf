//! The way of one machine from power-on to a cluster node.

mod timeouts;

pub use timeouts::Timeouts;
