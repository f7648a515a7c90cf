//! Loaders that the operator hands in.

use std::{io, path::Path, time::Duration};

use muster_core::{digest::Sha256, firmware::Loader, text::byte_size};

use super::{
    LoaderError, LoaderFile, Origin,
    binary::{self, Misfit},
    cache::{Cache, Record, Shelf},
    choice,
    file::MAX_BYTES,
};
use crate::{
    config::{Server, Source},
    images::{ImageError, Reader},
};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub enum AddError {
    #[error("a download must be checked; give its checksum with --sha256")]
    NoChecksum,
    #[error("cannot read it: {0}; give the path or URL of one loader")]
    Read(io::Error),
    #[error("{}; check the URL, or download the file and add that", crate::error::chain(.0))]
    Download(ImageError),
    #[error("it is larger than {}, which no loader is; check the URL", byte_size(MAX_BYTES))]
    TooLarge,
    #[error("it did not arrive within {}; download the file and add that", humantime::format_duration(*.0))]
    TooSlow(Duration),
    #[error("its SHA-256 is {found}, not {expected}; correct --sha256, or get the file again")]
    Checksum { expected: Sha256, found: Sha256 },
    #[error(transparent)]
    Misfit(#[from] Misfit),
    #[error(transparent)]
    Cache(#[from] LoaderError),
}

/// From now on `loader` is this file, whatever else is found or built.
pub async fn add(server: &Server, loader: Loader, from: &Source, expected: Option<Sha256>) -> Result<(), AddError> {
    let file = match from {
        Source::Path(path) => LoaderFile::read(path).map_err(AddError::Read)?,
        Source::Url(_) if expected.is_none() => return Err(AddError::NoChecksum),
        Source::Url(url) => download(url, DOWNLOAD_TIMEOUT).await?,
    };
    if let Some(expected) = expected.filter(|expected| *expected != file.sha256) {
        return Err(AddError::Checksum { expected, found: file.sha256 });
    }
    binary::check(loader, &file.bytes)?;
    Ok(Cache::for_writing(&server.state_dir)?.put(Shelf::Added, loader, Record::of(&file, from), &file)?)
}

pub(super) async fn download(from: &url::Url, timeout: Duration) -> Result<LoaderFile, AddError> {
    let whole = async {
        let mut reader = Reader::open(from).await.map_err(AddError::Download)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = reader.chunk().await.map_err(AddError::Download)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > MAX_BYTES {
                return Err(AddError::TooLarge);
            }
        }
        Ok(LoaderFile::new(bytes))
    };
    tokio::time::timeout(timeout, whole).await.unwrap_or(Err(AddError::TooSlow(timeout)))
}

/// Forgets the added loader, or else a cached copy that has outlived its source. Says whether there was either.
pub fn remove(server: &Server, loader: Loader) -> Result<bool, LoaderError> {
    let cache = Cache::for_writing(&server.state_dir)?;
    if cache.forget(Shelf::Added, loader)? {
        return Ok(true);
    }
    let choices = choice::choose(server, Path::new("/"), &cache);
    let has_source = choices[&loader].found.as_ref().is_some_and(|found| found.origin != Origin::CachedCopy);
    Ok(!has_source && cache.forget(Shelf::Found, loader)?)
}
