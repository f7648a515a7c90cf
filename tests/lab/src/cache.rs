//! Keeps what takes minutes to make, under `target/lab` or `MUSTER_LAB_CACHE`.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::{note, wait_for};

/// Each holder of a lock has deadlines of its own, but many may be queueing.
const LOCK_TIMEOUT: Duration = Duration::from_secs(6 * 3600);

pub(crate) fn repository() -> &'static Path {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    lab.ancestors().nth(2).unwrap_or(lab)
}

pub(crate) struct Cache {
    directory: PathBuf,
}

impl Cache {
    pub(crate) fn open() -> Result<Self> {
        match std::env::var_os("MUSTER_LAB_CACHE") {
            Some(directory) => Self::at(&std::path::absolute(directory)?),
            None => Self::at(&repository().join("target/lab")),
        }
    }

    fn at(directory: &Path) -> Result<Self> {
        make_directory(directory).with_context(|| format!("cannot make the cache {}", directory.display()))?;
        Ok(Self { directory: directory.to_owned() })
    }

    /// The directory that `build` fills for this recipe. It appears whole or not at all.
    ///
    /// `build` must make no subdirectories: the cache's owner could not remove root's.
    pub(crate) fn get(
        &self,
        name: &str,
        recipe: impl Hash,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let mut key = DefaultHasher::new();
        recipe.hash(&mut key);
        let entry = self.directory.join(format!("{name}-{:016x}", key.finish()));
        if entry.exists() {
            return Ok(entry);
        }
        let _lock = self.lock(name)?;
        if entry.exists() {
            return Ok(entry);
        }

        note(&format!("lab: making {name}, once"));
        let started = Instant::now();
        let partial = self.directory.join(format!("{name}.partial"));
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        make_directory(&partial)?;
        build(&partial).with_context(|| format!("cannot make {name}"))?;
        for file in fs::read_dir(&partial)? {
            let path = file?.path();
            File::open(&path)?.sync_all()?;
            give_to_owner_of_parent(&path)?;
        }
        fs::rename(&partial, &entry)?;
        note(&format!("lab: made {name} in {} s", started.elapsed().as_secs()));
        Ok(entry)
    }

    /// Excludes other threads and processes until the file is closed.
    pub(crate) fn lock(&self, name: &str) -> Result<File> {
        self.lock_one_of(&[name])
    }

    /// Takes whichever of these locks is free first.
    pub(crate) fn lock_one_of(&self, names: &[&str]) -> Result<File> {
        wait_for(&format!("one of the locks {names:?} in {}", self.directory.display()), LOCK_TIMEOUT, || {
            names.iter().find_map(|name| self.try_lock(name).transpose()).transpose()
        })
    }

    fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let path = self.directory.join(format!("{name}.lock"));
        let file = File::create(&path).with_context(|| format!("cannot open {}", path.display()))?;
        give_to_owner_of_parent(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

fn make_directory(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent().filter(|_| !path.exists()) {
        make_directory(parent)?;
        fs::create_dir_all(path)?;
        give_to_owner_of_parent(path)?;
    }
    Ok(())
}

/// The lab runs as root in a user's work tree, where `cargo clean` must go on working.
fn give_to_owner_of_parent(path: &Path) -> Result<()> {
    if nix::unistd::geteuid().is_root() {
        let parent = path.parent().context("the root has no parent")?.metadata()?;
        chown(path, Some(parent.uid()), Some(parent.gid()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;
    use crate::files;

    #[test]
    fn an_entry_is_made_once_for_each_recipe() -> Result<()> {
        let directory = files::scratch_directory()?;
        let cache = Cache::at(directory.path())?;
        let first = cache.get("sample", 1, |out| files::write(&out.join("file"), "one"))?;
        assert_eq!(cache.get("sample", 1, |_| bail!("made again"))?, first);
        assert_ne!(cache.get("sample", 2, |_| Ok(()))?, first);
        Ok(())
    }

    #[test]
    fn a_second_comer_takes_the_lock_that_is_left() -> Result<()> {
        let directory = files::scratch_directory()?;
        let cache = Cache::at(directory.path())?;
        let _held = (cache.lock_one_of(&["a", "b"])?, cache.lock_one_of(&["a", "b"])?);
        assert!(cache.try_lock("a")?.is_none() && cache.try_lock("b")?.is_none());
        Ok(())
    }

    #[test]
    fn nothing_of_a_failed_build_is_published() -> Result<()> {
        let directory = files::scratch_directory()?;
        let cache = Cache::at(directory.path())?;
        let failed = cache.get("sample", 1, |out| {
            files::write(&out.join("half"), "")?;
            bail!("the disk is full")
        });
        assert!(failed.is_err());
        assert!(!cache.get("sample", 1, |_| Ok(()))?.join("half").exists());
        Ok(())
    }
}
