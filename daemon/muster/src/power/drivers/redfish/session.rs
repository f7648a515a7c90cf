//! At most one session at a time: a BMC has room for few, and leaked ones lock everybody out.

use reqwest::{Method, StatusCode, header::HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::{
    messages::Messages,
    service::{Proof, Request, Service},
};
use crate::power::drivers::{Fault, web::Answer};

const USUAL_SESSIONS: &str = "SessionService/Sessions";

pub struct Session {
    token: HeaderValue,
    url: Option<Url>,
}

impl Service {
    pub(super) async fn token(&mut self) -> Result<Proof, Fault> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.log_in().await?,
        };
        Ok(Proof::Token(self.session.insert(session).token.clone()))
    }

    /// A session that cannot be ended now is kept, and used again in place of a new one.
    pub async fn log_out(&mut self) {
        let Some(Session { token, url: Some(url) }) = &self.session else { return };
        let (proof, url) = (Proof::Token(token.clone()), url.clone());
        let is_gone = |status: StatusCode| {
            status.is_success() || [StatusCode::UNAUTHORIZED, StatusCode::NOT_FOUND].contains(&status)
        };
        if self.send(Request::new(&Method::DELETE, &url, None), &proof).await.is_ok_and(|it| is_gone(it.status)) {
            self.session = None;
        }
    }

    async fn log_in(&mut self) -> Result<Session, Fault> {
        let sessions = self.sessions().await?;
        let login = self.login.as_ref().ok_or_else(|| Fault::misconfigured("a session needs a `username`"))?;
        let login = json!({"UserName": login.username, "Password": login.password.expose()});
        let answer = self.send(Request::new(&Method::POST, &sessions, Some(&login)), &Proof::None).await?;
        // iLO answers a wrong password with 400.
        let messages = Messages::of(&answer);
        if [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN].contains(&answer.status) && !messages.tell_to_wait() {
            let said = self.without_password(messages.to_string());
            return Err(Fault::login_refused(format!("it refuses the user name or password: {said}")));
        }
        let Some(mut token) = answer.headers.get("x-auth-token").filter(|_| answer.status.is_success()).cloned() else {
            self.judge(&answer)?;
            return Err(Fault::misconfigured("it answers a login with no token; set auth = \"basic\""));
        };
        token.set_sensitive(true);
        Ok(Session { token, url: session_url(&answer, &sessions) })
    }

    async fn sessions(&mut self) -> Result<Url, Fault> {
        let url = self.root.clone();
        let answer = self.send(Request::new(&Method::GET, &url, None), &Proof::None).await?;
        // The standard has the root open to all, but not every BMC does.
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&answer.status) {
            return self.resolve(USUAL_SESSIONS);
        }
        self.judge(&answer)?;
        let root: Value = answer.json()?;
        match self.follow(&root["Links"]["Sessions"])? {
            Some(sessions) => Ok(sessions),
            None if root["SessionService"].is_object() => self.resolve(USUAL_SESSIONS),
            None => Err(Fault::misconfigured("it has no sessions; set auth = \"basic\"")),
        }
    }
}

/// Only its path is taken, since a BMC may call itself by another name than the address does.
fn session_url(answer: &Answer, sessions: &Url) -> Option<Url> {
    let body: Value = answer.json().unwrap_or_default();
    let by_id = body["Id"].as_str().map(|id| format!("{}/{id}", sessions.path().trim_end_matches('/')));
    let link = answer.header("location").or(body["@odata.id"].as_str()).or(by_id.as_deref())?;
    let mut url = sessions.clone();
    url.set_path(sessions.join(link).ok()?.path());
    Some(url)
}
