//! What the store has of each image, and removing it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt,
    path::Path,
    sync::Arc,
};

use muster_core::{digest::Sha256, firmware::Arch, name::ImageName, text::byte_size};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Compression, ImageError, ImageStore,
    contents::{Contents, remote},
    download::Resume,
    item::{Item, Part},
    needs::Needs,
    pull::usual_arch,
    shelf::{Drawer, Key, Origin, Shelf},
};
use crate::{
    config::{Image, ImageFiles, Source},
    error::chain,
};

type Images = BTreeMap<ImageName, Arc<Image>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Presence {
    /// Nothing is left to download.
    Pulled,
    /// There is nothing to download.
    Local,
    Partial,
    NotPulled,
    Unusable,
    /// Only its files are left.
    Undeclared,
}

impl fmt::Display for Presence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Pulled => "pulled",
            Self::Local => "local",
            Self::Partial => "partial",
            Self::NotPulled => "not pulled",
            Self::Unusable => "unusable",
            Self::Undeclared => "undeclared",
        })
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Holding {
    pub state: Presence,
    /// Why it is unusable.
    pub problem: Option<String>,
    /// Its files, wherever they lie. Of a tree, only those that boot.
    pub bytes: u64,
    pub stored_bytes: u64,
    /// Of a file that has been begun, and whose server has told its size.
    pub download: Option<Progress>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Progress {
    pub bytes: u64,
    pub total_bytes: u64,
}

/// Every image that is declared or has left files. Writes nothing.
pub fn holdings(state_dir: &Path, images: &Images) -> BTreeMap<ImageName, Holding> {
    let shelf = Shelf::at(state_dir);
    let of = |name: ImageName| {
        let stored_bytes = Claims::of(&shelf, &name, images).stored_bytes(&shelf);
        let (state, bytes, problem) = match images.get(&name).map(|image| presence(&shelf, image)) {
            None => (Presence::Undeclared, stored_bytes, None),
            Some(Ok((state, bytes))) => (state, bytes, None),
            Some(Err(error)) => (Presence::Unusable, 0, Some(chain(&error))),
        };
        let download = download(&shelf, &name);
        (name, Holding { state, problem, bytes, stored_bytes, download })
    };
    names(&shelf, images).into_iter().map(of).collect()
}

fn names(shelf: &Shelf, images: &Images) -> BTreeSet<ImageName> {
    images.keys().cloned().chain(shelf.holders()).collect()
}

/// The ISO or disk image itself.
pub(super) fn main_item(image: &Image) -> Option<Item> {
    match &image.files {
        ImageFiles::Disk { source, sha256 } | ImageFiles::Iso { source, sha256, .. } => {
            Some(Item::whole(source, *sha256))
        }
        _ => None,
    }
}

fn presence(shelf: &Shelf, image: &Image) -> Result<(Presence, u64), ImageError> {
    if let ImageFiles::Disk { source, sha256 } = &image.files {
        let local = if let Source::Path(path) = source { Some(path.clone()) } else { None };
        if let Some(path) = Item::whole(source, *sha256).stored(shelf).map(|file| file.path).or(local) {
            Compression::of(source, &path)?;
        }
    }
    let contents = Contents::at_hand(shelf, image)?;
    let is_unread = contents.is_none() && !matches!(image.files, ImageFiles::Disk { .. } | ImageFiles::Kernel { .. });
    let needs = if is_unread { None } else { Needs::of(image, contents.as_ref(), usual_arch(contents.as_ref()))? };
    let items = main_item(image).into_iter().chain(needs.into_iter().flat_map(Needs::all));
    let (mut local, mut fetched, mut downloads, mut is_complete) = (0, 0, 0, !is_unread);
    for item in items {
        let stored = item.stored(shelf).map(|file| file.bytes);
        match item.open(shelf) {
            Ok(Some(file)) if file.bytes() == 0 && stored.is_none() => {
                return Err(ImageError::Empty { file: item.to_string() });
            }
            _ if matches!(item.part, Part::InIso { .. }) => {}
            Ok(Some(file)) => local += file.bytes(),
            Err(error) => local += stored.ok_or_else(|| ImageError::read(&item.from, error))?,
            Ok(None) => {
                downloads += 1;
                is_complete &= stored.is_some();
                fetched += stored.unwrap_or_else(|| shelf.partial_bytes(item.key()));
            }
        }
    }
    let state = match (is_complete, downloads, fetched) {
        (true, 0, _) => Presence::Local,
        (true, ..) => Presence::Pulled,
        (false, _, 0) => Presence::NotPulled,
        (false, ..) => Presence::Partial,
    };
    Ok((state, local + fetched))
}

/// In steps of a tenth, since each new wording becomes an event of every waiting machine.
pub(super) fn progress(shelf: &Shelf, image: &ImageName) -> Option<String> {
    let Progress { bytes, total_bytes } = download(shelf, image)?;
    Some(format!("{}% of {}", bytes.saturating_mul(10) / total_bytes * 10, byte_size(total_bytes)))
}

fn download(shelf: &Shelf, image: &ImageName) -> Option<Progress> {
    shelf.held_by(image).into_iter().find_map(|key| {
        let total_bytes = shelf.read::<Resume>(Drawer::Resumes, key)?.total.filter(|total| *total > 0)?;
        Some(Progress { bytes: shelf.partial_bytes(key), total_bytes })
    })
}

/// All in the store that may be one image's.
#[derive(Default)]
struct Claims {
    /// What its declaration calls for now, with the checksums that it gives.
    current: BTreeMap<Key, Option<Sha256>>,
    /// What was ever fetched for it.
    held: Vec<Key>,
    /// Where the current ones come from.
    sources: Vec<Source>,
}

impl Claims {
    fn of(shelf: &Shelf, name: &ImageName, images: &Images) -> Self {
        let held = shelf.held_by(name);
        let Some(image) = images.get(name) else { return Self { held, ..Self::default() } };
        let contents = Contents::at_hand(shelf, image).ok().flatten();
        let needs = [Arch::X86_64, Arch::Aarch64].map(|arch| Needs::of(image, contents.as_ref(), arch).ok().flatten());
        let items: Vec<Item> = needs.into_iter().flatten().flat_map(Needs::all).chain(main_item(image)).collect();
        let layout = remote(image).map(|(_, key)| (key, None));
        let current = items.iter().map(|item| (item.key(), item.sha256)).chain(layout).collect();
        Self { current, held, sources: items.into_iter().map(|item| item.from).collect() }
    }

    fn keys(&self) -> BTreeSet<Key> {
        self.current.keys().chain(&self.held).copied().collect()
    }

    fn files(&self, shelf: &Shelf) -> BTreeSet<Sha256> {
        let read = self.keys().into_iter().filter_map(|key| Some(shelf.origin(key)?.sha256));
        read.chain(self.current.values().flatten().copied()).collect()
    }

    fn stored_bytes(&self, shelf: &Shelf) -> u64 {
        let whole: u64 = self.files(shelf).into_iter().filter_map(|sha256| Some(shelf.file(sha256)?.bytes)).sum();
        whole + self.keys().into_iter().map(|key| shelf.partial_bytes(key)).sum::<u64>()
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Removal {
    pub freed: u64,
    /// Bytes that stay because another image has them too.
    pub kept: u64,
}

impl ImageStore {
    /// Deletes what the store has of `doomed` and of no other image.
    pub fn remove(&self, doomed: &BTreeSet<ImageName>, images: &Images) -> Result<Removal, ImageError> {
        let shelf = &self.shelf;
        let claims =
            |names: Vec<&ImageName>| -> Vec<_> { names.iter().map(|it| Claims::of(shelf, it, images)).collect() };
        let (gone, staying) =
            (claims(doomed.iter().collect()), claims(names(shelf, images).difference(doomed).collect()));
        let shared: HashSet<Key> = staying.iter().flat_map(Claims::keys).collect();
        let keys: BTreeSet<Key> = gone.iter().flat_map(Claims::keys).filter(|key| !shared.contains(key)).collect();
        let files: BTreeSet<Sha256> = gone.iter().flat_map(|claims| claims.files(shelf)).collect();
        let locks: Result<Option<Vec<_>>, _> = keys.iter().map(|key| shelf.try_claim(*key)).collect();
        let _locks = locks.map_err(|error| self.write_error(error))?.ok_or(ImageError::Busy)?;

        let delete = || {
            for claims in gone.iter().chain(&staying) {
                self.protect_sources(claims, &files)?;
            }
            // An image that found its checksum in the store has never noted where it came from.
            for (key, sha256) in staying.iter().flat_map(|claims| &claims.current) {
                if let Some(sha256) = sha256.filter(|it| files.contains(it) && shelf.origin(*key).is_none()) {
                    shelf.write(Drawer::Origins, *key, &Origin { version: String::new(), sha256 })?;
                }
            }
            let partial: u64 = keys.iter().map(|key| shelf.partial_bytes(*key)).sum();
            keys.iter().try_for_each(|key| self.forget(*key))?;
            for name in doomed {
                shelf.held_by(name).into_iter().try_for_each(|key| shelf.let_go(name, key))?;
            }
            Ok(partial + shelf.sweep(files.iter().copied())?)
        };
        let freed = delete().map_err(|error| self.write_error(error))?;
        Ok(Removal { freed, kept: files.iter().filter_map(|sha256| Some(shelf.file(*sha256)?.bytes)).sum() })
    }

    /// An operator may have named one of the store's own files as a source.
    fn protect_sources(&self, claims: &Claims, files: &BTreeSet<Sha256>) -> std::io::Result<()> {
        for source in &claims.sources {
            let Source::Path(path) = source else { continue };
            let Ok(real) = path.canonicalize() else { continue };
            let mut stored = files.iter().filter_map(|sha256| self.shelf.file(*sha256));
            if let Some(file) = stored.find(|file| file.path.canonicalize().is_ok_and(|path| path == real)) {
                let origin = Origin { version: String::new(), sha256: file.sha256 };
                self.shelf.write(Drawer::Origins, Key::of(source, Some("itself")), &origin)?;
            }
        }
        Ok(())
    }

    /// Gives up what was fetched for earlier builds of a stream. The files go at the daemon's next
    /// start, since a machine may be reading them.
    pub fn release_old_builds(&self, name: &ImageName, images: &Images) -> Result<(), ImageError> {
        let shelf = &self.shelf;
        if !images.get(name).is_some_and(|image| matches!(image.files, ImageFiles::Stream { .. })) {
            return Ok(());
        }
        let own = Claims::of(shelf, name, images);
        let others = names(shelf, images).into_iter().filter(|other| other != name);
        let shared: HashSet<Key> = others.flat_map(|other| Claims::of(shelf, &other, images).keys()).collect();
        // A new build may repeat a file of the old one, which was then not fetched again.
        let is_repeated =
            |key: Key| shelf.origin(key).is_some_and(|it| own.current.values().any(|sum| *sum == Some(it.sha256)));
        let mut old = own.held.iter().filter(|key| !own.current.contains_key(key) && !is_repeated(**key));
        let released = old.try_for_each(|key| {
            let Some(_claim) = shelf.try_claim(*key)? else { return Ok(()) };
            if !shared.contains(key) {
                self.forget(*key)?;
            }
            shelf.let_go(name, *key)
        });
        released.map_err(|error| self.write_error(error))
    }

    fn forget(&self, key: Key) -> std::io::Result<()> {
        self.shelf.discard_partial(key)?;
        self.shelf.delete(Drawer::Origins, key).and(self.shelf.delete(Drawer::Layouts, key))
    }
}
