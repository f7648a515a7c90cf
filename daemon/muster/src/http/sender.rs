//! Who posts an event.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{FromRequestParts, Path, State},
    http::{Method, request::Parts},
    response::Response,
};
use headers::{Authorization, HeaderMapExt, authorization::Bearer};
use muster_core::{mac::MacAddr, name::MachineName, secret::Secret, trail};

use super::{Refusal, connection::Ends, documents::text};
use crate::{
    app::App,
    config::Machine,
    render::{Urls, runtime},
};

pub(super) enum Sender {
    Installer(Arc<Machine>, Secret),
    /// It has shown no token, and is at an address that its profile trusts.
    Trusted(Arc<Machine>),
    Rescue(Arc<Machine>, Secret),
    Discovered(MacAddr, Secret),
}

pub(super) fn offered_token(request: &Parts) -> Option<Secret> {
    let mut query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    query
        .find_map(|(key, value)| (key == "token").then(|| value.into_owned()))
        .or_else(|| Some(request.headers.typed_get::<Authorization<Bearer>>()?.token().to_owned()))
        .map(Secret::new)
}

impl FromRequestParts<App> for Sender {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Refusal> {
        let Path(name) = Path::<String>::from_request_parts(request, app).await.map_err(|_| Refusal::NoSuchMachine)?;
        let (machine, token) = (app.machine(&name), offered_token(request));
        let card = name.parse().ok().filter(|card| MachineName::of_card(*card).as_str() == name);
        let Some(token) = token else {
            let (machine, ends) = (machine.ok_or(Refusal::NoSuchMachine)?, request.extensions.get::<Ends>());
            let is_trusted = machine.foreign().is_some_and(|foreign| foreign.trust_address)
                && ends.is_some_and(|ends| app.addresses(&machine).contains(&ends.peer));
            return if is_trusted { Ok(Self::Trusted(machine)) } else { Err(Refusal::NoToken) };
        };
        let shown = token.expose();
        // It may have been declared while its ramdisk was starting.
        let is_undeclared = |card| !app.config().machines_by_mac.contains_key(&card);
        match (machine, card) {
            (Some(it), _) if app.tracker.record(&it.name).accepts_token(shown) => Ok(Self::Installer(it, token)),
            (Some(it), _) if app.tracker.record(&it.name).accepts_rescue_token(shown) => Ok(Self::Rescue(it, token)),
            (_, Some(card)) if is_undeclared(card) && app.discovery.accepts_token(card, shown).await => {
                Ok(Self::Discovered(card, token))
            }
            (None, None) => Err(Refusal::NoSuchMachine),
            // This, unlike a 404, restarts a discovered machine that has been adopted or forgotten.
            _ => Err(Refusal::WrongToken),
        }
    }
}

impl Sender {
    pub fn token(&self) -> Option<&Secret> {
        match self {
            Self::Installer(_, token) | Self::Rescue(_, token) | Self::Discovered(_, token) => Some(token),
            Self::Trusted(_) => None,
        }
    }
}

/// It holds no secret but the token that opens it.
pub(super) async fn rescue_runtime(
    State(app): State<App>,
    Extension(ends): Extension<Ends>,
    method: Method,
    sender: Sender,
) -> Result<Response, Refusal> {
    let (name, token) = match sender {
        Sender::Rescue(machine, token) => (machine.name.clone(), token),
        Sender::Discovered(card, token) => (MachineName::of_card(card), token),
        Sender::Installer(..) | Sender::Trusted(_) => return Err(Refusal::WrongToken),
    };
    ends.visit(&app, &method).note(trail::File::Runtime, trail::Outcome::Sent);
    Ok(text(runtime::rescue_script(&Urls::new(ends.server, &name, &token), app.ssh_key.public_line())?))
}
