//! Logging in to machines.

mod key;
mod login;
mod session;

pub use key::{KeyError, SshKey};
pub use login::Login;
pub use session::{Finished, Session, SshError};
