//! What firmware and loaders fetch.

use axum::{
    Extension,
    extract::{Path, State},
    http::{HeaderMap, Method, Uri},
    response::Response,
};
use percent_encoding::percent_decode_str;

use super::{Refusal, connection::Ends, documents, files};
use crate::{
    app::App,
    boot_files::{Content, Name},
};

pub(super) async fn netboot_file(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    (method, uri, request): (Method, Uri, HeaderMap),
) -> Result<Response, Refusal> {
    if !matches!(method, Method::GET | Method::HEAD) {
        return Err(Refusal::NoSuchFile);
    }
    let name = Name::parse(&percent_decode_str(uri.path()).decode_utf8_lossy());
    let (visit, _) = ends.visit(&app, &method).with_token_of(uri.path_and_query().map_or("", |it| it.as_str()));
    match visit.open(name).await? {
        Content::Text(text) => Ok(documents::text(text)),
        Content::Loader(file, download) => Ok(files::send_loader(&request, &file, download)),
        Content::Stored(file, download) => files::send_stored(&request, &file, Some(download)).await,
    }
}

pub(super) async fn stored_file(
    State(app): State<App>,
    Path(sha256): Path<String>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let sha256 = sha256.parse().map_err(|_| Refusal::NoSuchFile)?;
    files::send_stored(&request, &app.images.get(sha256).await.ok_or(Refusal::NoSuchFile)?, None).await
}
