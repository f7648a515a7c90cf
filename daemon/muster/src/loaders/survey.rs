//! What `muster ipxe list` shows.

use std::path::Path;

use muster_core::{digest::Sha256, firmware::Loader};
use serde::Serialize;

use super::{
    LoaderError, Origin, build,
    cache::Cache,
    choice::{self, Choice},
    locations,
};
use crate::config::Server;

#[derive(Debug, Clone, Serialize)]
pub struct LoaderEntry {
    pub name: &'static str,
    pub firmware: &'static str,
    pub sha256: Option<Sha256>,
    pub bytes: Option<u64>,
    /// Where it is found, where it once came from, or the program that built it.
    pub source: Option<String>,
    pub cached: bool,
    pub origin: Option<Origin>,
    pub warnings: Vec<String>,
}

/// What a daemon started now would serve. Writes nothing.
pub fn survey(server: &Server) -> Result<Vec<LoaderEntry>, LoaderError> {
    let cache = Cache::for_reading(&server.state_dir)?;
    let entry = |(loader, choice): (Loader, Choice)| {
        let served = choice.served();
        let outdated = match served {
            Some(served) if served.origin == Origin::Added => None,
            _ => build::why_outdated(server, loader, served.and_then(|served| served.record.inputs)),
        };
        LoaderEntry {
            name: loader.file_name(),
            firmware: &locations::of(loader).firmware,
            sha256: served.map(|served| served.file.sha256),
            bytes: served.map(|served| served.file.bytes.len() as u64),
            source: served.map(|served| served.record.source.clone()),
            cached: served.is_some_and(|served| cache.copy(served.file.sha256).is_ok()),
            origin: served.map(|served| served.origin),
            warnings: choice.warnings.iter().cloned().chain(outdated).collect(),
        }
    };
    Ok(choice::choose(server, Path::new("/"), &cache).into_iter().map(entry).collect())
}
