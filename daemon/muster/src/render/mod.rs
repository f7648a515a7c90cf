//! The documents that machines are given. Nothing here touches the store or the network.

pub mod dhcp_config;
mod language;
pub mod network;
pub mod runtime;
mod script;
pub mod system_files;
mod urls;

pub use language::RenderError;
pub use script::{Dialect, RuntimeBoot};
pub use urls::{BootFile, Urls};
