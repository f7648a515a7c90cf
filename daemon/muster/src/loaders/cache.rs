//! Copies of loaders, each under its checksum, and the records that say which is which.
//!
//! Every loader has a small record of its own on each shelf, so damage to one costs no other. A copy is
//! written before its record and each is renamed into place, so an interrupted change is no change.

use std::{
    collections::HashSet,
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, lchown},
    path::{Path, PathBuf},
};

use muster_core::{digest::Sha256, firmware::Loader};
use serde::{Deserialize, Serialize};

use super::LoaderFile;

const DRAFT_PREFIX: &str = ".draft-";

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} in the loader cache; run as root or the daemon's user, and check the free space", path.display())]
pub struct LoaderError {
    path: PathBuf,
    source: io::Error,
}

#[derive(Debug, thiserror::Error)]
#[error("{} is damaged ({cause})", path.display())]
pub(super) struct Damage {
    path: PathBuf,
    cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shelf {
    Added,
    Built,
    /// Copies of what folders and packages held.
    Found,
}

impl Shelf {
    const ALL: [Self; 3] = [Self::Added, Self::Built, Self::Found];

    fn folder(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Built => "built",
            Self::Found => "found",
        }
    }

    /// Earlier builds stay, so that undoing an edit needs no new one.
    fn depth(self) -> usize {
        if self == Self::Built { 4 } else { 1 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    pub sha256: Sha256,
    /// For people: a path, or a URL without its credentials.
    pub source: String,
    pub vendor: Option<String>,
    /// The hash of what it was built from.
    pub inputs: Option<Sha256>,
}

impl Record {
    pub fn of(file: &LoaderFile, source: impl ToString) -> Self {
        Self { sha256: file.sha256, source: source.to_string(), vendor: None, inputs: None }
    }
}

/// It names its loader, so that one copied over another is not believed.
#[derive(Serialize, Deserialize)]
struct RecordFile {
    loader: String,
    newest_first: Vec<Record>,
}

/// Holds the cache's lock, which is a lock on its folder.
pub(super) struct Cache {
    state_dir: PathBuf,
    dir: PathBuf,
    _lock: Option<File>,
}

impl Cache {
    fn unlocked(state_dir: &Path) -> Self {
        Self { state_dir: state_dir.to_owned(), dir: state_dir.join("ipxe"), _lock: None }
    }

    /// Makes nothing.
    pub fn for_reading(state_dir: &Path) -> Result<Self, LoaderError> {
        let cache = Self::unlocked(state_dir);
        match File::open(&cache.dir).and_then(|dir| dir.lock_shared().map(|()| dir)) {
            Ok(lock) => Ok(Self { _lock: Some(lock), ..cache }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(cache),
            Err(error) => Err(failed(&cache.dir)(error)),
        }
    }

    pub fn for_writing(state_dir: &Path) -> Result<Self, LoaderError> {
        let cache = Self::unlocked(state_dir);
        DirBuilder::new().recursive(true).mode(0o750).create(state_dir).map_err(failed(state_dir))?;
        cache.make_folder(&cache.dir)?;
        let lock = File::open(&cache.dir).and_then(|dir| dir.lock().map(|()| dir)).map_err(failed(&cache.dir))?;
        Shelf::ALL.into_iter().try_for_each(|shelf| cache.make_folder(&cache.dir.join(shelf.folder())))?;
        Ok(Self { _lock: Some(lock), ..cache })
    }

    /// Blocks until no other build runs, since all may share one source tree. The cache stays free meanwhile.
    pub fn turn_to_build(state_dir: &Path, on_wait: impl FnOnce()) -> Result<File, LoaderError> {
        let path = Self::for_writing(state_dir)?.dir.join(Shelf::Built.folder());
        let turn = File::open(&path).map_err(failed(&path))?;
        if turn.try_lock().is_err() {
            on_wait();
            turn.lock().map_err(failed(&path))?;
        }
        Ok(turn)
    }

    pub fn records(&self, shelf: Shelf, loader: Loader) -> Result<Vec<Record>, Damage> {
        let path = self.record_path(shelf, loader);
        let cause = match fs::read(&path).map(|json| serde_json::from_slice::<RecordFile>(&json)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            Ok(Ok(file)) if file.loader == loader.file_name() && !file.newest_first.is_empty() => {
                return Ok(file.newest_first);
            }
            Ok(Ok(_)) => format!("it is no record of {loader}"),
            Ok(Err(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        Err(Damage { path, cause })
    }

    pub fn newest(&self, shelf: Shelf, loader: Loader) -> Result<Option<(Record, LoaderFile)>, Damage> {
        let Some(record) = self.records(shelf, loader)?.into_iter().next() else { return Ok(None) };
        self.copy(record.sha256).map(|file| Some((record, file)))
    }

    pub fn copy(&self, sha256: Sha256) -> Result<LoaderFile, Damage> {
        let path = self.dir.join(sha256.to_string());
        match LoaderFile::read(&path) {
            Ok(file) if file.sha256 == sha256 => Ok(file),
            Ok(_) => Err(Damage { path, cause: "it no longer matches its checksum".to_owned() }),
            Err(error) => Err(Damage { path, cause: error.to_string() }),
        }
    }

    /// Makes `file` the newest of its loader on the shelf.
    pub fn put(&self, shelf: Shelf, loader: Loader, record: Record, file: &LoaderFile) -> Result<(), LoaderError> {
        if self.copy(file.sha256).is_err() {
            self.write(&self.dir.join(file.sha256.to_string()), &file.bytes)?;
        }
        let mut records = self.records(shelf, loader).unwrap_or_default();
        if records.first() == Some(&record) {
            return Ok(());
        }
        records.retain(|earlier| earlier.inputs != record.inputs);
        records.insert(0, record);
        records.truncate(shelf.depth());
        let path = self.record_path(shelf, loader);
        let json = serde_json::to_vec_pretty(&RecordFile { loader: loader.to_string(), newest_first: records });
        self.write(&path, &json.map_err(|error| failed(&path)(error.into()))?)?;
        self.sweep();
        Ok(())
    }

    /// Says whether there was a record, damaged or not.
    pub fn forget(&self, shelf: Shelf, loader: Loader) -> Result<bool, LoaderError> {
        let path = self.record_path(shelf, loader);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            removed => removed.and_then(|()| sync_parent(&path)).map_err(failed(&path))?,
        }
        self.sweep();
        Ok(true)
    }

    /// Removes drafts, and copies that no record names. What cannot be removed only takes space.
    fn sweep(&self) {
        let mut wanted = HashSet::new();
        for (shelf, loader) in Shelf::ALL.into_iter().flat_map(|shelf| Loader::all().map(move |it| (shelf, it))) {
            match self.records(shelf, loader) {
                Ok(records) => wanted.extend(records.iter().map(|record| record.sha256)),
                // Any copy may be the last one of what the operator added.
                Err(_) if shelf == Shelf::Added => return,
                Err(_) => {}
            }
        }
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(DRAFT_PREFIX) || name.parse().is_ok_and(|sha256: Sha256| !wanted.contains(&sha256)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn record_path(&self, shelf: Shelf, loader: Loader) -> PathBuf {
        self.dir.join(shelf.folder()).join(format!("{loader}.json"))
    }

    /// What root makes goes to the owner of the state folder, who is the daemon's user.
    fn heir(&self) -> io::Result<(Option<u32>, Option<u32>)> {
        let state = fs::metadata(&self.state_dir)?;
        Ok(nix::unistd::geteuid().is_root().then(|| (state.uid(), state.gid())).unzip())
    }

    fn make_folder(&self, path: &Path) -> Result<(), LoaderError> {
        let hand_over = |()| {
            let (user, group) = self.heir()?;
            lchown(path, user, group)?;
            sync_parent(path)
        };
        match DirBuilder::new().mode(0o750).create(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made.and_then(hand_over).map_err(failed(path)),
        }
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<(), LoaderError> {
        let write_atomically = || {
            let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.dir)?;
            draft.write_all(content)?;
            draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
            let (user, group) = self.heir()?;
            fchown(draft.as_file(), user, group)?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            sync_parent(path)
        };
        write_atomically().map_err(failed(path))
    }
}

fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> LoaderError {
    |source| LoaderError { path: path.to_owned(), source }
}
