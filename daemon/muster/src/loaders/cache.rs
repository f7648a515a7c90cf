//! Copies of loaders, each under its checksum, and an index of which is which.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use muster_core::{digest::Sha256, firmware::Loader};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{Found, LoaderError, LoaderFile};

const INDEX: &str = "index.json";

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    sha256: Sha256,
    source: String,
}

pub(super) struct Cache {
    dir: PathBuf,
    index: BTreeMap<String, Record>,
}

impl Cache {
    /// A missing or damaged index is an empty one: the packages fill it again.
    pub fn read(state_dir: &Path) -> Self {
        let dir = state_dir.join("ipxe");
        let index = fs::read(dir.join(INDEX)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { dir, index: index.unwrap_or_default() }
    }

    pub fn get(&self, loader: Loader) -> Option<Found> {
        let record = self.index.get(loader.file_name())?;
        Some(Found { file: self.intact_copy(record.sha256)?, source: PathBuf::from(&record.source) })
    }

    pub fn intact_copy(&self, sha256: Sha256) -> Option<LoaderFile> {
        let path = self.dir.join(sha256.to_string());
        let file = LoaderFile::read(&path).ok()?;
        if file.sha256 != sha256 {
            warn!("the cached loader {} is damaged and is not used", path.display());
            return None;
        }
        Some(file)
    }

    pub fn keep(&mut self, loader: Loader, found: &Found) -> Result<(), LoaderError> {
        let sha256 = found.file.sha256;
        if self.intact_copy(sha256).is_none() {
            self.write(&sha256.to_string(), |file| file.write_all(&found.file.bytes))?;
        }
        let record = Record { sha256, source: found.source.display().to_string() };
        if self.index.get(loader.file_name()) != Some(&record) {
            self.index.insert(loader.file_name().to_owned(), record);
            self.write(INDEX, |file| Ok(serde_json::to_writer_pretty(file, &self.index)?))?;
        }
        Ok(())
    }

    fn write(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), LoaderError> {
        let path = self.dir.join(name);
        let write_atomically = || {
            fs::create_dir_all(&self.dir)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.dir)?;
            fill(draft.as_file_mut())?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            File::open(&self.dir)?.sync_all()
        };
        write_atomically().map_err(|source| LoaderError { path, source })
    }
}
