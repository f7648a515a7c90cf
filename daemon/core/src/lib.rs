//! muster's decisions, as functions from input, state and time to actions and a reason.
//!
//! Nothing here reads a clock, a socket or a file, so every rule can be tested exhaustively.

pub mod balancer;
pub mod cluster;
pub mod dhcp;
pub mod digest;
pub mod discovery;
pub mod disk;
pub mod facts;
pub mod firmware;
pub mod lifecycle;
pub mod mac;
pub mod name;
pub mod power;
pub mod schema;
pub mod secret;
#[cfg(test)]
mod simulation;
pub mod text;
pub mod trail;
