//! What a runtime fetches, and who may have it.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension,
    extract::{FromRequestParts, Path, State},
    http::{Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use muster_core::{
    lifecycle::{BerthInput, Channel, Input, Outcome, Record, Work},
    trail,
};
use tracing::warn;

use super::{Refusal, connection::Ends, declared_machine, sender::offered_token};
use crate::{
    app::App,
    config::Machine,
    documents::{self, DocumentError},
    error::chain,
    render::Document,
};

/// A request that has shown the token of the machine in its path.
pub(super) struct Caller {
    pub machine: Arc<Machine>,
    pub record: Arc<Record>,
}

impl FromRequestParts<App> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Refusal> {
        let route = Path::<HashMap<String, String>>::from_request_parts(request, app).await;
        let name = route.ok().and_then(|Path(mut route)| route.remove("machine")).ok_or(Refusal::NoSuchMachine)?;
        let machine = declared_machine(app, &name)?;
        let token = offered_token(request).ok_or(Refusal::NoToken)?;
        let record = app.tracker.record(&machine.name);
        if !record.accepts_token(token.expose()) {
            return Err(Refusal::WrongToken);
        }
        Ok(Self { machine, record })
    }
}

impl Caller {
    fn require(&self, app: &App, ends: Ends, is_served: fn(&Record) -> bool) -> Result<(), Refusal> {
        // Another DHCP server may give the runtime another address than it gave the loader.
        let has_its_card = || {
            let mac = app.client_at(ends.peer).and_then(|client| client.mac());
            app.is_foreign(ends.peer) && self.machine.nics.iter().any(|nic| Some(nic.mac) == mac)
        };
        if !app.addresses(&self.machine).contains(&ends.peer) && !has_its_card() {
            return Err(Refusal::NotItsAddress);
        }
        if is_served(&self.record) { Ok(()) } else { Err(Refusal::InstallOver) }
    }
}

pub(super) fn text(document: String) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], document).into_response()
}

pub(super) async fn document(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    (method, Path(route)): (Method, Path<HashMap<String, String>>),
    caller: Caller,
) -> Result<Response, Refusal> {
    let document: Document = route.get("document").and_then(|name| name.parse().ok()).ok_or(Refusal::NoSuchFile)?;
    let traced = if document == Document::Runtime { trail::File::Runtime } else { trail::File::Answers };
    let visit = ends.visit(&app, &method);
    if let Err(refusal) = caller.require(&app, ends, Record::serves_documents) {
        visit.note(traced, trail::Outcome::Refused(refusal.to_string()));
        return Err(refusal);
    }
    let made = match documents::document(&app, &caller.machine, *ends.server.ip(), document).await {
        Err(DocumentError::NotItsInstaller) => return Err(Refusal::NoSuchFile),
        made => made.map_err(|error| chain(&error)),
    };
    let problem = made.as_ref().err().cloned();
    visit.note(traced, problem.clone().map_or(trail::Outcome::Sent, trail::Outcome::Refused));
    if method == Method::GET {
        app.tracker.apply(&caller.machine, Input::FileFetched { file: document.to_string(), problem }).await?;
    }
    made.map(text).map_err(|_| Refusal::Unavailable)
}

/// The order that SSH would have brought.
pub(super) async fn order(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    method: Method,
    caller: Caller,
) -> Result<Response, Refusal> {
    caller.require(&app, ends, Record::serves_orders)?;
    let Caller { machine, record, .. } = caller;
    machine.profile.as_ref().and_then(|profile| profile.http_order_after).ok_or(Refusal::SshOnly)?;
    let Some(delivery) = record.delivery() else { return Ok(StatusCode::NO_CONTENT.into_response()) };
    // Delivery by SSH makes the same document, and reports what is wrong with it.
    let document = documents::order(&app, &machine, &delivery).await.map_err(|_| Refusal::Unavailable)?;
    if method == Method::GET {
        let work = Box::new(Work::Deliver(delivery));
        app.tracker.apply(&machine, Input::Worked { work, outcome: Outcome::Delivered(Channel::Http) }).await?;
    }
    Ok(text(document))
}

/// What a clone's `guestinfo` points to.
pub(super) async fn clone_ignition(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    Path(name): Path<String>,
    request: Parts,
) -> Result<Response, Refusal> {
    let machine = declared_machine(&app, &name)?;
    let (token, record) = (offered_token(&request).ok_or(Refusal::NoToken)?, app.tracker.record(&machine.name));
    if !record.serves_clone(token.expose()) {
        return Err(Refusal::WrongToken);
    }
    let is_first = record.berth.iter().any(|berth| berth.token.matches(token.expose()));
    Caller { machine: machine.clone(), record }.require(&app, ends, |_| true)?;
    if request.method != Method::GET {
        return Ok(text(String::new()));
    }
    let unavailable = |error| {
        warn!(machine = %machine.name, stage = "openshift", "cannot serve its Ignition: {}", chain(&error));
        Refusal::Unavailable
    };
    if is_first {
        documents::check_role(&app, &machine).await.map_err(unavailable)?;
        app.tracker.apply(&machine, Input::Berth(BerthInput::Cloned(ends.peer))).await?;
    }
    documents::for_clone(&app, &machine, *ends.server.ip()).await.map(text).map_err(unavailable)
}

/// For runtimes other than ours, which must let muster in to the system that they install.
pub(super) async fn public_key(State(app): State<App>) -> Response {
    text(format!("{}\n", app.ssh_key.public_line()))
}
