//! Who asks, and whether they may.
//!
//! Only a header proves that, never a cookie, so a page of another site cannot borrow a browser's login.

use std::net::SocketAddr;

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::Response,
};
use headers::{Authorization, HeaderMapExt, authorization::Bearer};
use muster_core::text::printable;
use tracing::{info, warn};

use super::error::refusal;
use crate::{
    app::App,
    store::tokens::{Token, TokenRole},
};

const BROWSER_RULES: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

#[derive(Clone)]
pub(super) enum Caller {
    OnSocket,
    With(Token),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Reader,
    /// For whatever changes something, or gives a secret.
    Admin,
    /// So that a stolen token cannot outlast its revocation by making another.
    Socket,
}

impl Need {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Reader => "Any token may do this.",
            Self::Admin => "This needs an admin token.",
            Self::Socket => "This is done only on the Unix socket.",
        }
    }
}

/// For every request on TCP.
pub(super) async fn identify(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    if is_from_another_origin(request.headers()) {
        return refusal(StatusCode::FORBIDDEN, "pages of other origins may not use this API");
    }
    let offered = request.headers().typed_get::<Authorization<Bearer>>();
    let Some(token) = offered.as_ref().and_then(|offered| app.tokens.find(offered.token())) else {
        offered.inspect(|_| warn!(ip = %peer.ip(), "gave the API a token that is wrong or revoked"));
        return next.run(request).await;
    };
    let (method, target) = (request.method().clone(), request.uri().to_string());
    let name = token.name.clone();
    request.extensions_mut().insert(Caller::With(token));
    // Before, since the caller may hang up on what goes on regardless.
    if !method.is_safe() {
        info!(anew = true, "token {name} at {} asks: {method} {}", peer.ip(), printable(&target, 200));
    }
    next.run(request).await
}

/// Browsers tell in a header that pages cannot set. Where they do not, as on plain HTTP, they name the page's origin.
fn is_from_another_origin(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text("host")),
        (None, None) => false,
    }
}

/// For every route, on the socket too.
pub(super) async fn admit(State(need): State<Need>, request: Request, next: Next) -> Response {
    let why_not = match (request.extensions().get::<Caller>(), need) {
        (None, _) => {
            let mend = "give a token as `Authorization: Bearer TOKEN`; `muster token create NAME` makes one";
            let mut response = refusal(StatusCode::UNAUTHORIZED, mend);
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return response;
        }
        (Some(Caller::With(_)), Need::Socket) => "tokens are managed on the controller, by `muster token`",
        (Some(Caller::With(Token { role: TokenRole::ReadOnly, .. })), Need::Admin) => {
            "this token is read-only; `muster token create NAME --admin` makes one that may do this"
        }
        _ => return next.run(request).await,
    };
    refusal(StatusCode::FORBIDDEN, why_not)
}

pub(super) async fn for_browsers(mut response: Response) -> Response {
    for (name, value) in BROWSER_RULES {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
