//! The store as it lies on disk. The daemon and any number of commands may use it at once.

use std::{
    collections::HashSet,
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use muster_core::{digest::Sha256, name::ImageName};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::sha256_of;
use crate::config::Source;

#[derive(Debug, Clone)]
pub struct StoredFile {
    pub path: PathBuf,
    pub sha256: Sha256,
    pub bytes: u64,
}

/// Stands for a source in file names, where a URL's credentials must not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(Sha256);

impl Key {
    /// `part` tells apart what is kept of one source, such as the files of an ISO.
    pub fn of(source: &Source, part: Option<&str>) -> Self {
        let name = match source {
            Source::Path(path) => path.as_os_str().as_encoded_bytes(),
            Source::Url(url) => url.as_str().as_bytes(),
        };
        let names: Vec<&[u8]> = [name].into_iter().chain(part.map(str::as_bytes)).collect();
        Self(sha256_of(&names.join(&0)))
    }
}

/// What a source held when it was last read.
#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    /// A local file's stamp. A URL is taken to stay the same.
    pub version: String,
    pub sha256: Sha256,
}

/// The folders that have a file for each [`Key`].
#[derive(Clone, Copy)]
pub(super) enum Drawer {
    Origins,
    /// Copies and downloads on their way.
    Partial,
    /// What a download needs to go on.
    Resumes,
    /// What remote trees and streams were found to hold.
    Layouts,
    Locks,
}

impl Drawer {
    const ALL: [Self; 5] = [Self::Origins, Self::Partial, Self::Resumes, Self::Layouts, Self::Locks];

    fn name(self) -> &'static str {
        match self {
            Self::Origins => "origins",
            Self::Partial => "partial",
            Self::Resumes => "resumes",
            Self::Layouts => "layouts",
            Self::Locks => "locks",
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Shelf {
    pub state_dir: PathBuf,
    pub dir: PathBuf,
}

impl Shelf {
    /// Touches nothing.
    pub fn at(state_dir: &Path) -> Self {
        Self { state_dir: state_dir.to_owned(), dir: state_dir.join("images") }
    }

    pub fn make_folders(&self) -> io::Result<()> {
        let mut names = ["files", "holders"].into_iter().chain(Drawer::ALL.map(Drawer::name));
        names.try_for_each(|name| fs::create_dir_all(self.dir.join(name)))
    }

    pub fn path(&self, drawer: Drawer, key: Key) -> PathBuf {
        self.dir.join(drawer.name()).join(key.0.to_string())
    }

    fn file_path(&self, sha256: Sha256) -> PathBuf {
        self.dir.join("files").join(sha256.to_string())
    }

    pub fn file(&self, sha256: Sha256) -> Option<StoredFile> {
        let path = self.file_path(sha256);
        Some(StoredFile { bytes: fs::metadata(&path).ok()?.len(), path, sha256 })
    }

    pub fn origin(&self, key: Key) -> Option<Origin> {
        self.read(Drawer::Origins, key)
    }

    pub fn partial_bytes(&self, key: Key) -> u64 {
        fs::metadata(self.path(Drawer::Partial, key)).map_or(0, |file| file.len())
    }

    pub fn read<T: DeserializeOwned>(&self, drawer: Drawer, key: Key) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(drawer, key)).ok()?).ok()
    }

    pub fn write(&self, drawer: Drawer, key: Key, note: &impl Serialize) -> io::Result<()> {
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o640)).tempfile_in(&self.dir)?;
        file.write_all(&serde_json::to_vec(note)?)?;
        file.as_file().sync_all()?;
        file.persist(self.path(drawer, key)).map(drop).map_err(|failure| failure.error)
    }

    pub fn delete(&self, drawer: Drawer, key: Key) -> io::Result<()> {
        absent_is_fine(fs::remove_file(self.path(drawer, key)))
    }

    pub fn discard_partial(&self, key: Key) -> io::Result<()> {
        self.delete(Drawer::Partial, key).and(self.delete(Drawer::Resumes, key))
    }

    /// The right to fetch or forget `key`, for as long as the file is open. `None` while another has it.
    pub fn try_claim(&self, key: Key) -> io::Result<Option<File>> {
        let lock = File::create(self.path(Drawer::Locks, key))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Held briefly, by whoever adds to or deletes from `files`.
    fn lock(&self) -> io::Result<File> {
        File::open(&self.dir).and_then(|dir| dir.lock().map(|()| dir))
    }

    /// Makes the partial file of `key` one of the store's.
    pub fn publish(&self, key: Key, origin: &Origin) -> io::Result<StoredFile> {
        let (partial, path) = (self.path(Drawer::Partial, key), self.file_path(origin.sha256));
        File::open(&partial)?.sync_all()?;
        let (bytes, _lock) = (self.partial_bytes(key), self.lock()?);
        self.write(Drawer::Origins, key, origin)?;
        fs::rename(partial, &path)?;
        self.delete(Drawer::Resumes, key)?;
        Ok(StoredFile { path, sha256: origin.sha256, bytes })
    }

    /// Deletes those of `candidates` that no source holds any longer, and returns their size.
    pub fn sweep(&self, candidates: impl IntoIterator<Item = Sha256>) -> io::Result<u64> {
        let _lock = self.lock()?;
        let origins = hashes_in(&self.dir.join(Drawer::Origins.name()))?.into_iter();
        let wanted: HashSet<Sha256> = origins.filter_map(|key| Some(self.origin(Key(key))?.sha256)).collect();
        let unwanted = candidates.into_iter().filter(|sha256| !wanted.contains(sha256));
        unwanted
            .filter_map(|sha256| self.file(sha256))
            .map(|file| fs::remove_file(file.path).map(|()| file.bytes))
            .sum()
    }

    /// Removes outdated files, and half-made ones that cannot be resumed.
    pub fn tidy(&self) -> io::Result<()> {
        self.sweep(hashes_in(&self.dir.join("files"))?)?;
        for key in hashes_in(&self.dir.join(Drawer::Partial.name()))?.into_iter().map(Key) {
            if let Some(_claim) = self.try_claim(key)?
                && !self.path(Drawer::Resumes, key).exists()
            {
                self.discard_partial(key)?;
            }
        }
        Ok(())
    }

    fn holder(&self, image: &ImageName) -> PathBuf {
        self.dir.join("holders").join(image.as_str())
    }

    /// Notes whose `key` is, so that it can be removed after its declaration has changed or gone.
    pub fn hold(&self, image: &ImageName, key: Key) -> io::Result<()> {
        let mark = self.holder(image).join(key.0.to_string());
        if mark.exists() {
            return Ok(());
        }
        fs::create_dir_all(self.holder(image))?;
        fs::write(mark, "")
    }

    pub fn let_go(&self, image: &ImageName, key: Key) -> io::Result<()> {
        absent_is_fine(fs::remove_file(self.holder(image).join(key.0.to_string())))
    }

    pub fn held_by(&self, image: &ImageName) -> Vec<Key> {
        hashes_in(&self.holder(image)).unwrap_or_default().into_iter().map(Key).collect()
    }

    pub fn holders(&self) -> Vec<ImageName> {
        let entries = fs::read_dir(self.dir.join("holders")).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        names.filter(|name| !self.held_by(name).is_empty()).collect()
    }
}

fn hashes_in(dir: &Path) -> io::Result<Vec<Sha256>> {
    let names = fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect())
}

fn absent_is_fine(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
