//! Sending a network's machines to its mirror for large files, if that has them.
//!
//! The redirect names the file's version as `?copy=TAG`. A cache keeps each version apart by that, and when it asks
//! muster for the same URL it gets the file itself.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    extract::FromRequestParts,
    http::{Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use muster_core::{digest::Sha256, name::NetworkName};
use reqwest::{Client, redirect::Policy};
use tokio::sync::OnceCell;
use tracing::{info, warn};
use url::Url;

use super::{Refusal, connection::Ends};
use crate::{app::App, error::chain};

/// For a smaller file, the detour costs more than it saves.
const LEAST_BYTES: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(2);
/// So long may machines still be sent to a mirror that has failed.
const ANSWERS_STAND: Duration = Duration::from_secs(10);
const MOST_ANSWERS: usize = 4096;
/// How the loaders that follow no redirect call themselves.
const STAYERS: [&str; 2] = ["GRUB", "UefiHttpBoot"];

/// What the mirrors were lately found to have.
#[derive(Clone, Default)]
pub(super) struct Mirrors {
    client: Arc<OnceCell<Client>>,
    answers: Arc<Mutex<Answers>>,
}

#[derive(Default)]
struct Answers {
    since: Option<Instant>,
    has_file: HashMap<(NetworkName, Sha256), Arc<OnceCell<bool>>>,
    silent: HashSet<NetworkName>,
}

/// Where one request could be sent.
pub(super) enum Detour {
    Nowhere,
    /// It has come back from a redirect, for this version.
    Taken(String),
    Open {
        mirrors: Mirrors,
        network: NetworkName,
        mirror: Url,
    },
}

pub(super) struct Redirect(Url);

impl FromRequestParts<App> for Detour {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Infallible> {
        // Any other query may be a token.
        if let Some(query) = request.uri.query().filter(|query| !query.is_empty()) {
            return Ok(query.strip_prefix("copy=").map_or(Self::Nowhere, |tag| Self::Taken(tag.to_owned())));
        }
        let open = || {
            let network = app.network_of(request.extensions.get::<Ends>()?.peer)?;
            let (mirror, agent) = (network.mirror.clone()?, request.headers.get(header::USER_AGENT)?.to_str().ok()?);
            let follows = request.method == Method::GET && !STAYERS.iter().any(|name| agent.starts_with(name));
            let mirrors = request.extensions.get::<Mirrors>().filter(|_| follows)?.clone();
            Some(Self::Open { mirrors, network: network.name.clone(), mirror })
        };
        Ok(open().unwrap_or(Self::Nowhere))
    }
}

impl Detour {
    /// `None` where muster is to send the file itself. `path` is the file's on the boot port, as a URL has it.
    pub async fn to(&self, path: &str, tag: Sha256, bytes: u64) -> Result<Option<Redirect>, Refusal> {
        match self {
            Self::Taken(wanted) if *wanted != tag.to_string() => Err(Refusal::NoSuchFile),
            Self::Open { mirrors, network, mirror } if bytes >= LEAST_BYTES => {
                let mut copy = mirror.clone();
                copy.set_path(&format!("{}{path}", mirror.path().trim_end_matches('/')));
                copy.set_query(Some(&format!("copy={tag}")));
                let Some(answer) = mirrors.answer(network, tag) else { return Ok(None) };
                Ok(answer.get_or_init(|| mirrors.ask(network, &copy, bytes)).await.then_some(Redirect(copy)))
            }
            _ => Ok(None),
        }
    }
}

impl Mirrors {
    /// Shared, so that a room full of machines causes one question. `None` where none is to be asked.
    fn answer(&self, network: &NetworkName, tag: Sha256) -> Option<Arc<OnceCell<bool>>> {
        let mut answers = self.answers();
        if answers.since.is_none_or(|since| since.elapsed() >= ANSWERS_STAND) {
            *answers = Answers { since: Some(Instant::now()), ..Answers::default() };
        }
        let may_ask = !answers.silent.contains(network) && answers.has_file.len() < MOST_ANSWERS;
        may_ask.then(|| answers.has_file.entry((network.clone(), tag)).or_default().clone())
    }

    async fn ask(&self, network: &NetworkName, copy: &Url, bytes: u64) -> bool {
        let build = async || Client::builder().no_proxy().redirect(Policy::none()).tls_certs_only([]).build();
        let answer =
            async { self.client.get_or_try_init(build).await?.head(copy.clone()).timeout(PATIENCE).send().await };
        let (topic, path) = (network.as_str(), copy.path());
        let answer = match answer.await {
            Ok(answer) => answer,
            Err(error) => {
                self.answers().silent.insert(network.clone());
                let cause = chain(&error.without_url());
                warn!(topic, "the mirror of network {network} does not answer, so muster sends the files: {cause}");
                return false;
            }
        };
        let length = answer.headers().get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
        let lack = match answer.status() {
            StatusCode::OK if length == Some(bytes) => return true,
            StatusCode::OK => "has another size".to_owned(),
            status => format!("answers {status}"),
        };
        info!(topic, "the mirror of network {network} {lack} for {path}, so muster sends that");
        false
    }

    fn answers(&self) -> MutexGuard<'_, Answers> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Redirect {
    pub fn server(&self) -> String {
        self.0.origin().ascii_serialization()
    }
}

impl IntoResponse for Redirect {
    /// Old clients know no 307.
    fn into_response(self) -> Response {
        (StatusCode::FOUND, [(header::LOCATION, self.0.as_str()), (header::CACHE_CONTROL, "no-store")]).into_response()
    }
}
