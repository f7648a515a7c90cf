//! The loaders that firmware is given: added or built by the operator, or found in folders and the
//! distribution's packages; kept by checksum, and served from memory.

mod added;
mod binary;
pub mod build;
mod cache;
mod choice;
mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod locations;
mod survey;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

pub use added::{AddError, add, remove};
pub use binary::Misfit;
pub use cache::LoaderError;
pub use choice::Origin;
pub use file::LoaderFile;
use muster_core::firmware::Loader;
pub use survey::{LoaderEntry, survey};
use tokio::sync::watch;
use tracing::{info, warn};

use self::cache::{Cache, Shelf};
use crate::{config::Server, journal::MessageId};

#[derive(Debug, Clone)]
pub struct Loaders(watch::Sender<BTreeMap<Loader, LoaderFile>>);

impl Loaders {
    /// Blocks. A missing loader is no error: most labs need only one or two.
    pub fn open(server: &Server) -> Result<Self, LoaderError> {
        let loaders = Self(watch::Sender::default());
        loaders.gather(server, Path::new("/"))?;
        Ok(loaders)
    }

    /// Looks at every source again. A transfer under way keeps the bytes that it began with.
    pub async fn refresh(&self, server: &Server) -> Result<(), LoaderError> {
        let (loaders, server) = (self.clone(), server.clone());
        blocking(move || loaders.gather(&server, Path::new("/"))).await
    }

    fn gather(&self, server: &Server, root: &Path) -> Result<(), LoaderError> {
        // Held until the swap, so that an older view never replaces a newer one.
        let cache = Cache::for_writing(&server.state_dir)?;
        let mut files = BTreeMap::new();
        for (loader, choice) in choice::choose(server, root, &cache) {
            choice.warnings.iter().for_each(|warning| warn!(id = %MessageId::MissingLoader, "{warning}"));
            if let Some(found) = &choice.found {
                cache.put(Shelf::Found, loader, found.record.clone(), &found.file)?;
            }
            let Some(served) = choice.served() else { continue };
            if self.get(loader).is_none_or(|before| before.sha256 != served.file.sha256) {
                let source = &served.record.source;
                match served.origin {
                    Origin::Added | Origin::Built => info!("serving the {} {loader}, from {source}", served.origin),
                    Origin::CachedCopy => info!("{source} is gone or unusable, so its cached copy is served"),
                    Origin::Folder | Origin::Package => {}
                }
            }
            files.insert(loader, served.file.clone());
        }
        self.0.send_replace(files);
        Ok(())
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

/// Nothing in the cache changes until the result is dropped.
pub fn hold_cache(state_dir: &Path) -> Result<impl Sized + use<>, LoaderError> {
    Cache::for_reading(state_dir)
}

/// What to do about a missing loader.
pub fn how_to_get(loader: Loader) -> String {
    let add = format!("run `muster ipxe add {loader} FILE`");
    match &locations::of(loader).packages {
        Some(packages) => format!("install {packages} and run `muster reload`, or {add}"),
        None => format!("get it from the iPXE project and {add}"),
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
