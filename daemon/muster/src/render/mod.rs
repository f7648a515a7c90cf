//! The documents that machines are given. Nothing here touches the store or the network.

mod autoinstall;
mod check;
mod debian_family;
pub mod dhcp_config;
mod document;
mod ignition;
mod kickstart;
mod language;
pub mod network;
mod preseed;
mod proxy;
mod rescue;
pub mod runtime;
mod script;
mod setup;
mod system_files;
mod urls;

pub use check::{Mistakes, check, check_quickly};
pub use document::Document;
pub use ignition::{for_clone, guestinfo};
#[cfg(any(test, fuzzing))]
pub(crate) use language::fuzz;
pub use language::{RenderError, shell_word};
pub use rescue::RescueBoot;
pub use script::{Dialect, RuntimeBoot};
pub use setup::Setup;
pub use urls::{BootFile, Urls};
