//! What firmware and iPXE fetch.

use axum::{
    Extension,
    extract::{Path, State},
    http::{HeaderMap, Method},
    response::Response,
};
use muster_core::{
    firmware::Loader,
    lifecycle::{Input, Netboot},
    secret::Secret,
};

use super::{Refusal, connection::Ends, declared_machine, documents, files};
use crate::{
    app::App,
    error::chain,
    render::{BootFile, Urls, ipxe},
    tracker::declared,
};

pub(super) async fn script(
    State(app): State<App>,
    Path(file): Path<String>,
    Extension(ends): Extension<Ends>,
    method: Method,
) -> Result<Response, Refusal> {
    let machine = declared_machine(&app, file.strip_suffix(".ipxe").ok_or(Refusal::NoSuchFile)?)?;
    documents::require_own_address(&app, &machine, ends).await?;
    let Some(profile) = &machine.profile else { return Ok(documents::text(ipxe::boot_disk(&machine.name)?)) };
    let now = app.tracker.clock().now;
    let record = match method {
        Method::HEAD => app.tracker.record(&machine.name),
        _ => app.tracker.apply(&machine, Input::ScriptFetched).await?.record,
    };
    Ok(documents::text(match record.netboot(&declared(&machine), now) {
        Netboot::Disk => ipxe::boot_disk(&machine.name)?,
        Netboot::Runtime => {
            // HEAD makes no token, and needs only one of the right length.
            let token =
                record.attempt.as_ref().map_or_else(|| Secret::new("0".repeat(32)), |attempt| attempt.token.clone());
            ipxe::boot_runtime(&machine.name, profile, &Urls::new(ends.server, &machine.name, &token))?
        }
    }))
}

pub(super) async fn boot_file(
    State(app): State<App>,
    Path((name, file)): Path<(String, String)>,
    Extension(ends): Extension<Ends>,
    method: Method,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let machine = declared_machine(&app, &name)?;
    let file: BootFile = file.parse().map_err(|()| Refusal::NoSuchFile)?;
    let stored = app.boot_file(&machine, file).await.ok_or(Refusal::NoSuchFile)?;
    if method == Method::GET && app.tracker.addresses(&machine).await?.contains(&ends.peer) {
        let problem = stored.as_ref().err().map(|error| chain(error));
        app.tracker.apply(&machine, Input::FileFetched { file: file.to_string(), problem }).await?;
    }
    files::send_stored(&request, &stored.map_err(|_| Refusal::Unavailable)?).await
}

pub(super) async fn stored_file(
    State(app): State<App>,
    Path(sha256): Path<String>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let sha256 = sha256.parse().map_err(|_| Refusal::NoSuchFile)?;
    files::send_stored(&request, &app.images.get(sha256).await.ok_or(Refusal::NoSuchFile)?).await
}

pub(super) async fn loader(
    State(app): State<App>,
    Path(name): Path<String>,
    request: HeaderMap,
) -> Result<Response, Refusal> {
    let loader = Loader::from_file_name(&name).ok_or(Refusal::NoSuchFile)?;
    let file = app.loaders.get(loader).ok_or(Refusal::NoSuchFile)?;
    let content_type = if matches!(loader, Loader::Efi(_)) { "application/efi" } else { files::BINARY };
    Ok(files::send_loader(&request, &file, content_type))
}
