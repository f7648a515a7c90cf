//! A DHCP server (RFC 2131) without sockets or a clock: a [`Request`] and the time go in, and a
//! [`Decision`] comes out, with the reply, what to store before it leaves, and the reason.

mod boot;
mod client;
mod exchange;
mod plan;
mod pool;
mod reason;
mod reply;
mod request;
mod server;
#[cfg(test)]
mod tests;

pub use boot::{BootFile, NoBoot};
pub use client::{BadClientId, ClientId};
pub use plan::{Arrival, Attachment, Host, Plan, Scope, is_host_address};
pub use pool::{Change, Lease};
pub use reason::{Grant, Reason, Refusal};
pub use reply::Reply;
pub use request::{Malformed, Request, Uuid};
pub use server::{Decision, Server};

pub const SERVER_PORT: u16 = dhcproto::v4::SERVER_PORT;
