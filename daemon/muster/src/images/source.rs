//! Reading from a web server.

use std::{io, time::Duration};

use bytes::Bytes;
use reqwest::{
    Client, Method, Response,
    header::{self, HeaderMap},
    redirect::Policy,
};
use url::Url;

use super::ImageError;
use crate::config::Source;

const STALL: Duration = Duration::from_mins(1);
const MOST_REDIRECTS: usize = 10;

/// It takes its proxies from the environment.
pub(super) fn client() -> reqwest::Result<Client> {
    let agent = concat!("muster/", env!("CARGO_PKG_VERSION"));
    // reqwest would hand the credentials to another server that redirects to itself.
    let builder = Client::builder().redirect(Policy::none());
    builder.user_agent(agent).connect_timeout(STALL).read_timeout(STALL).build()
}

/// The credentials of `from` go to its own server alone.
pub(super) async fn get(client: &Client, from: &Url, headers: HeaderMap) -> Result<Response, ImageError> {
    let answer = follow(client, Method::GET, from, headers, |target| with_login_of(from, target)).await?;
    answer.ok_or_else(|| ImageError::read(&Source::Url(from.clone()), io::Error::other("it redirects to no valid URL")))
}

/// `redirected` tells what to ask for in place of a redirect's target. `None` where it refuses one.
pub(super) async fn follow(
    client: &Client,
    method: Method,
    from: &Url,
    headers: HeaderMap,
    redirected: impl Fn(Url) -> Option<Url>,
) -> Result<Option<Response>, ImageError> {
    let mut url = from.clone();
    for _ in 0..=MOST_REDIRECTS {
        let answer = client.request(method.clone(), url.clone()).headers(headers.clone()).send().await;
        let answer = answer.map_err(download_error(from))?;
        let location = answer.headers().get(header::LOCATION).filter(|_| answer.status().is_redirection());
        let Some(location) = location else { return Ok(Some(answer)) };
        let target = str::from_utf8(location.as_bytes()).ok().and_then(|location| url.join(location).ok());
        let Some(next) = target.and_then(&redirected) else { return Ok(None) };
        url = next;
    }
    Err(ImageError::read(&Source::Url(from.clone()), io::Error::other("it redirects without end")))
}

/// With the user name and password of `own` on the same server, and with none on another.
pub(super) fn with_login_of(own: &Url, mut target: Url) -> Option<Url> {
    let (user, password) = if target.origin() == own.origin() { (own.username(), own.password()) } else { ("", None) };
    target.set_username(user).and(target.set_password(password)).ok()?;
    Some(target)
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
        Self::of(from, get(client, from, HeaderMap::new()).await?)
    }

    pub(super) fn of(from: &'a Url, response: Response) -> Result<Self, ImageError> {
        Ok(Self { from, response: response.error_for_status().map_err(download_error(from))? })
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
