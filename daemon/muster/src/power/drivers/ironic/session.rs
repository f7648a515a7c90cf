//! Requests to one cloud's Ironic. All of its nodes share one token.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use muster_core::secret::Secret;
use reqwest::{Client, RequestBuilder, StatusCode, header::ACCEPT};
use tokio::time::Instant;
use url::Url;

use super::keystone::{self, Token};
use crate::{
    config::cloud::{Cloud, Entrance, Keystone},
    power::drivers::{
        Fault,
        web::{self, Answer},
    },
};

/// The first with a soft power-off, of 2017.
const API_VERSION: &str = "1.27";
const KEPT_UNUSED_FOR: Duration = Duration::from_hours(1);

/// Each with its last use.
static OPEN: Mutex<Vec<(Arc<Session>, Instant)>> = Mutex::new(Vec::new());

pub struct Session {
    cloud: Cloud,
    client: Client,
    last_login: tokio::sync::Mutex<Option<Login>>,
}

struct Login {
    ended: Instant,
    outcome: Result<Token, Fault>,
}

impl Session {
    pub fn shared(cloud: Cloud) -> Result<Arc<Self>, Fault> {
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|(_, used)| used.elapsed() < KEPT_UNUSED_FOR);
        if let Some((session, used)) = open.iter_mut().find(|(session, _)| session.cloud == cloud) {
            *used = Instant::now();
            return Ok(session.clone());
        }
        let session = Arc::new(Self { client: web::client(&cloud.trust)?, cloud, last_login: Default::default() });
        open.push((session.clone(), Instant::now()));
        Ok(session)
    }

    /// `build` is given Ironic's address. Any status but 401 is an answer.
    pub async fn send(&self, build: impl Fn(&Client, &Url) -> RequestBuilder) -> Result<Answer, Fault> {
        let request = |endpoint: &Url| {
            let request = build(&self.client, endpoint).header(ACCEPT, "application/json");
            request.header("X-OpenStack-Ironic-API-Version", API_VERSION)
        };
        let (answer, refusal) = match &self.cloud.entrance {
            Entrance::Direct { endpoint, login: None } => (
                web::send(request(endpoint)).await?,
                Fault::misconfigured("Ironic wants a login; give a user name and a password, or a cloud with Keystone"),
            ),
            Entrance::Direct { endpoint, login: Some(login) } => (
                web::send(request(endpoint).basic_auth(&login.username, Some(login.password.expose()))).await?,
                Fault::login_refused("Ironic refuses the user name or password"),
            ),
            Entrance::Keystone(keystone) => {
                let send =
                    |token: &Token| web::send(request(&token.endpoint).header("X-Auth-Token", token.text.expose()));
                let token = self.token(keystone, None).await?;
                let mut answer = send(&token).await?;
                if answer.status == StatusCode::UNAUTHORIZED {
                    answer = send(&self.token(keystone, Some(&token.text)).await?).await?;
                }
                (answer, Fault::misconfigured("Ironic refuses a new token; see that it goes by this Keystone"))
            }
        };
        if answer.status == StatusCode::UNAUTHORIZED { Err(refusal) } else { Ok(answer) }
    }

    async fn token(&self, keystone: &Keystone, refused: Option<&Secret>) -> Result<Token, Fault> {
        let asked = Instant::now();
        let mut last = self.last_login.lock().await;
        match &*last {
            // Whoever has queued behind a login shares its outcome, so a wrong password is not sent for each node.
            Some(login) if login.ended > asked => login.outcome.clone(),
            Some(Login { outcome: Ok(token), .. }) if asked < token.renew_at && refused != Some(&token.text) => {
                Ok(token.clone())
            }
            _ => {
                let outcome = keystone::log_in(&self.client, keystone).await;
                last.insert(Login { ended: Instant::now(), outcome }).outcome.clone()
            }
        }
    }
}
