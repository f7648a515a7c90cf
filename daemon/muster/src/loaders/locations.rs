//! The built-in table of where distributions keep their loaders.

use std::{collections::HashMap, path::PathBuf, sync::LazyLock};

use muster_core::firmware::Loader;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Location {
    pub firmware: String,
    pub packages: String,
    pub paths: Vec<PathBuf>,
}

static TABLE: LazyLock<HashMap<String, Location>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../ipxe/locations.toml")).expect("the built-in table is valid")
});

pub(super) fn of(loader: Loader) -> &'static Location {
    &TABLE[loader.file_name()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_every_loader_and_no_other() {
        assert_eq!(TABLE.len(), Loader::all().count());
        for loader in Loader::all() {
            assert!(of(loader).paths.iter().all(|path| path.is_absolute()));
        }
    }
}
