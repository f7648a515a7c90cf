//! Files kept by their hash, so that a source that is replaced changes nothing for a machine that
//! is reading it.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Write},
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use muster_core::{digest::Sha256, name::MachineName, text::byte_size};
use nix::sys::statvfs::statvfs;
use ring::digest;
use tokio::sync::{OnceCell, OwnedMutexGuard};
use url::Url;

use super::{
    Compression, ImageError,
    download::Download,
    iso::Iso,
    item::{Item, Part, version_of},
    meter::Audience,
    shelf::{Drawer, Key, Origin, Shelf, StoredFile},
    slice::Slice,
    source, sum_of,
};
use crate::config::Source;

const CHUNK_BYTES: usize = 1 << 20;
const CLAIM_POLL: Duration = Duration::from_millis(200);
/// Machines ask every few seconds, and must not make muster download a wrong DVD each time.
const REFUSAL_STANDS: Duration = Duration::from_mins(15);

#[derive(Debug, Clone)]
pub struct ImageStore {
    pub(super) shelf: Shelf,
    pub(super) audience: Audience,
    client: Arc<OnceCell<reqwest::Client>>,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    /// A lock for each source, so that a room full of machines causes one download.
    turns: HashMap<Key, Arc<tokio::sync::Mutex<()>>>,
    /// What a download was found to be, in place of what was expected.
    mismatches: HashMap<(Key, Sha256), (Sha256, Instant)>,
    /// Why a download was no ISO.
    broken_isos: HashMap<Key, (String, Instant)>,
    /// The initrd and root file system of the kernel that each CoreOS machine last fetched.
    pub pins: HashMap<MachineName, super::boot::Pin>,
}

impl ImageStore {
    /// For the daemon. No machine is reading an outdated file yet, so those go now.
    pub fn open(state_dir: &Path) -> Result<Self, ImageError> {
        let store = Self::with(state_dir, Audience::Log)?;
        store.shelf.tidy().map_err(|error| store.write_error(error))?;
        Ok(store)
    }

    /// For a command, which may run beside the daemon.
    pub fn share(state_dir: &Path) -> Result<Self, ImageError> {
        Self::with(state_dir, Audience::Operator)
    }

    fn with(state_dir: &Path, audience: Audience) -> Result<Self, ImageError> {
        let store = Self { shelf: Shelf::at(state_dir), audience, client: Arc::default(), memory: Arc::default() };
        store.shelf.make_folders().map_err(|error| store.write_error(error))?;
        Ok(store)
    }

    pub async fn get(&self, sha256: Sha256) -> Option<StoredFile> {
        self.blocking(move |store| Ok(store.shelf.file(sha256))).await.ok()?
    }

    /// The store's copy of `from`, made now if there is none or the source has changed.
    pub async fn fetch(&self, from: &Source, expected: Option<Sha256>) -> Result<StoredFile, ImageError> {
        self.obtain(Item::whole(from, expected), false).await
    }

    /// As [`Self::fetch`], but a URL without a checksum is downloaded anew.
    pub async fn renew(&self, from: &Source, expected: Option<Sha256>) -> Result<StoredFile, ImageError> {
        self.obtain(Item::whole(from, expected), expected.is_none()).await
    }

    /// As [`Self::fetch`], for a file that must be a disk image.
    pub async fn fetch_disk_image(
        &self,
        from: &Source,
        expected: Option<Sha256>,
    ) -> Result<(StoredFile, Compression), ImageError> {
        let stored = self.fetch(from, expected).await?;
        let from = from.clone();
        self.blocking(move |_| Compression::of(&from, &stored.path).map(|compression| (stored, compression))).await
    }

    /// `is_outdated` has a URL downloaded anew.
    pub(super) async fn obtain(&self, item: Item, is_outdated: bool) -> Result<StoredFile, ImageError> {
        let stored = move |store: Self, item: Item| async move {
            store.blocking(move |store| Ok(item.stored(&store.shelf).filter(|_| !is_outdated))).await
        };
        if let Some(stored) = stored(self.clone(), item.clone()).await? {
            return Ok(stored);
        }
        self.exclusively(item.clone(), move |store, item| async move {
            if let Some(stored) = stored(store.clone(), item.clone()).await? {
                return Ok(stored);
            }
            let outcome = store.take_in(&item).await;
            match &outcome {
                Ok(stored) => store.audience.tell(&format!("stored {item} ({})", byte_size(stored.bytes))),
                // What has come so far stays, to be resumed.
                Err(ImageError::Download { .. }) => {}
                Err(_) => drop(store.shelf.discard_partial(item.key())),
            }
            outcome
        })
        .await
    }

    /// Checks a local file that is used in place. Each version of it is read once.
    pub(super) async fn verify(&self, from: &Source, file: Slice, expected: Sha256) -> Result<(), ImageError> {
        let found = self.exclusively(Item::whole(from, None), |store, item| async move {
            let work = store.blocking(move |store| {
                let version = version_of(Some(&file));
                if let Some(origin) = store.shelf.origin(item.key()).filter(|origin| origin.version == version) {
                    return Ok(origin.sha256);
                }
                let origin = Origin { version, sha256: store.digest(&item, &file, None)? };
                store.shelf.write(Drawer::Origins, item.key(), &origin).map_err(|error| store.write_error(error))?;
                Ok(origin.sha256)
            });
            work.await
        });
        check(from, Some(expected), found.await?)
    }

    /// Runs `work` while no other task or process works on `item`. It runs in a task of its own, so
    /// that a caller who gives up does not waste it.
    async fn exclusively<T: Send + 'static, Work: Future<Output = Result<T, ImageError>> + Send>(
        &self,
        item: Item,
        work: impl FnOnce(Self, Item) -> Work + Send + 'static,
    ) -> Result<T, ImageError> {
        let (store, turn) = (self.clone(), self.turn(item.key()).await);
        let task = tokio::spawn(async move {
            let _held = (store.claim(&item).await?, turn);
            work(store, item).await
        });
        task.await.unwrap_or_else(|stopped| Err(self.write_error(stopped.into())))
    }

    pub fn is_fetching(&self) -> bool {
        // Whoever has or awaits a turn holds its lock too.
        self.memory().turns.values().any(|turn| Arc::strong_count(turn) > 1)
    }

    pub(super) async fn turn(&self, key: Key) -> OwnedMutexGuard<()> {
        let turn = self.memory().turns.entry(key).or_default().clone();
        turn.lock_owned().await
    }

    async fn claim(&self, item: &Item) -> Result<File, ImageError> {
        let mut notice = Some(format!("waiting for another muster process, which is fetching {item}"));
        loop {
            if let Some(claim) = self.shelf.try_claim(item.key()).map_err(|error| self.write_error(error))? {
                return Ok(claim);
            }
            notice.take().iter().for_each(|notice| self.audience.tell(notice));
            tokio::time::sleep(CLAIM_POLL).await;
        }
    }

    async fn take_in(&self, item: &Item) -> Result<StoredFile, ImageError> {
        let own = item.clone();
        let local = self.blocking(move |store| own.open(&store.shelf).map_err(|it| ImageError::read(&own.from, it)));
        let (local, key) = (local.await?, item.key());
        let version = version_of(local.as_ref());
        let sha256 = match (local, &item.from) {
            (None, Source::Url(url)) if matches!(item.part, Part::WholeIso) => self.download_iso(item, url).await?,
            (None, Source::Url(url)) => self.download(item, url).await?,
            (file, _) => {
                let item = item.clone();
                let file = file.ok_or_else(|| ImageError::read(&item.from, io::ErrorKind::NotFound.into()))?;
                self.blocking(move |store| store.copy(&item, &file)).await?
            }
        };
        check(&item.from, item.sha256, sha256)?;
        if self.shelf.partial_bytes(key) == 0 {
            return Err(ImageError::Empty { file: item.to_string() });
        }
        let origin = Origin { version, sha256 };
        self.blocking(move |store| store.shelf.publish(key, &origin).map_err(|error| store.write_error(error))).await
    }

    fn copy(&self, item: &Item, file: &Slice) -> Result<Sha256, ImageError> {
        self.require_room(&item.from, file.bytes())?;
        let copy = File::create(self.shelf.path(Drawer::Partial, item.key()));
        self.digest(item, file, Some(copy.map_err(|error| self.write_error(error))?))
    }

    async fn download_iso(&self, item: &Item, url: &Url) -> Result<Sha256, ImageError> {
        let (key, discarded) = (item.key(), |cause| ImageError::Discarded { from: Box::new(item.from.clone()), cause });
        let earlier = self.memory().broken_isos.get(&key).cloned();
        if let Some((cause, _)) = earlier.filter(|(_, at)| at.elapsed() < REFUSAL_STANDS) {
            return Err(discarded(cause));
        }
        let sha256 = self.download(item, url).await?;
        let fault = self.blocking(move |store| {
            let file = Slice::open(&store.shelf.path(Drawer::Partial, key));
            Ok(Iso::fault(&file.map_err(|error| store.write_error(error))?))
        });
        let Some(cause) = fault.await? else { return Ok(sha256) };
        self.memory().broken_isos.insert(key, (cause.clone(), Instant::now()));
        Err(discarded(cause))
    }

    /// Gives up the copy of `item`, unless another has taken its place meanwhile.
    pub(super) async fn discard(&self, item: Item, sha256: Sha256) -> Result<(), ImageError> {
        let discard = move |shelf: &Shelf, key| {
            if shelf.origin(key).is_some_and(|origin| origin.sha256 == sha256) {
                shelf.delete(Drawer::Origins, key)?;
            }
            shelf.sweep([sha256]).map(drop)
        };
        let work = self.exclusively(item, move |store, item| async move {
            store.blocking(move |store| discard(&store.shelf, item.key()).map_err(|it| store.write_error(it))).await
        });
        work.await
    }

    async fn download(&self, item: &Item, url: &Url) -> Result<Sha256, ImageError> {
        let key = item.key();
        let earlier = item.sha256.and_then(|expected| self.memory().mismatches.get(&(key, expected)).copied());
        if let Some((found, _)) = earlier.filter(|(_, at)| at.elapsed() < REFUSAL_STANDS) {
            check(&item.from, item.sha256, found)?;
        }
        let tree = if let Part::OnMirror { tree } = &item.part { Some(tree) } else { None };
        let mut may_start_over = true;
        loop {
            let was_resumed = Download { store: self, url, tree, key, is_checked: item.sha256.is_some() }.run().await?;
            let own = item.clone();
            let digest = self.blocking(move |store| {
                let file = Slice::open(&store.shelf.path(Drawer::Partial, key));
                store.digest(&own, &file.map_err(|error| store.write_error(error))?, None)
            });
            let found = digest.await?;
            let Some(expected) = item.sha256.filter(|expected| *expected != found) else { return Ok(found) };
            if !(was_resumed && std::mem::take(&mut may_start_over)) {
                self.memory().mismatches.insert((key, expected), (found, Instant::now()));
                return Ok(found);
            }
            self.audience.tell(&format!("the parts of {item} do not give its checksum; starting over"));
            self.shelf.discard_partial(key).map_err(|error| self.write_error(error))?;
        }
    }

    fn digest(&self, item: &Item, file: &Slice, mut copy: Option<File>) -> Result<Sha256, ImageError> {
        let verb = if copy.is_some() { "copying" } else { "checking" };
        let mut meter = self.audience.meter(format!("{verb} {item}"), 0, Some(file.bytes()));
        let (mut hash, mut offset) = (digest::Context::new(&digest::SHA256), 0);
        while offset < file.bytes() {
            let chunk = file.read(offset, CHUNK_BYTES).map_err(|error| ImageError::read(&item.from, error))?;
            copy.iter_mut().try_for_each(|copy| copy.write_all(&chunk)).map_err(|error| self.write_error(error))?;
            hash.update(&chunk);
            meter.advance(chunk.len());
            offset += chunk.len() as u64;
        }
        Ok(sum_of(hash.finish()))
    }

    /// The database shares the disk, so it is not filled for a file that cannot fit.
    pub(super) fn require_room(&self, from: &Source, needed: u64) -> Result<(), ImageError> {
        // Some network file systems give no size at all.
        let disk = statvfs(&self.shelf.dir).ok().filter(|disk| disk.blocks() > 0);
        match disk.map(|disk| disk.blocks_available().saturating_mul(disk.fragment_size())) {
            Some(free) if free < needed => {
                Err(ImageError::NoRoom { from: Box::new(from.clone()), dir: self.shelf.dir.clone(), needed, free })
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn client(&self, url: &Url) -> Result<&reqwest::Client, ImageError> {
        self.client.get_or_try_init(|| async { source::client() }).await.map_err(source::download_error(url))
    }

    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ImageError> + Send + 'static,
    ) -> Result<T, ImageError> {
        let store = self.clone();
        let task = tokio::task::spawn_blocking(move || work(&store));
        task.await.unwrap_or_else(|stopped| Err(self.write_error(stopped.into())))
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write_error(&self, source: io::Error) -> ImageError {
        let dir = self.shelf.dir.clone();
        match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ImageError::Full { dir },
            _ => ImageError::Store { dir, source },
        }
    }
}

fn check(from: &Source, expected: Option<Sha256>, found: Sha256) -> Result<(), ImageError> {
    match expected.filter(|expected| *expected != found) {
        Some(expected) => Err(ImageError::Checksum { from: Box::new(from.clone()), expected, found }),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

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
        for folder in ["files", "partial", "origins"] {
            assert_eq!(fs::read_dir(store.shelf.dir.join(folder)).unwrap().count(), 0);
        }
    }
}
