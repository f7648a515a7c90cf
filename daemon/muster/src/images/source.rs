//! Reading from a web server.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Client, Response};
use url::Url;

use super::ImageError;
use crate::config::Source;

const STALL: Duration = Duration::from_mins(1);

/// It takes its proxies from the environment.
pub(super) fn client() -> reqwest::Result<Client> {
    let agent = concat!("muster/", env!("CARGO_PKG_VERSION"));
    Client::builder().user_agent(agent).referer(false).connect_timeout(STALL).read_timeout(STALL).build()
}

/// A small file, which is not worth resuming.
pub(crate) struct Reader<'a> {
    from: &'a Url,
    response: Response,
}

impl<'a> Reader<'a> {
    pub async fn open(from: &'a Url) -> Result<Self, ImageError> {
        Self::with(&client().map_err(download_error(from))?, from).await
    }

    pub(super) async fn with(client: &Client, from: &'a Url) -> Result<Self, ImageError> {
        let response = client.get(from.clone()).send().await.and_then(Response::error_for_status);
        Ok(Self { from, response: response.map_err(download_error(from))? })
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ImageError> {
        self.response.chunk().await.map_err(download_error(self.from))
    }

    pub(super) async fn head(mut self, limit: usize) -> Result<Vec<u8>, ImageError> {
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(&chunk);
        }
        bytes.truncate(limit);
        Ok(bytes)
    }
}

pub(super) fn download_error(from: &Url) -> impl Fn(reqwest::Error) -> ImageError {
    // The URL may hold credentials.
    |source| ImageError::Download { from: Box::new(Source::Url(from.clone())), source: source.without_url() }
}
