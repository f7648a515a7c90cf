//! ISOs, trees, streams, kernels and disk images: where they come from, what they hold, and the
//! store that they are served from.

mod boot;
mod compression;
mod contents;
mod detect;
mod download;
mod error;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod inventory;
mod iso;
mod item;
mod layout;
mod listing;
mod meter;
mod mirror;
mod needs;
mod outlook;
mod pull;
pub mod ramdisk;
mod release;
mod repository;
mod shelf;
mod signed;
mod slice;
mod source;
mod store;
mod tree;

use std::path::{Path, PathBuf};

pub use boot::{check_readable, known_release};
pub use compression::Compression;
pub use error::ImageError;
pub use inventory::{Holding, Presence, Removal, holdings};
pub use listing::{ImageView, listing};
use muster_core::{digest::Sha256, firmware::Arch};
pub use outlook::bytes_to_come;
pub use release::{Release, Repository};
pub use repository::RepositoryFile;
use ring::digest;
pub use shelf::StoredFile;
pub use signed::HeldLoaders;
pub use slice::Slice;
pub(crate) use source::Reader;
pub use store::ImageStore;
pub use tree::has_credentials;

/// Where `muster image ramdisk` leaves its files.
pub fn ramdisk_dir(state_dir: &Path, arch: Arch) -> PathBuf {
    state_dir.join("ramdisk").join(arch.to_string())
}

pub(crate) fn sum_of(digest: digest::Digest) -> Sha256 {
    let mut sha256 = Sha256([0; 32]);
    sha256.0.copy_from_slice(digest.as_ref());
    sha256
}

pub(crate) fn sha256_of(bytes: &[u8]) -> Sha256 {
    sum_of(digest::digest(&digest::SHA256, bytes))
}
