//! This computer's interfaces, and which of their addresses the configuration asks us to serve.

mod layout;
mod links;
pub mod sockets;
mod throttle;

pub use layout::{Absence, Endpoint, Layout, Mismatch};
pub use links::{Link, LinkError, LinkWatcher};
pub use throttle::Throttle;
