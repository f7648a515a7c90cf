//! Sending a file, with HEAD, Range and ETag.

use std::{
    io,
    ops::{Bound, Range},
};

use axum::{
    body::Body,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::stream;
use headers::{AcceptRanges, ContentLength, ContentRange, ETag, HeaderMapExt};
use muster_core::digest::Sha256;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Refusal, sendfile::Outbox};
use crate::{
    boot_files::Download,
    error::chain,
    images::{Slice, StoredFile},
    journal::MessageId,
    loaders::LoaderFile,
};

const CHUNK_BYTES: usize = 128 << 10;
/// A peer that does not read holds its chunk, so only so many are large.
static LARGE_CHUNKS: Semaphore = Semaphore::const_new(256);
const SMALL_CHUNK_BYTES: usize = 16 << 10;

struct Chunk {
    bytes: Vec<u8>,
    _place: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) async fn send_stored(
    request: &HeaderMap,
    outbox: Outbox,
    stored: &StoredFile,
    download: Option<Download>,
) -> Result<Response, Refusal> {
    let (mut response, range) = negotiate(request, stored.sha256, stored.bytes, content_type(download.as_ref()));
    let Some(range) = range else { return Ok(response) };
    let file = tokio::fs::File::open(&stored.path).await.map_err(|error| Refusal::unusable_image(chain(&error)))?;
    let mut download = download.filter(|_| range.end == stored.bytes);
    download.iter_mut().for_each(|download| download.begin(range.end - range.start));
    *response.body_mut() = Body::from_stream(outbox.placeholders(file.into_std().await, range, download));
    Ok(response)
}

/// It is copied, so that the connection can be cut if the file is written to meanwhile.
pub(super) fn send_slice(request: &HeaderMap, slice: Slice) -> Response {
    let (mut response, range) = negotiate(request, slice.tag(), slice.bytes(), content_type(None));
    let Some(range) = range else { return response };
    let chunks = stream::try_unfold((slice, range), |(slice, range)| async move {
        if range.is_empty() {
            return io::Result::Ok(None);
        }
        let place = LARGE_CHUNKS.try_acquire().ok();
        let most = if place.is_some() { CHUNK_BYTES } else { SMALL_CHUNK_BYTES };
        let (offset, limit) = (range.start, (range.end - range.start).min(most as u64) as usize);
        let (chunk, slice) = tokio::task::spawn_blocking(move || (slice.read(offset, limit), slice)).await?;
        let chunk = chunk.inspect_err(|error| {
            let id = MessageId::ImageUnusable;
            tracing::warn!(%id, topic = "", "stopped sending a file of an ISO or tree: {error}");
        })?;
        let rest = offset + chunk.len() as u64..range.end;
        Ok(Some((Bytes::from_owner(Chunk { bytes: chunk, _place: place }), (slice, rest))))
    });
    *response.body_mut() = Body::from_stream(chunks);
    response
}

pub(super) fn send_loader(request: &HeaderMap, loader: &LoaderFile, download: Download) -> Response {
    let (mut response, range) =
        negotiate(request, loader.sha256, loader.bytes.len() as u64, content_type(Some(&download)));
    if let Some(range) = range {
        let bytes = loader.bytes.slice(range.start as usize..range.end as usize);
        let mut download = Some(download).filter(|_| range.end == loader.bytes.len() as u64);
        download.iter_mut().for_each(|download| download.begin(bytes.len() as u64));
        *response.body_mut() = Body::from_stream(stream::once(async move {
            download.iter_mut().for_each(|download| download.advance(bytes.len()));
            io::Result::Ok(bytes)
        }));
    }
    response
}

/// Firmware tells what a file is by this exact text.
fn content_type(download: Option<&Download>) -> &'static str {
    if download.is_some_and(Download::is_efi_program) { "application/efi" } else { "application/octet-stream" }
}

/// The answer without its body, and the bytes that belong in it.
fn negotiate(
    request: &HeaderMap,
    tag: Sha256,
    length: u64,
    content_type: &'static str,
) -> (Response, Option<Range<u64>>) {
    let (tag, weak_tag) = (format!("\"{tag}\""), format!("W/\"{tag}\""));
    let Ok(etag) = tag.parse::<ETag>() else { return (Refusal::Unavailable.into_response(), None) };
    let mut headers = HeaderMap::new();
    headers.typed_insert(etag);
    headers.typed_insert(AcceptRanges::bytes());
    let without_body = |status: StatusCode, headers| ((status, headers).into_response(), None);
    if lists_any(request, header::IF_MATCH, &[&tag, "*"]) == Some(false) {
        return without_body(StatusCode::PRECONDITION_FAILED, headers);
    }
    if lists_any(request, header::IF_NONE_MATCH, &[&tag, &weak_tag, "*"]) == Some(true) {
        return without_body(StatusCode::NOT_MODIFIED, headers);
    }
    let changed = lists_any(request, header::IF_RANGE, &[&tag]) == Some(false);
    let (status, range) = match request.typed_get().filter(|_| !changed).and_then(|range| single_range(&range, length))
    {
        None => (StatusCode::OK, 0..length),
        Some(range) => match (!range.is_empty()).then(|| ContentRange::bytes(range.clone(), length)) {
            Some(Ok(content_range)) => {
                headers.typed_insert(content_range);
                (StatusCode::PARTIAL_CONTENT, range)
            }
            _ => {
                headers.typed_insert(ContentRange::unsatisfied_bytes(length));
                return without_body(StatusCode::RANGE_NOT_SATISFIABLE, headers);
            }
        },
    };
    headers.typed_insert(ContentLength(range.end - range.start));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    ((status, headers).into_response(), Some(range))
}

/// `None` without that header. The `headers` crate would panic in a debug build on a tag with a space.
fn lists_any(request: &HeaderMap, name: HeaderName, tags: &[&str]) -> Option<bool> {
    let mut listed = request.get_all(&name).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    request.contains_key(&name).then(|| listed.any(|it| tags.iter().any(|tag| tag.as_bytes() == it.trim_ascii())))
}

/// Empty if it lies beyond the file. `None` for several ranges or a backward one, to which the
/// whole file is a proper answer.
fn single_range(wanted: &headers::Range, length: u64) -> Option<Range<u64>> {
    let mut ranges = wanted.satisfiable_ranges(length);
    match (ranges.next()?, ranges.next()) {
        ((Bound::Included(first), Bound::Unbounded), None) => Some(first..length),
        ((Bound::Included(first), Bound::Included(last)), None) if first <= last => {
            Some(first..length.min(last.saturating_add(1)))
        }
        _ => None,
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
