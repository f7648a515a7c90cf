//! The two things that an install needs of SSH: giving the order, and finding the result.

mod deliver;
mod identify;

pub use deliver::deliver;
pub use identify::find_system;
