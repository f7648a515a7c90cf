//! Kernels, initrds and disk images: where they come from, and the store that they are served from.

mod compression;
pub mod ramdisk;
mod source;
mod store;

use std::path::{Path, PathBuf};

pub use compression::Compression;
use muster_core::{digest::Sha256, firmware::Arch};
pub(crate) use source::Reader;
pub use store::{ImageStore, StoredFile};

use crate::config::Source;

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("cannot read {from}")]
    Read { from: Box<Source>, source: std::io::Error },
    #[error("cannot download {from}")]
    Download { from: Box<Source>, source: reqwest::Error },
    #[error("cannot keep a copy in {}", dir.display())]
    Store { dir: PathBuf, source: std::io::Error },
    #[error("{from} has the SHA-256 {found}, not {expected}; correct the image's `sha256`, or replace the file")]
    Checksum { from: Box<Source>, expected: Sha256, found: Sha256 },
    #[error("{from} is {found}, not a raw disk image or one compressed with gzip, xz or zstd; {mend}")]
    Format { from: Box<Source>, found: &'static str, mend: &'static str },
    #[error("there is no ramdisk in {}; run `muster image ramdisk`{}", dir.display(), where_to_build(*arch))]
    NoRamdisk { dir: PathBuf, arch: Arch },
}

fn where_to_build(arch: Arch) -> String {
    match Arch::from_name(std::env::consts::ARCH) == Some(arch) {
        true => String::new(),
        false => format!(" on an {arch} host, and copy its files there"),
    }
}

impl ImageError {
    /// Whether trying again, with nothing mended, could succeed.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Download { source, .. } if !source.status().is_some_and(|status| status.is_client_error()))
    }
}

/// Where `muster image ramdisk` leaves its files.
pub fn ramdisk_dir(state_dir: &Path, arch: Arch) -> PathBuf {
    state_dir.join("ramdisk").join(arch.to_string())
}

pub(crate) fn sum_of(digest: ring::digest::Digest) -> Sha256 {
    let mut sha256 = Sha256([0; 32]);
    sha256.0.copy_from_slice(digest.as_ref());
    sha256
}
