//! This computer's interfaces, and which of their addresses the configuration asks us to serve.

mod arp;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod inlet;
pub mod lanes;
mod layout;
mod links;
pub mod neighbours;
mod other_server;
mod packet;
mod seats;
mod side_port;
pub mod sockets;
mod throttle;
mod vips;

pub use arp::Prober;
pub use inlet::Inlet;
pub use layout::{Absence, Endpoint, Layout, Mismatch};
pub use links::{Link, LinkError, LinkWatcher};
pub use other_server::{SearchError, find_other_server};
pub use packet::{Datagram, Tap};
pub use seats::{Seat, Seating, Seats};
pub use side_port::{PortError, Purpose, SidePort, short_address};
pub use throttle::Throttle;
pub use vips::{Mark, Vip};
