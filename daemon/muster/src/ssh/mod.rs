//! Logging in to machines, as root and with muster's own key.

mod key;
mod session;

pub use key::{KeyError, SshKey};
pub use session::{Finished, Session, SshError};
