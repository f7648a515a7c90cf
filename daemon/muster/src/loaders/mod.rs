//! The iPXE binaries that firmware is given: found in the operator's folders or the
//! distribution's packages, kept by checksum, and served from memory.

mod cache;
mod locations;

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use muster_core::{digest::Sha256, firmware::Loader};
use serde::Serialize;
use tracing::{info, warn};

use self::cache::Cache;
use crate::config;

/// Several times the largest build of iPXE.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {} to the iPXE cache; check the free space and the owner of state_dir", path.display())]
pub struct LoaderError {
    path: PathBuf,
    source: io::Error,
}

#[derive(Debug, Clone)]
pub struct LoaderFile {
    pub bytes: Bytes,
    pub sha256: Sha256,
}

impl LoaderFile {
    fn read(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() || !(1..=MAX_BYTES).contains(&metadata.len()) {
            return Err(io::Error::other("it is empty, too large or not a plain file"));
        }
        let bytes = Bytes::from(fs::read(path)?);
        let mut sha256 = Sha256([0; 32]);
        sha256.0.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, &bytes).as_ref());
        Ok(Self { bytes, sha256 })
    }
}

struct Found {
    file: LoaderFile,
    source: PathBuf,
}

#[derive(Debug, Clone)]
pub struct Loaders(Arc<BTreeMap<Loader, LoaderFile>>);

impl Loaders {
    /// Blocks. A missing loader is no error: most labs need only one or two.
    pub fn open(server: &config::Server) -> Result<Self, LoaderError> {
        let mut cache = Cache::read(&server.state_dir);
        let mut files = BTreeMap::new();
        for loader in Loader::ALL {
            if let Some(found) = find(server, loader) {
                cache.keep(loader, &found)?;
                files.insert(loader, found.file);
            } else if let Some(kept) = cache.get(loader) {
                info!("{} is gone, so its cached copy is served", kept.source.display());
                files.insert(loader, kept.file);
            }
        }
        Ok(Self(Arc::new(files)))
    }

    pub fn get(&self, loader: Loader) -> Option<LoaderFile> {
        self.0.get(&loader).cloned()
    }

    pub fn available(&self) -> impl Iterator<Item = Loader> {
        self.0.keys().copied()
    }
}

/// What to do about a missing loader.
pub fn how_to_get(loader: Loader) -> String {
    let packages = &locations::of(loader).packages;
    format!("install {packages}, or put the file in one of server.ipxe_dirs, and restart muster")
}

#[derive(Debug, Clone, Serialize)]
pub struct LoaderEntry {
    pub name: &'static str,
    pub firmware: &'static str,
    pub sha256: Option<Sha256>,
    pub bytes: Option<u64>,
    /// Where it is found, or where the cached copy once came from.
    pub source: Option<PathBuf>,
    pub cached: bool,
}

/// What a daemon started now would serve. Writes nothing.
pub fn survey(server: &config::Server) -> Vec<LoaderEntry> {
    let cache = Cache::read(&server.state_dir);
    let entry = |loader: Loader| {
        let found = find(server, loader).or_else(|| cache.get(loader));
        let sha256 = found.as_ref().map(|found| found.file.sha256);
        LoaderEntry {
            name: loader.file_name(),
            firmware: &locations::of(loader).firmware,
            sha256,
            bytes: found.as_ref().map(|found| found.file.bytes.len() as u64),
            source: found.map(|found| found.source),
            cached: sha256.and_then(|sha256| cache.intact_copy(sha256)).is_some(),
        }
    };
    Loader::ALL.map(entry).into()
}

fn find(server: &config::Server, loader: Loader) -> Option<Found> {
    let own = server.ipxe_dirs.iter().map(|dir| dir.join(loader.file_name()));
    own.chain(locations::of(loader).paths.iter().cloned()).find_map(|source| match LoaderFile::read(&source) {
        Ok(file) => Some(Found { file, source }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => {
            warn!("the loader {} is passed over: {error}", source.display());
            None
        }
    })
}
