//! Requests to one Redfish service, which never leave its origin.

use muster_core::power::FaultKind;
use reqwest::{
    Client, Method, StatusCode,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HeaderValue, IF_MATCH},
};
use serde_json::Value;
use url::Url;

use super::{messages::Messages, session::Session};
use crate::{
    config::{Bmc, BmcLogin},
    power::drivers::{
        Fault,
        web::{self, Answer},
    },
};

pub struct Service {
    client: Client,
    pub root: Url,
    pub(super) login: Option<BmcLogin>,
    uses_session: bool,
    pub(super) session: Option<Session>,
    /// Compression can make an ETag weak, but some iLOs refuse to be asked for none.
    asks_for_identity: bool,
}

pub struct Resource {
    pub url: Url,
    pub body: Value,
    etag: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    method: &'a Method,
    url: &'a Url,
    body: Option<&'a Value>,
    if_match: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a Method, url: &'a Url, body: Option<&'a Value>) -> Self {
        Self { method, url, body, if_match: None }
    }
}

#[derive(Clone)]
pub enum Proof {
    None,
    Password,
    Token(HeaderValue),
}

impl Service {
    pub fn new(bmc: &Bmc, address: &Url, uses_session: bool) -> Result<Self, Fault> {
        // A proxy may serve it below a path of its own.
        let prefix = address.path().split_once("/redfish/").map_or("", |(prefix, _)| prefix);
        let mut root = address.clone();
        root.set_path(&format!("{prefix}/redfish/v1/"));
        let (client, login) = (web::client(&bmc.trust)?, bmc.login.clone());
        Ok(Self { client, root, login, uses_session, session: None, asks_for_identity: true })
    }

    /// Where a link leads.
    pub fn resolve(&self, link: &str) -> Result<Url, Fault> {
        self.root.join(link).ok().filter(|url| url.origin() == self.root.origin()).ok_or_else(|| {
            Fault::misconfigured(format!(
                "it links to {link}, to which muster will not take the login; if that is right, put it in the address"
            ))
        })
    }

    /// The same for an object with an `@odata.id`, if `reference` is one.
    pub fn follow(&self, reference: &Value) -> Result<Option<Url>, Fault> {
        reference["@odata.id"].as_str().map(|link| self.resolve(link)).transpose()
    }

    pub async fn get(&mut self, url: &Url) -> Result<Resource, Fault> {
        let answer = self.ask(Request::new(&Method::GET, url, None)).await?;
        self.judge(&answer)?;
        let body: Value = answer.json().map_err(|_| {
            Fault::failed(format!("it answers {} with no JSON; is this a Redfish service?", url.path()))
        })?;
        let etags = [answer.header("etag"), body["@odata.etag"].as_str()];
        let is_usable = |etag: &&str| !etag.trim_matches('"').is_empty() && HeaderValue::from_str(etag).is_ok();
        let etag = etags.into_iter().flatten().map(str::trim).find(is_usable).map(str::to_owned);
        Ok(Resource { url: url.clone(), body, etag })
    }

    /// For what muster can do without, and some firmware links to but does not serve.
    pub async fn get_if_there(&mut self, url: &Url) -> Result<Option<Resource>, Fault> {
        match self.get(url).await {
            Err(fault) if matches!(fault.kind, FaultKind::NotFound | FaultKind::Failed) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub async fn post(&mut self, url: &Url, body: &Value) -> Result<(), Fault> {
        let answer = self.ask(Request::new(&Method::POST, url, Some(body))).await?;
        self.judge(&answer)
    }

    /// Gives the status of success. Some firmware needs `If-Match`, some refuses its own weak ETag, and some any.
    pub async fn patch(&mut self, resource: &Resource, body: &Value) -> Result<StatusCode, Fault> {
        let etag = resource.etag.as_deref();
        let conditions = etag.into_iter().chain(etag.and_then(|weak| weak.strip_prefix("W/"))).map(Some);
        let conditions: Vec<_> = conditions.chain([None]).chain(etag.is_none().then_some(Some("*"))).collect();
        for if_match in conditions {
            let answer =
                self.ask(Request { if_match, ..Request::new(&Method::PATCH, &resource.url, Some(body)) }).await?;
            if ![StatusCode::PRECONDITION_FAILED, StatusCode::PRECONDITION_REQUIRED].contains(&answer.status) {
                return self.judge(&answer).map(|()| answer.status);
            }
        }
        Err(Fault::busy(format!("{} changed while muster was changing it", resource.url.path())))
    }

    pub(super) fn judge(&self, answer: &Answer) -> Result<(), Fault> {
        let messages = Messages::of(answer);
        if answer.status.is_success() && !messages.tell_of_failure() {
            return Ok(());
        }
        let said = self.without_password(messages.to_string());
        Err(match answer.status {
            StatusCode::UNAUTHORIZED if self.login.is_none() => {
                Fault::misconfigured("it wants a login; give the `bmc` a `username` and a `password_file`")
            }
            status if status != StatusCode::UNAUTHORIZED && messages.tell_to_wait() => {
                Fault::busy(format!("it is busy: {said}"))
            }
            status if status.is_success() => Fault::failed(format!("it answers {status}, but with an error: {said}")),
            _ => answer.fault(&said),
        })
    }

    /// A complaint about a request may quote it.
    pub(super) fn without_password(&self, text: String) -> String {
        self.login.iter().fold(text, |text, login| text.replace(login.password.expose(), "***"))
    }

    async fn ask(&mut self, request: Request<'_>) -> Result<Answer, Fault> {
        if !self.uses_session {
            return self.send(request, &Proof::Password).await;
        }
        // A session may have timed out, or gone with a restart of the BMC.
        for _ in 0..2 {
            let token = self.token().await?;
            let answer = self.send(request, &token).await?;
            if answer.status != StatusCode::UNAUTHORIZED {
                return Ok(answer);
            }
            self.log_out().await;
            self.session = None;
        }
        Err(Fault::unsupported("it takes the password, and then refuses the session; set auth = \"basic\""))
    }

    pub(super) async fn send(&mut self, request: Request<'_>, proof: &Proof) -> Result<Answer, Fault> {
        let answer = self.send_once(request, proof).await?;
        if answer.status == StatusCode::NOT_ACCEPTABLE && std::mem::take(&mut self.asks_for_identity) {
            return self.send_once(request, proof).await;
        }
        Ok(answer)
    }

    async fn send_once(&self, request: Request<'_>, proof: &Proof) -> Result<Answer, Fault> {
        let mut built = self.client.request(request.method.clone(), request.url.clone());
        built = built.header(ACCEPT, "application/json").header("OData-Version", "4.0");
        if self.asks_for_identity {
            built = built.header(ACCEPT_ENCODING, "identity");
        }
        if let Some(etag) = request.if_match {
            built = built.header(IF_MATCH, etag);
        }
        if let Some(body) = request.body {
            built = built.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        web::send(match (proof, &self.login) {
            (Proof::Token(token), _) => built.header("X-Auth-Token", token),
            (Proof::Password, Some(login)) => built.basic_auth(&login.username, Some(login.password.expose())),
            _ => built,
        })
        .await
    }
}
