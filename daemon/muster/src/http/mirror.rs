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
use headers::{ContentRange, HeaderMapExt};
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
/// Shorter, so that a host that is down is told from a cache that is still fetching the file.
const CONNECT_PATIENCE: Duration = Duration::from_millis(1500);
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
    has_copy: HashMap<Url, Arc<OnceCell<bool>>>,
    unreachable: HashSet<Url>,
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
                let Some(answer) = mirrors.answer(mirror, &copy) else { return Ok(None) };
                Ok(answer.get_or_init(|| mirrors.ask(network, mirror, &copy, bytes)).await.then_some(Redirect(copy)))
            }
            _ => Ok(None),
        }
    }
}

impl Mirrors {
    /// Shared, so that a room full of machines causes one question. `None` where none is to be asked.
    fn answer(&self, mirror: &Url, copy: &Url) -> Option<Arc<OnceCell<bool>>> {
        let mut answers = self.answers();
        if answers.since.is_none_or(|since| since.elapsed() >= ANSWERS_STAND) {
            *answers = Answers { since: Some(Instant::now()), ..Answers::default() };
        }
        let has_room = answers.has_copy.len() < MOST_ANSWERS || answers.has_copy.contains_key(copy);
        (has_room && !answers.unreachable.contains(mirror))
            .then(|| answers.has_copy.entry(copy.clone()).or_default().clone())
    }

    async fn ask(&self, network: &NetworkName, mirror: &Url, copy: &Url, bytes: u64) -> bool {
        let (topic, path) = (network.as_str(), copy.path());
        let lack = match self.last_byte(copy).await {
            Ok((StatusCode::PARTIAL_CONTENT, length)) if length == Some(bytes) => return true,
            Ok((StatusCode::PARTIAL_CONTENT, _)) => "has another size".to_owned(),
            Ok((StatusCode::OK, _)) => "takes no range".to_owned(),
            Ok((status, _)) => format!("answers {status}"),
            Err(error) if error.is_timeout() && !error.is_connect() => "is not ready".to_owned(),
            Err(error) => {
                self.answers().unreachable.insert(mirror.clone());
                let cause = chain(&error.without_url());
                warn!(topic, "the mirror of network {network} does not answer, so muster sends the files: {cause}");
                return false;
            }
        };
        info!(topic, "the mirror of network {network} {lack} for {path}, so muster sends that");
        false
    }

    /// Gives the status and the file's length. A cache that is still fetching the file would answer a HEAD at once,
    /// and then keep machines waiting.
    async fn last_byte(&self, copy: &Url) -> reqwest::Result<(StatusCode, Option<u64>)> {
        let build = async || {
            Client::builder()
                .no_proxy()
                .redirect(Policy::none())
                .tls_certs_only([])
                .connect_timeout(CONNECT_PATIENCE)
                .build()
        };
        let request = self.client.get_or_try_init(build).await?.get(copy.clone()).header(header::RANGE, "bytes=-1");
        let mut answer = request.timeout(PATIENCE).send().await?;
        let length = answer.headers().typed_get::<ContentRange>().and_then(|range| range.bytes_len());
        answer.chunk().await?;
        Ok((answer.status(), length))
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
