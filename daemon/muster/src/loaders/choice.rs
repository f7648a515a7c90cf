//! Which of a loader's sources is served.

use std::{collections::BTreeMap, fmt, path::Path};

use muster_core::firmware::{Arch, Efi, Loader};
use serde::Serialize;

use super::{
    LoaderFile, binary,
    cache::{Cache, Record, Shelf},
    locations,
};
use crate::config::Server;

/// In the order of preference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Added,
    Built,
    Folder,
    Package,
    /// Of a file that is gone from its folder or package.
    CachedCopy,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Added => "added",
            Self::Built => "built",
            Self::Folder => "folder",
            Self::Package => "package",
            Self::CachedCopy => "cached copy",
        })
    }
}

pub(super) struct Candidate {
    pub origin: Origin,
    pub record: Record,
    pub file: LoaderFile,
}

#[derive(Default)]
pub(super) struct Choice {
    /// Added or built.
    pub own: Option<Candidate>,
    /// From a folder or a package, now or once.
    pub found: Option<Candidate>,
    /// What was passed over, and why.
    pub warnings: Vec<String>,
}

/// Packages are looked for under `root`.
pub(super) fn choose(server: &Server, root: &Path, cache: &Cache) -> BTreeMap<Loader, Choice> {
    let mut choices: BTreeMap<_, _> = Loader::all().map(|it| (it, Choice::make(it, server, root, cache))).collect();
    for arch in [Arch::X86_64, Arch::Aarch64] {
        let [shim, grub] = [Efi::Shim, Efi::Grub].map(|program| Loader::Efi(arch, program));
        let vendor = |loader| choices[&loader].served()?.record.vendor.clone();
        if let Some((ours, theirs)) = vendor(shim).zip(vendor(grub)).filter(|(ours, theirs)| ours != theirs)
            && let Some(choice) = choices.get_mut(&grub)
        {
            choice.found = None;
            choice.warnings.push(format!(
                "{grub} from {theirs} is passed over: {shim} is from {ours} and would not start it; \
                 install or add both from one vendor"
            ));
        }
    }
    choices
}

impl Choice {
    pub fn served(&self) -> Option<&Candidate> {
        self.own.as_ref().or(self.found.as_ref())
    }

    fn make(loader: Loader, server: &Server, root: &Path, cache: &Cache) -> Self {
        let mut choice = Self::default();
        let is_built = server.ipxe_build.as_ref().is_some_and(|build| build.targets.contains_key(&loader));
        choice.own = choice.kept(loader, cache, Shelf::Added);
        if choice.own.is_none() && is_built {
            choice.own = choice.kept(loader, cache, Shelf::Built);
        }
        choice.found = choice.search(loader, server, root).or_else(|| choice.kept(loader, cache, Shelf::Found));
        choice
    }

    fn kept(&mut self, loader: Loader, cache: &Cache, shelf: Shelf) -> Option<Candidate> {
        let (origin, check): (_, fn(_, &[u8]) -> _) = match shelf {
            Shelf::Added => (Origin::Added, binary::check),
            Shelf::Built => (Origin::Built, binary::check),
            Shelf::Found => (Origin::CachedCopy, binary::check_leniently),
        };
        let cause = match cache.newest(shelf, loader).transpose()? {
            Ok((record, file)) if check(loader, &file.bytes).is_ok() => {
                return Some(Candidate { origin, record, file });
            }
            Ok(_) => "its record names a file for other firmware".to_owned(),
            Err(damage) => damage.to_string(),
        };
        self.warnings.push(match shelf {
            Shelf::Added => format!(
                "the added {loader} is not served: {cause}; add it again, or run `muster ipxe remove {loader}`"
            ),
            Shelf::Built => format!("the built {loader} is not served: {cause}; run `muster ipxe rebuild {loader}`"),
            Shelf::Found => format!(
                "the cached copy of {loader} is not served: {cause}; restore its source, or run `muster ipxe remove {loader}`"
            ),
        });
        None
    }

    fn search(&mut self, loader: Loader, server: &Server, root: &Path) -> Option<Candidate> {
        let in_folders = server.ipxe_dirs.iter().map(|dir| (Origin::Folder, dir.join(loader.file_name()), None));
        let packaged = locations::packaged(root, loader).into_iter().map(|it| (Origin::Package, it.path, it.vendor));
        in_folders.chain(packaged).find_map(|(origin, path, vendor)| {
            let cause = match LoaderFile::read(&path) {
                Ok(file) => match binary::check_leniently(loader, &file.bytes) {
                    Ok(()) => {
                        let record = Record { vendor: vendor.map(str::to_owned), ..Record::of(&file, path.display()) };
                        return Some(Candidate { origin, record, file });
                    }
                    Err(misfit) => misfit.to_string(),
                },
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
                Err(error) => error.to_string(),
            };
            self.warnings.push(format!("the loader {} is passed over: {cause}", path.display()));
            None
        })
    }
}
