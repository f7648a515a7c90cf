//! The configuration: TOML files, read and validated into types that cannot be wrong.

mod model;

pub use model::*;
