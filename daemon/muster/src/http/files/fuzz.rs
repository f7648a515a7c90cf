//! Checks of ranges and conditions in a request for a file.

use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use headers::{ContentLength, ContentRange, HeaderMapExt};
use muster_core::digest::Sha256;

use super::negotiate;
use crate::fuzz::{Parser, lossy, seeds};

const TAG: Sha256 = Sha256([0; 32]);

pub const RANGE: Parser = Parser {
    name: "http-range",
    check: |input| {
        let header = |line: &str| -> Option<(HeaderName, HeaderValue)> {
            let (name, value) = line.split_once(": ")?;
            Some((name.parse().ok()?, value.parse().ok()?))
        };
        let request: HeaderMap = lossy(input).lines().take(100).filter_map(header).collect();
        [0, 1, 1000, u64::MAX].map(|length| is_partial(&request, length)).contains(&true)
    },
    seeds: || {
        seeds(&[
            "Range: bytes=10-19",
            "Range: bytes=-5\nIf-None-Match: W/\"other\"",
            &format!("Range: bytes=990-\nIf-Range: \"{TAG}\"\nIf-Match: *"),
        ])
    },
};

fn is_partial(request: &HeaderMap, length: u64) -> bool {
    let (response, Some(range)) = negotiate(request, TAG, length, "application/efi") else { return false };
    assert!(range.start <= range.end && range.end <= length);
    assert_eq!(response.headers().typed_get(), Some(ContentLength(range.end - range.start)));
    match response.headers().typed_get::<ContentRange>() {
        Some(told) => assert_eq!(told.bytes_range(), Some((range.start, range.end - 1))),
        None => assert_eq!(range, 0..length),
    }
    response.status() == StatusCode::PARTIAL_CONTENT
}
