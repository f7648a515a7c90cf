//! Reading an image from where the configuration says that it is.

use std::{os::unix::fs::MetadataExt, time::Duration};

use bytes::{Bytes, BytesMut};
use tokio::{fs::File, io::AsyncReadExt};

use super::ImageError;
use crate::config::Source;

const CHUNK_BYTES: usize = 1 << 20;
const STALL: Duration = Duration::from_mins(1);

pub(crate) struct Reader<'a> {
    from: &'a Source,
    body: Body,
}

enum Body {
    File(File),
    Download(reqwest::Response),
}

impl<'a> Reader<'a> {
    pub async fn open(from: &'a Source) -> Result<Self, ImageError> {
        let body = match from {
            Source::Path(path) => Body::File(File::open(path).await.map_err(|source| read_error(from, source))?),
            Source::Url(url) => {
                Body::Download(download(url.clone()).await.map_err(|source| download_error(from, source))?)
            }
        };
        Ok(Self { from, body })
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ImageError> {
        match &mut self.body {
            Body::File(file) => {
                let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
                let count = file.read_buf(&mut chunk).await.map_err(|source| read_error(self.from, source))?;
                Ok((count > 0).then(|| chunk.freeze()))
            }
            Body::Download(response) => response.chunk().await.map_err(|source| download_error(self.from, source)),
        }
    }
}

async fn download(url: url::Url) -> reqwest::Result<reqwest::Response> {
    let client = reqwest::Client::builder().connect_timeout(STALL).read_timeout(STALL).build()?;
    client.get(url).send().await?.error_for_status()
}

/// Changes whenever the source does, as far as can be told without reading it. A URL is taken to
/// stay the same.
pub(super) async fn version(from: &Source) -> Result<String, ImageError> {
    let Source::Path(path) = from else { return Ok(String::new()) };
    let file = tokio::fs::metadata(path).await.map_err(|source| read_error(from, source))?;
    if !file.is_file() {
        return Err(read_error(from, std::io::Error::other("it is not a regular file")));
    }
    Ok(format!("{} {} {}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

fn read_error(from: &Source, source: std::io::Error) -> ImageError {
    ImageError::Read { from: Box::new(from.clone()), source }
}

fn download_error(from: &Source, source: reqwest::Error) -> ImageError {
    // The URL may hold credentials.
    ImageError::Download { from: Box::new(from.clone()), source: source.without_url() }
}
