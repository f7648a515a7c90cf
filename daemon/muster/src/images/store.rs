//! Files kept by their hash. The boot port serves these and nothing else, so a source that is
//! replaced during a download changes nothing for the machine that is reading it.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use muster_core::{digest::Sha256, text::byte_size};
use ring::digest;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Compression, ImageError, source, sum_of};
use crate::config::Source;

#[derive(Debug, Clone)]
pub struct StoredFile {
    pub path: PathBuf,
    pub sha256: Sha256,
    pub bytes: u64,
}

/// What a source held when it was last read.
#[derive(Serialize, Deserialize)]
struct Origin {
    version: String,
    sha256: Sha256,
}

#[derive(Debug, Clone)]
pub struct ImageStore {
    files: PathBuf,
    origins: PathBuf,
    /// A lock for each source, so that a room full of machines causes one download.
    turns: Arc<Mutex<HashMap<Source, Arc<tokio::sync::Mutex<()>>>>>,
}

impl ImageStore {
    pub fn open(state_dir: &Path) -> Result<Self, ImageError> {
        let dir = state_dir.join("images");
        let store = Self { files: dir.join("files"), origins: dir.join("origins"), turns: Arc::default() };
        store.tidy().map_err(|source| ImageError::Store { dir, source })?;
        Ok(store)
    }

    /// Removes half-made files, and copies of what no source holds any longer.
    fn tidy(&self) -> io::Result<()> {
        fs::create_dir_all(&self.files)?;
        fs::create_dir_all(&self.origins)?;
        let wanted: HashSet<PathBuf> = fs::read_dir(&self.origins)?
            .filter_map(|entry| serde_json::from_slice(&fs::read(entry.ok()?.path()).ok()?).ok())
            .map(|origin: Origin| self.path(origin.sha256))
            .collect();
        for entry in fs::read_dir(&self.files)? {
            let path = entry?.path();
            if !wanted.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn path(&self, sha256: Sha256) -> PathBuf {
        self.files.join(sha256.to_string())
    }

    pub async fn get(&self, sha256: Sha256) -> Option<StoredFile> {
        let path = self.path(sha256);
        let bytes = tokio::fs::metadata(&path).await.ok()?.len();
        Some(StoredFile { path, sha256, bytes })
    }

    /// The store's copy of `from`, made now if there is none or the source has changed.
    pub async fn fetch(&self, from: &Source, expected: Option<Sha256>) -> Result<StoredFile, ImageError> {
        let (store, from) = (self.clone(), from.clone());
        let turn = self.turns.lock().unwrap_or_else(PoisonError::into_inner).entry(from.clone()).or_default().clone();
        let turn = turn.lock_owned().await;
        // In a task of its own, so that a caller who gives up does not waste the download.
        let task = tokio::spawn(async move {
            let _turn = turn;
            store.refresh(&from, expected).await
        });
        task.await.unwrap_or_else(|stopped| Err(self.store_error(stopped.into())))
    }

    /// As [`Self::fetch`], for a file that must be a disk image.
    pub async fn fetch_disk_image(
        &self,
        from: &Source,
        expected: Option<Sha256>,
    ) -> Result<(StoredFile, Compression), ImageError> {
        let stored = self.fetch(from, expected).await?;
        let mut head = Vec::new();
        let read = async {
            tokio::fs::File::open(&stored.path).await?.take(Compression::HEAD_BYTES).read_to_end(&mut head).await
        };
        read.await.map_err(|source| self.store_error(source))?;
        match Compression::detect(&head) {
            Ok(compression) => Ok((stored, compression)),
            Err(unusable) => {
                Err(ImageError::Format { from: Box::new(from.clone()), found: unusable.found, mend: unusable.mend })
            }
        }
    }

    async fn refresh(&self, from: &Source, expected: Option<Sha256>) -> Result<StoredFile, ImageError> {
        // A checksum says exactly what is wanted, whatever has become of the source.
        if let Some(sha256) = expected
            && let Some(stored) = self.get(sha256).await
        {
            return Ok(stored);
        }
        let version = source::version(from).await?;
        let origin_path = self.origin_path(from);
        let origin =
            tokio::fs::read(&origin_path).await.ok().and_then(|json| serde_json::from_slice::<Origin>(&json).ok());
        if let Some(origin) = origin.filter(|origin| origin.version == version && expected.is_none())
            && let Some(stored) = self.get(origin.sha256).await
        {
            return Ok(stored);
        }
        let stored = self.copy(from, expected).await?;
        // A torn write only costs another copy.
        let origin = serde_json::to_vec(&Origin { version, sha256: stored.sha256 }).unwrap_or_default();
        tokio::fs::write(origin_path, origin).await.map_err(|source| self.store_error(source))?;
        tracing::info!("stored {from} ({})", byte_size(stored.bytes));
        Ok(stored)
    }

    fn origin_path(&self, from: &Source) -> PathBuf {
        let name = match from {
            Source::Path(path) => path.as_os_str().as_encoded_bytes(),
            Source::Url(url) => url.as_str().as_bytes(),
        };
        self.origins.join(hex::encode(digest::digest(&digest::SHA256, name)))
    }

    async fn copy(&self, from: &Source, expected: Option<Sha256>) -> Result<StoredFile, ImageError> {
        let store_error = |source| self.store_error(source);
        let mut reader = source::Reader::open(from).await?;
        let (file, unfinished) = tempfile::NamedTempFile::new_in(&self.files).map_err(store_error)?.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        let (mut hash, mut bytes) = (digest::Context::new(&digest::SHA256), 0);
        while let Some(chunk) = reader.chunk().await? {
            hash.update(&chunk);
            bytes += chunk.len() as u64;
            file.write_all(&chunk).await.map_err(store_error)?;
        }
        let sha256 = sum_of(hash.finish());
        if let Some(expected) = expected.filter(|expected| *expected != sha256) {
            return Err(ImageError::Checksum { from: Box::new(from.clone()), expected, found: sha256 });
        }
        file.flush().await.map_err(store_error)?;
        file.sync_all().await.map_err(store_error)?;
        let path = self.path(sha256);
        unfinished.persist(&path).map_err(|failure| store_error(failure.error))?;
        Ok(StoredFile { path, sha256, bytes })
    }

    fn store_error(&self, source: io::Error) -> ImageError {
        ImageError::Store { dir: self.files.clone(), source }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[tokio::test]
    async fn a_changed_source_is_copied_again_and_its_old_copy_goes_at_the_next_start() {
        let dir = tempfile::tempdir().unwrap();
        let (path, store) = (dir.path().join("kernel"), ImageStore::open(dir.path()).unwrap());
        let from = Source::Path(path.clone());
        fs::write(&path, "abc").unwrap();
        let old = store.fetch(&from, None).await.unwrap();
        assert_eq!(old.sha256.to_string(), SHA256_OF_ABC);

        fs::write(&path, "other").unwrap();
        let new = store.fetch(&from, None).await.unwrap();
        assert_eq!(fs::read(&new.path).unwrap(), b"other");
        assert_eq!(fs::read(&old.path).unwrap(), b"abc");

        ImageStore::open(dir.path()).unwrap();
        assert!(new.path.exists() && !old.path.exists());
    }

    #[tokio::test]
    async fn a_wrong_checksum_leaves_nothing_behind() {
        let dir = tempfile::tempdir().unwrap();
        let (path, store) = (dir.path().join("image"), ImageStore::open(dir.path()).unwrap());
        fs::write(&path, "not abc").unwrap();
        let error = store.fetch(&Source::Path(path), SHA256_OF_ABC.parse().ok()).await.unwrap_err();
        assert!(matches!(error, ImageError::Checksum { .. }));
        assert_eq!(fs::read_dir(&store.files).unwrap().count(), 0);
    }
}
