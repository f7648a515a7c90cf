//! A machine's power: what it is, and what is to be done about it.

mod condition;
mod fault;
mod state;

pub use condition::{Condition, Reason, Situation, Truth};
pub use fault::FaultKind;
pub use state::{Boot, BootDevice, Button, PowerState, Reading};
