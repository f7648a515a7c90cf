//! The iPXE binaries that firmware is given: found in the operator's folders or the
//! distribution's packages, kept by checksum, and served from memory.

mod cache;
mod locations;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use muster_core::{digest::Sha256, firmware::Loader};
use serde::Serialize;
use tokio::sync::watch;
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
pub struct Loaders(watch::Sender<BTreeMap<Loader, LoaderFile>>);

impl Loaders {
    /// Blocks. A missing loader is no error: most labs need only one or two.
    pub fn open(server: &config::Server) -> Result<Self, LoaderError> {
        Self::gather(&server.state_dir, |loader| find(server, loader))
    }

    fn gather(state_dir: &Path, find: impl Fn(Loader) -> Option<Found>) -> Result<Self, LoaderError> {
        let mut cache = Cache::read(state_dir);
        let mut files = BTreeMap::new();
        for loader in Loader::all() {
            if let Some(found) = find(loader) {
                cache.keep(loader, &found)?;
                files.insert(loader, found.file);
            } else if let Some(kept) = cache.get(loader) {
                info!("{} is gone, so its cached copy is served", kept.source.display());
                files.insert(loader, kept.file);
            }
        }
        Ok(Self(watch::Sender::new(files)))
    }

    pub fn get(&self, loader: Loader) -> Option<LoaderFile> {
        self.0.borrow().get(&loader).cloned()
    }

    pub fn available(&self) -> BTreeSet<Loader> {
        self.0.borrow().keys().copied().collect()
    }

    pub fn changes(&self) -> watch::Receiver<impl Sized + use<>> {
        self.0.subscribe()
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
    Loader::all().map(entry).collect()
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

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const LOADER: Loader = Loader::BiosUndi;

    fn server_with(content: &[u8]) -> (TempDir, config::Server) {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(LOADER.file_name()), content).unwrap();
        let (state_dir, ipxe_dirs) = (dir.path().join("state"), vec![dir.path().to_owned()]);
        (dir, config::Server { state_dir, ipxe_dirs, ..Default::default() })
    }

    fn served_without_sources(server: &config::Server) -> Option<Bytes> {
        Loaders::gather(&server.state_dir, |_| None).unwrap().get(LOADER).map(|file| file.bytes)
    }

    #[test]
    fn the_last_loader_found_outlives_its_source() {
        let (dir, server) = server_with(b"old");
        assert_eq!(served_without_sources(&server), None);
        assert_eq!(Loaders::open(&server).unwrap().get(LOADER).unwrap().bytes, "old");
        fs::write(dir.path().join(LOADER.file_name()), "new").unwrap();
        Loaders::open(&server).unwrap();
        assert_eq!(served_without_sources(&server).unwrap(), "new");
    }

    #[test]
    fn a_damaged_copy_is_not_served_and_is_mended_from_its_source() {
        let (_dir, server) = server_with(b"ipxe");
        let sha256 = Loaders::open(&server).unwrap().get(LOADER).unwrap().sha256;
        fs::write(server.state_dir.join("ipxe").join(sha256.to_string()), "ipxf").unwrap();
        assert_eq!(served_without_sources(&server), None);
        Loaders::open(&server).unwrap();
        assert_eq!(served_without_sources(&server).unwrap(), "ipxe");
    }

    #[test]
    fn an_empty_file_is_no_loader() {
        let (dir, server) = server_with(b"");
        assert!(find(&server, LOADER).is_none_or(|found| !found.source.starts_with(dir.path())));
    }

    #[test]
    fn a_survey_writes_nothing() {
        let (dir, server) = server_with(b"abc");
        let entry = &survey(&server)[0];
        assert!(entry.sha256.unwrap().to_string().starts_with("ba7816bf"));
        assert_eq!((entry.bytes, &entry.source), (Some(3), &Some(dir.path().join(entry.name))));
        assert!(!entry.cached && !server.state_dir.exists());
        Loaders::open(&server).unwrap();
        assert!(survey(&server)[0].cached);
    }
}
