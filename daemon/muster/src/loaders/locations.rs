//! The built-in table of where distributions keep their loaders.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use muster_core::{
    firmware::{Efi, Loader},
    text::version_numbers,
};
use serde::Deserialize;

const VENDOR_MARK: &str = "{vendor}";
/// The vendor of a shim or GRUB whose path names none.
const DEBIAN_FAMILY: &str = "Debian or Ubuntu";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    vendors: Vec<String>,
    loaders: HashMap<String, Location>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Location {
    pub firmware: String,
    /// `None` where no distribution ships it.
    pub packages: Option<String>,
    #[serde(default)]
    paths: Vec<String>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../ipxe/locations.toml")).expect("the built-in table is valid")
});

pub(super) fn of(loader: Loader) -> &'static Location {
    &TABLE.loaders[loader.file_name()]
}

pub(super) struct Packaged {
    pub path: PathBuf,
    /// Who signed it. Only for a shim or GRUB.
    pub vendor: Option<&'static str>,
}

/// The files that packages have put under `root`, the best first.
pub(super) fn packaged(root: &Path, loader: Loader) -> Vec<Packaged> {
    let Loader::Efi(arch, Efi::Shim | Efi::Grub) = loader else {
        let paths = of(loader).paths.iter().flat_map(|pattern| existing(root, pattern));
        return paths.map(|path| Packaged { path, vendor: None }).collect();
    };
    let mut vendors: Vec<&str> = [DEBIAN_FAMILY].into_iter().chain(TABLE.vendors.iter().map(String::as_str)).collect();
    // One that has both comes first, so that a stray shim does not spoil a pair.
    vendors.sort_by_cached_key(|vendor| {
        [Efi::Shim, Efi::Grub].into_iter().any(|part| signed_by(root, Loader::Efi(arch, part), vendor).is_empty())
    });
    let files_of =
        |vendor| signed_by(root, loader, vendor).into_iter().map(move |path| Packaged { path, vendor: Some(vendor) });
    vendors.into_iter().flat_map(files_of).collect()
}

fn signed_by(root: &Path, loader: Loader, vendor: &str) -> Vec<PathBuf> {
    let patterns = of(loader).paths.iter().filter(|pattern| pattern.contains(VENDOR_MARK) != (vendor == DEBIAN_FAMILY));
    patterns.flat_map(|pattern| existing(root, &pattern.replace(VENDOR_MARK, vendor))).collect()
}

/// What lies in a closed folder counts as absent: on most hosts only root may look into /boot/efi.
fn existing(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = pattern.trim_start_matches('/');
    let mut paths = match pattern.split_once("/*/") {
        None => vec![root.join(pattern)],
        Some((parent, rest)) => {
            let mut versions: Vec<_> = fs::read_dir(root.join(parent)).into_iter().flatten().flatten().collect();
            versions.sort_by_cached_key(|folder| Reverse(version_numbers(&folder.file_name().to_string_lossy())));
            versions.into_iter().map(|folder| folder.path().join(rest)).collect()
        }
    };
    paths.retain(|path| path.exists());
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_every_loader_and_no_path_twice() {
        assert_eq!(TABLE.loaders.len(), Loader::all().count());
        let mut seen = std::collections::HashSet::new();
        for location in Loader::all().map(of) {
            assert_eq!(location.packages.is_none(), location.paths.is_empty());
            assert!(location.paths.iter().all(|path| path.starts_with('/') && seen.insert(path)), "{location:?}");
        }
    }
}
