//! Kernels, initrds and disk images: where they come from, and the store that they are served from.

mod compression;
pub mod ramdisk;
mod release;
mod source;
mod store;

use std::path::{Path, PathBuf};

pub use compression::Compression;
use muster_core::{digest::Sha256, firmware::Arch, name::ImageName};
pub use release::{Release, Repository};
pub(crate) use source::Reader;
pub use store::{ImageStore, StoredFile};

use crate::config::{Image, Source};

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
    #[error("image {image} does not tell what it installs; give it `distribution` and `version`")]
    UnknownRelease { image: ImageName },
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

/// What can be told without a download and without writing.
pub fn known_release(_state_dir: &Path, image: &Image) -> Option<Release> {
    Release::declared(image)
}

impl ImageStore {
    pub async fn release(&self, image: &Image) -> Result<Release, ImageError> {
        Release::declared(image).ok_or_else(|| ImageError::UnknownRelease { image: image.name.clone() })
    }
}

/// Such a URL is never told to a machine.
pub fn has_credentials(url: &url::Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || url.query().is_some()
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
