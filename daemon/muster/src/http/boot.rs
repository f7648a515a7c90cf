//! What firmware and loaders fetch.

use axum::{
    Extension,
    extract::{Path, State},
    http::{HeaderMap, Method, Uri},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;

use super::{
    Refusal,
    connection::Ends,
    documents, files,
    mirror::{Detour, Redirect},
    sendfile::Outbox,
};
use crate::{
    app::App,
    boot_files::{Content, Name},
    images::StoredFile,
};

pub(super) async fn netboot_file(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    Extension(outbox): Extension<Outbox>,
    detour: Detour,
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
        Content::Stored(file, download) => match mirrored(&detour, &file).await? {
            Some(redirect) if !download.is_efi_program() => {
                download.leave_to(redirect.server());
                Ok(redirect.into_response())
            }
            _ => files::send_stored(&request, outbox, &file, Some(download)).await,
        },
    }
}

pub(super) async fn stored_file(
    State(app): State<App>,
    Path(sha256): Path<String>,
    Extension(outbox): Extension<Outbox>,
    detour: Detour,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let sha256 = sha256.parse().map_err(|_| Refusal::NoSuchFile)?;
    let file = app.images.get(sha256).await.ok_or(Refusal::NoSuchFile)?;
    match mirrored(&detour, &file).await? {
        Some(redirect) => Ok(redirect.into_response()),
        None => files::send_stored(&request, outbox, &file, None).await,
    }
}

/// By its hash, under which it is the same for every machine.
async fn mirrored(detour: &Detour, file: &StoredFile) -> Result<Option<Redirect>, Refusal> {
    detour.to(&format!("/_/images/{}", file.sha256), file.sha256, file.bytes).await
}
