//! ISOs and trees, as repositories.

use axum::{
    Extension,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, HeaderName, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures_util::stream;

use super::{Refusal, connection::Ends, files, mirror::Detour};
use crate::{
    app::App,
    error::chain,
    images::{RepositoryFile, Slice},
};

/// What passes between a machine and a mirror. Any other header could carry or ask for credentials.
const ASKED: [HeaderName; 3] = [header::RANGE, header::IF_RANGE, header::IF_NONE_MATCH];
const ANSWERED: [HeaderName; 5] =
    [header::CONTENT_LENGTH, header::CONTENT_RANGE, header::ACCEPT_RANGES, header::ETAG, header::LAST_MODIFIED];

pub(super) async fn whole_iso(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    Path(file): Path<String>,
    (detour, uri, request): (Detour, Uri, HeaderMap),
) -> Result<Response, Refusal> {
    let name = file.strip_suffix(".iso").and_then(|name| name.parse().ok()).ok_or(Refusal::NoSuchFile)?;
    let image = app.former_images.image_for(&app, ends.peer, &name).ok_or(Refusal::NoSuchFile)?;
    let iso = app.images.whole_iso(&image).await.map_err(|error| Refusal::unusable_image(chain(&error)))?;
    send_local(&detour, &uri, &request, iso.ok_or(Refusal::NoSuchFile)?).await
}

pub(super) async fn file(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    Path((name, path)): Path<(String, String)>,
    (detour, method, uri, request): (Detour, Method, Uri, HeaderMap),
) -> Result<Response, Refusal> {
    let name = name.parse().map_err(|_| Refusal::NoSuchFile)?;
    let image = app.former_images.image_for(&app, ends.peer, &name).ok_or(Refusal::NoSuchFile)?;
    let file = app.images.repository_file(&image, &path, method, only(&ASKED, &request)).await;
    match file.map_err(|error| Refusal::unusable_image(chain(&error)))?.ok_or(Refusal::NoSuchFile)? {
        RepositoryFile::Local(slice) => send_local(&detour, &uri, &request, slice).await,
        RepositoryFile::Relayed(answer) => match answer.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED => Ok(relay(answer)),
            // The mirror's own error page might repeat the URL.
            status @ StatusCode::RANGE_NOT_SATISFIABLE => Ok(status.into_response()),
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN | StatusCode::GONE => Err(Refusal::NoSuchFile),
            status => Err(Refusal::unusable_image(format!("the mirror of image {name} answers {status}"))),
        },
    }
}

async fn send_local(detour: &Detour, uri: &Uri, request: &HeaderMap, file: Slice) -> Result<Response, Refusal> {
    let redirect = detour.to(uri.path(), file.tag(), file.bytes()).await?;
    Ok(redirect.map_or_else(|| files::send_slice(request, file), IntoResponse::into_response))
}

fn relay(answer: reqwest::Response) -> Response {
    let (status, headers) = (answer.status(), only(&ANSWERED, answer.headers()));
    let chunks = stream::try_unfold(answer, |mut answer| async {
        let chunk = answer.chunk().await.map_err(reqwest::Error::without_url);
        chunk.map(|chunk| chunk.map(|chunk| (chunk, answer)))
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}

fn only(names: &[HeaderName], headers: &HeaderMap) -> HeaderMap {
    names.iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect()
}
