//! Which request does what. All but the root and the login need a login.

use std::{net::Ipv4Addr, time::Duration};

use axum::{
    Json,
    body::Body,
    http::{HeaderValue, Method, Request, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use headers::{Authorization, HeaderMapExt, authorization::Basic};
use http_body_util::{BodyExt, Limited};
use muster_core::secret::Secret;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    boot_override::Change,
    door::Door,
    refusal::Refusal,
    resources,
    sessions::Sessions,
    systems::{ResetType, System, Systems},
};
use crate::{
    app::App,
    config::{BmcLogin, Face},
};

const LARGEST_BODY: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// sushy gives up after a minute.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(50);
const TOKEN: &str = "x-auth-token";

/// What outlasts a reload.
#[derive(Default)]
pub struct Service {
    door: Door,
    sessions: Sessions,
    systems: Systems,
}

struct Asked {
    peer: Ipv4Addr,
    head: Parts,
    body: Bytes,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Login {
    user_name: String,
    password: Secret,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Reset {
    reset_type: ResetType,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Patch {
    boot: Change,
}

impl Service {
    pub async fn answer(&self, app: &App, peer: Ipv4Addr, request: Request<Body>) -> Response {
        let answered = async {
            let (head, body) = request.into_parts();
            let body = timeout(BODY_TIMEOUT, Limited::new(body, LARGEST_BODY).collect()).await;
            let body = body.ok().and_then(Result::ok).ok_or(Refusal::BodyLost)?.to_bytes();
            self.route(app, &Asked { peer, head, body }).await
        };
        let answer =
            timeout(ANSWER_TIMEOUT, answered).await.unwrap_or(Err(Refusal::Unavailable("this takes too long")));
        let mut response = answer.into_response();
        response.headers_mut().insert("odata-version", HeaderValue::from_static("4.0"));
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }

    async fn route(&self, app: &App, asked: &Asked) -> Result<Response, Refusal> {
        let config = app.config();
        let face @ Face { login, .. } = config.face.as_ref().ok_or(Refusal::Unavailable("the service is off"))?;
        let path: Vec<&str> = asked.head.uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let path = match &path[..] {
            ["redfish"] => return asked.show(json!({"v1": "/redfish/v1/"})),
            ["redfish", "v1"] => return asked.show(resources::root()),
            ["redfish", "v1", "SessionService", "Sessions"] if asked.head.method == Method::POST => {
                return self.log_in(login, asked).await;
            }
            ["redfish", "v1", rest @ ..] => rest,
            _ => return Err(Refusal::NotFound),
        };
        if !self.admits(login, asked).await {
            return Err(Refusal::NoLogin);
        }
        let served =
            || config.machines.values().filter(|it| face.serves(it)).map(|it| it.name.clone()).collect::<Vec<_>>();
        match path {
            ["Systems"] => asked.show(resources::systems(&served())),
            ["Systems", name, rest @ ..] => {
                let machine = app.machine(name).filter(|machine| face.serves(machine)).ok_or(Refusal::NotFound)?;
                route_system(&self.systems.get(app, machine), rest, asked).await
            }
            ["Managers"] => asked.show(resources::managers()),
            ["Managers", "muster"] => asked.show(resources::manager(&served())),
            ["SessionService"] => asked.show(resources::session_service()),
            ["SessionService", "Sessions"] if asked.is_reading() => {
                asked.show(resources::sessions(&self.sessions.ids(login)))
            }
            ["SessionService", "Sessions"] => Err(Refusal::Method("GET, HEAD, POST")),
            ["SessionService", "Sessions", id] if self.sessions.ids(login).iter().any(|open| open == id) => {
                match asked.head.method {
                    Method::DELETE => self.sessions.close(login, id),
                    _ if asked.is_reading() => return asked.show(resources::session(id, &login.username)),
                    _ => return Err(Refusal::Method("GET, HEAD, DELETE")),
                }
                Ok(StatusCode::NO_CONTENT.into_response())
            }
            _ => Err(Refusal::NotFound),
        }
    }

    async fn admits(&self, login: &BmcLogin, asked: &Asked) -> bool {
        let token = asked.head.headers.get(TOKEN).and_then(|token| token.to_str().ok());
        if token.is_some_and(|token| self.sessions.admit(login, token)) {
            return true;
        }
        let Some(basic) = asked.head.headers.typed_get::<Authorization<Basic>>() else { return false };
        self.door.admits(asked.peer, login, basic.username(), basic.password()).await
    }

    async fn log_in(&self, login: &BmcLogin, asked: &Asked) -> Result<Response, Refusal> {
        let Login { user_name, password } = asked.json()?;
        if !self.door.admits(asked.peer, login, &user_name, password.expose()).await {
            return Err(Refusal::NoLogin);
        }
        let (id, token) = self.sessions.open(login);
        let headers = [(TOKEN, token.expose().to_owned()), ("location", resources::session_path(&id))];
        Ok((StatusCode::CREATED, headers, Json(resources::session(&id, &login.username))).into_response())
    }
}

async fn route_system(system: &System, path: &[&str], asked: &Asked) -> Result<Response, Refusal> {
    match (path, &asked.head.method) {
        ([], _) if asked.is_reading() => return asked.show(resources::system(system, system.power_state().await?)),
        ([], &Method::PATCH) => system.change_boot(asked.json::<Patch>()?.boot, asked.peer).await?,
        ([], _) => return Err(Refusal::Method("GET, HEAD, PATCH")),
        (["Actions", "ComputerSystem.Reset"], &Method::POST) => {
            system.reset(asked.json::<Reset>()?.reset_type, asked.peer).await?;
        }
        (["Actions", "ComputerSystem.Reset"], _) => return Err(Refusal::Method("POST")),
        (["EthernetInterfaces"], _) => return asked.show(resources::cards(&system.machine)),
        (["EthernetInterfaces", id], _) => {
            return asked.show(resources::card(&system.machine, id).ok_or(Refusal::NotFound)?);
        }
        _ => return Err(Refusal::NotFound),
    }
    Ok(StatusCode::NO_CONTENT.into_response())
}

impl Asked {
    fn is_reading(&self) -> bool {
        matches!(self.head.method, Method::GET | Method::HEAD)
    }

    fn show(&self, body: Value) -> Result<Response, Refusal> {
        self.is_reading().then(|| Json(body).into_response()).ok_or(Refusal::Method("GET, HEAD"))
    }

    /// A web page can make a browser that knows the password post text, but not JSON.
    fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let kind = self.head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
            return Err(Refusal::NotJson);
        }
        Ok(serde_json::from_slice(&self.body)?)
    }
}
