//! One file that an image needs in the store.

use std::{fmt, io, path::PathBuf};

use muster_core::digest::Sha256;
use url::Url;

use super::{
    iso::Iso,
    shelf::{Key, Shelf, StoredFile},
    slice::Slice,
    tree::Folder,
};
use crate::config::Source;

#[derive(Debug, Clone)]
pub(super) struct Item {
    pub from: Source,
    pub part: Part,
    pub sha256: Option<Sha256>,
}

#[derive(Debug, Clone)]
pub(super) enum Part {
    Whole,
    /// A download that is kept only if it reads as an ISO.
    WholeIso,
    /// A download whose credentials are those of `tree`.
    OnMirror {
        tree: Url,
    },
    /// `iso` is where the ISO lies, in the store or not.
    InIso {
        iso: PathBuf,
        path: String,
    },
    InFolder {
        path: String,
    },
}

impl Item {
    pub fn whole(from: &Source, sha256: Option<Sha256>) -> Self {
        Self { from: from.clone(), part: Part::Whole, sha256 }
    }

    fn inner_path(&self) -> Option<&str> {
        match &self.part {
            Part::Whole | Part::WholeIso | Part::OnMirror { .. } => None,
            Part::InIso { path, .. } | Part::InFolder { path } => Some(path),
        }
    }

    pub fn key(&self) -> Key {
        Key::of(&self.from, self.inner_path())
    }

    /// `None` for what has to be downloaded.
    pub fn open(&self, shelf: &Shelf) -> io::Result<Option<Slice>> {
        let found = match (&self.part, &self.from) {
            (Part::InIso { iso, path }, _) => Iso::open(iso)?.file(path),
            (Part::InFolder { path }, Source::Path(root)) => Folder::open(root, &shelf.state_dir)?.file(path)?,
            (_, Source::Path(path)) => Some(Slice::open(path)?),
            (_, Source::Url(_)) => return Ok(None),
        };
        found.map(Some).ok_or(io::ErrorKind::NotFound.into())
    }

    /// The store's copy, unless the source has changed since.
    pub fn stored(&self, shelf: &Shelf) -> Option<StoredFile> {
        let sha256 = match self.sha256 {
            // A checksum says exactly what is wanted, whatever has become of the source.
            Some(sha256) => sha256,
            None => {
                let version = version_of(self.open(shelf).ok()?.as_ref());
                shelf.origin(self.key()).filter(|origin| origin.version == version)?.sha256
            }
        };
        shelf.file(sha256).filter(|file| file.bytes > 0)
    }
}

pub(super) fn version_of(local: Option<&Slice>) -> String {
    local.map(|slice| slice.stamp.to_string()).unwrap_or_default()
}

impl fmt::Display for Item {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.inner_path() {
            Some(path) => write!(out, "{path} of {}", self.from),
            None => self.from.fmt(out),
        }
    }
}
