//! The documents that machines are given. Nothing here touches the store or the network.

pub mod ipxe;
mod language;
pub mod runtime;
pub mod system_files;
mod urls;

pub use language::RenderError;
pub use urls::{BootFile, Urls};
