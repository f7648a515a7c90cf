//! A download that goes on where it stopped, in this process or a later one.

use std::time::Duration;

use headers::{ContentRange, HeaderMapExt};
use muster_core::text::byte_size;
use reqwest::{
    Method, Response, StatusCode,
    header::{self, HeaderMap},
};
use serde::{Deserialize, Serialize};
use tokio::{fs::File, io::AsyncWriteExt};
use url::Url;

use super::{
    ImageError, ImageStore,
    shelf::{Drawer, Key},
    source::{self, download_error},
};
use crate::{config::Source, error::chain};

/// Before each further try that follows one without progress.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(9)];

/// What the server said of the file when its first byte came.
#[derive(Serialize, Deserialize)]
pub(super) struct Resume {
    /// A strong ETag, or else the time of the last change.
    validator: Option<String>,
    pub total: Option<u64>,
}

impl Resume {
    fn of(response: &Response) -> Self {
        let text = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let validator = text(header::ETAG).filter(|tag| !tag.starts_with("W/")).or(text(header::LAST_MODIFIED));
        Self { validator: validator.map(str::to_owned), total: response.content_length() }
    }

    /// Some servers honour `Range` and overlook `If-Range`, so the answer is checked.
    fn is_continued_by(&self, response: &Response, held: u64) -> bool {
        let Some(range) = response.headers().typed_get::<ContentRange>() else { return false };
        let validator = Self::of(response).validator;
        response.status() == StatusCode::PARTIAL_CONTENT
            && range.bytes_range().is_some_and(|(first, last)| first == held && last.checked_add(1) == self.total)
            && range.bytes_len() == self.total
            && (validator.is_none() || validator == self.validator)
    }
}

pub(super) struct Download<'a> {
    pub store: &'a ImageStore,
    pub url: &'a Url,
    /// The mirror that `url` is on, if that has credentials.
    pub tree: Option<&'a Url>,
    /// The caller has claimed it.
    pub key: Key,
    /// Whether a checksum would show that the file changed between two tries.
    pub is_checked: bool,
}

impl Download<'_> {
    /// Completes the partial file. Tells whether it was put together from several answers.
    pub async fn run(&self) -> Result<bool, ImageError> {
        let held = || self.store.shelf.partial_bytes(self.key);
        let (mut furthest, mut pauses) = (held(), [].iter());
        loop {
            let error = match self.attempt().await {
                Err(error) if error.may_pass() => error,
                outcome => return outcome,
            };
            // A server that has given nothing is not waited for, so that a wrong URL shows at once.
            if held() > furthest {
                (furthest, pauses) = (held(), PAUSES.iter());
            }
            let Some(pause) = pauses.next() else { return Err(error) };
            self.store.audience.tell(&format!("{}; trying again", chain(&error)));
            tokio::time::sleep(*pause).await;
        }
    }

    async fn attempt(&self) -> Result<bool, ImageError> {
        let Self { store, url, key, .. } = *self;
        let (from, held) = (Source::Url(url.clone()), store.shelf.partial_bytes(key));
        let resume = store.shelf.read::<Resume>(Drawer::Resumes, key);
        let resume = resume.filter(|it| held > 0 && it.total.is_some() && (it.validator.is_some() || self.is_checked));
        let mut response = match resume {
            None => self.request(None).await?,
            Some(resume) if resume.total == Some(held) => return Ok(true),
            Some(resume) => {
                let response = self.request(Some((held, &resume))).await?;
                if resume.is_continued_by(&response, held) {
                    store.audience.tell(&format!("resuming {from} at {}", byte_size(held)));
                    return self.receive(response, held, resume.total).await.map(|()| true);
                }
                response
            }
        };
        if matches!(response.status(), StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) {
            response = self.request(None).await?;
        }
        let response = response.error_for_status().map_err(download_error(url))?;
        if response.status() != StatusCode::OK {
            let cause = format!("the server answers {}, and not with the file", response.status());
            return Err(ImageError::read(&from, std::io::Error::other(cause)));
        }
        let resume = Resume::of(&response);
        let size = resume.total.map(|total| format!(" ({})", byte_size(total))).unwrap_or_default();
        store.audience.tell(&format!("downloading {from}{size}{}", if held > 0 { " from its start" } else { "" }));
        let begun = store.shelf.discard_partial(key).and_then(|()| store.shelf.write(Drawer::Resumes, key, &resume));
        begun.map_err(|error| store.write_error(error))?;
        self.receive(response, 0, resume.total).await.map(|()| false)
    }

    async fn request(&self, rest: Option<(u64, &Resume)>) -> Result<Response, ImageError> {
        let mut headers = HeaderMap::new();
        if let Some((held, resume)) = rest {
            headers.extend(format!("bytes={held}-").parse().ok().map(|range| (header::RANGE, range)));
            headers.extend(resume.validator.iter().filter_map(|it| Some((header::IF_RANGE, it.parse().ok()?))));
        }
        let Some(tree) = self.tree else {
            return source::get(self.store.client(self.url).await?, self.url, headers).await;
        };
        self.store.ask_mirror(tree, Method::GET, self.url.clone(), headers).await?.ok_or_else(|| {
            let cause = "the mirror redirects to a folder, or out of the tree that the credentials are for";
            ImageError::read(&Source::Url(self.url.clone()), std::io::Error::other(cause))
        })
    }

    async fn receive(&self, mut response: Response, held: u64, total: Option<u64>) -> Result<(), ImageError> {
        let Self { store, url, key, .. } = *self;
        let (from, write_error) = (Source::Url(url.clone()), |error| store.write_error(error));
        store.require_room(&from, total.unwrap_or(0).saturating_sub(held))?;
        let path = store.shelf.path(Drawer::Partial, key);
        let mut file = File::options().create(true).append(true).open(path).await.map_err(write_error)?;
        let mut meter = store.audience.meter(format!("downloading {from}"), held, total);
        let end = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    file.write_all(&chunk).await.map_err(write_error)?;
                    meter.advance(chunk.len());
                }
                end => break end,
            }
        };
        file.flush().await.map_err(write_error)?;
        end.map_err(download_error(url))?;
        match total.is_some_and(|total| total != store.shelf.partial_bytes(key)) {
            true => Err(ImageError::read(&from, std::io::Error::other("the server sent another size than it named"))),
            false => Ok(()),
        }
    }
}
