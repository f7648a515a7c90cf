//! A BMC on loopback that serves given bodies, and has the habits that are reported of real ones.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    fs,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use axum::{
    Json, Router,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use data_encoding::BASE64;
use muster::power::drivers::{self, Driver, Target};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub const PASSWORD: &str = "calvin-42";
pub const SYSTEM: &str = "/redfish/v1/Systems/1";
pub const TARGET: &str = "BootSourceOverrideTarget";
pub const ENABLED: &str = "BootSourceOverrideEnabled";
pub const MODE: &str = "BootSourceOverrideMode";

/// By path, without a final slash.
pub type Bodies = BTreeMap<String, Value>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Habit {
    NeedsIfMatch,
    /// Gives a weak ETag, and takes it only without its `W/`.
    RefusesItsWeakEtag,
    RefusesIfMatch,
    GivesEmptyEtag,
    RefusesIdentity,
    ResetsModeIfLeftOut,
    NeedsAllThreeFields,
    /// With this status.
    RefusesMode(u16),
    ForgetsOverride,
    TakesOverrideOnlyAt(&'static str),
    /// With this status and message, as the system has just reached that state by itself.
    RefusesResetAsNeedless(u16, &'static str),
    WrapsSuccessInError,
    GivesNoLocation,
    LocatesSessionByItsOwnName,
    ClosesItsRoot,
}

pub struct Seen {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Default)]
pub struct State {
    pub bodies: Bodies,
    pub habits: Vec<Habit>,
    /// Each is given in place of the next answer to its method.
    pub mishaps: VecDeque<(Method, u16, Value)>,
    pub sessions: BTreeSet<usize>,
    pub login_headers: HashMap<String, String>,
    pub logins: usize,
    pub refused_passwords: usize,
    pub seen: Vec<Seen>,
    changes: usize,
}

pub struct StandIn {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

/// Of a service with one system, which is on.
pub fn plain_bodies() -> Bodies {
    let types = ["On", "ForceOff", "GracefulShutdown"];
    let reset = json!({"target": format!("{SYSTEM}/Actions/Reset"), "ResetType@Redfish.AllowableValues": types});
    let boot = json!({TARGET: "None", ENABLED: "Disabled", MODE: "UEFI"});
    let sessions = json!({"Sessions": {"@odata.id": "/redfish/v1/SessionService/Sessions"}});
    Bodies::from([
        ("/redfish/v1".into(), json!({"Systems": {"@odata.id": "/redfish/v1/Systems"}, "Links": sessions})),
        ("/redfish/v1/Systems".into(), json!({"Members": [{"@odata.id": SYSTEM}]})),
        (SYSTEM.into(), json!({"PowerState": "On", "Boot": boot, "Actions": {"#ComputerSystem.Reset": reset}})),
    ])
}

pub fn error(id: &str) -> Value {
    json!({"error": {"code": "Base.1.0.GeneralError", "@Message.ExtendedInfo": [{"MessageId": format!("Any.1.0.{id}")}]}})
}

fn refusal(status: u16, id: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(error(id))).into_response()
}

impl StandIn {
    pub async fn plain(habits: &[Habit]) -> Result<Self> {
        Self::serve(plain_bodies(), habits).await
    }

    pub async fn serve(bodies: Bodies, habits: &[Habit]) -> Result<Self> {
        let state = Arc::new(Mutex::new(State { bodies, habits: habits.to_vec(), ..State::default() }));
        let shared = state.clone();
        let routes = Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let path = uri.path().trim_end_matches('/').to_owned();
            let seen = Seen { method, path, headers, body: serde_json::from_str(&body).unwrap_or_default() };
            let mut state = shared.lock().unwrap();
            let answer = state.answer(&seen);
            state.seen.push(seen);
            answer
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        Ok(Self {
            address,
            state,
            _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn body(&self, path: &str) -> Value {
        self.state().bodies[path].clone()
    }

    pub fn edit(&self, path: &str, change: impl FnOnce(&mut Value)) {
        change(self.state().bodies.entry(path.to_owned()).or_default());
    }

    pub fn seen<T>(&self, method: Method, pick: impl Fn(&Seen) -> T) -> Vec<T> {
        self.state().seen.iter().filter(|seen| seen.method == method).map(pick).collect()
    }

    pub fn driver(&self) -> Result<Box<dyn Driver>> {
        self.driver_with("", &format!("password = '{PASSWORD}'"))
    }

    pub fn session_driver(&self) -> Result<Box<dyn Driver>> {
        self.driver_with("", &format!("password = '{PASSWORD}', auth = 'session'"))
    }

    /// `path` ends the address, and `keys` are more of the `bmc`'s.
    pub fn driver_with(&self, path: &str, keys: &str) -> Result<Box<dyn Driver>> {
        #[expect(deprecated, reason = "it is the daemon's choice")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let folder = tempfile::tempdir()?;
        let bmc = format!("{{ address = 'idrac-redfish+http://{}{path}', username = 'root', {keys} }}", self.address);
        let file = folder.path().join("muster.toml");
        fs::write(&file, format!("server.state_dir = 'state'\n[machine.a]\nmac = '52:54:00:00:00:01'\nbmc = {bmc}"))?;
        let bmc = muster::config::load(&file)?.machines.values().find_map(|machine| machine.bmc.clone()).unwrap();
        Ok(drivers::open(&Target {
            bmc,
            machine: None,
            cards: Vec::new(),
            boot_mode: None,
            broadcasts: Vec::new(),
            soft_off: Default::default(),
        })?)
    }
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name).map(|value| value.to_str().unwrap().to_owned())
    }
}

impl State {
    fn has(&self, habit: Habit) -> bool {
        self.habits.contains(&habit)
    }

    fn answer(&mut self, seen: &Seen) -> Response {
        if self.has(Habit::RefusesIdentity) && seen.headers.contains_key("accept-encoding") {
            return StatusCode::NOT_ACCEPTABLE.into_response();
        }
        if let Some((_, status, body)) = self.mishaps.pop_front_if(|(method, ..)| *method == seen.method) {
            return (StatusCode::from_u16(status).unwrap(), Json(body)).into_response();
        }
        let sessions = self.bodies["/redfish/v1"]["Links"]["Sessions"]["@odata.id"].as_str().unwrap_or("?").to_owned();
        if seen.method == Method::POST && seen.path == sessions {
            return self.log_in(seen);
        }
        let is_open = seen.path == "/redfish/v1" && !self.has(Habit::ClosesItsRoot);
        if !is_open && !self.admits(seen) {
            return refusal(401, "NoValidSession");
        }
        let session = seen.path.strip_prefix(&format!("{sessions}/")).and_then(|id| id.parse().ok());
        match (seen.method.as_str(), self.bodies.get(&seen.path)) {
            ("DELETE", _) if session.is_some_and(|id| self.sessions.remove(&id)) => self.success(),
            ("GET", Some(body)) => ([("etag", self.etag(body))], Json(body)).into_response(),
            ("PATCH", Some(_)) => self.patch(seen),
            ("POST", None) => self.reset(seen),
            _ => refusal(404, "ResourceMissingAtURI"),
        }
    }

    fn admits(&mut self, seen: &Seen) -> bool {
        if let Some(basic) = seen.header("authorization") {
            let is_right = basic == format!("Basic {}", BASE64.encode(format!("root:{PASSWORD}").as_bytes()));
            self.refused_passwords += usize::from(!is_right);
            return is_right;
        }
        self.sessions.iter().any(|id| seen.header("x-auth-token") == Some(format!("token-{id}")))
    }

    fn log_in(&mut self, seen: &Seen) -> Response {
        if seen.body != json!({"UserName": "root", "Password": PASSWORD}) {
            self.refused_passwords += 1;
            return refusal(401, "NoValidSession");
        }
        self.logins += 1;
        self.sessions.insert(self.logins);
        let (path, token) =
            (format!("{}/{}", seen.path, self.logins), [("x-auth-token", format!("token-{}", self.logins))]);
        let origin = if self.has(Habit::LocatesSessionByItsOwnName) { "https://bmc.invalid" } else { "" };
        let more = HeaderMap::try_from(&self.login_headers).unwrap();
        match self.has(Habit::GivesNoLocation) {
            true => (StatusCode::CREATED, more, token, Json(json!({"@odata.id": path}))).into_response(),
            false => (StatusCode::CREATED, token, [("location", format!("{origin}{path}"))]).into_response(),
        }
    }

    fn etag(&self, body: &Value) -> String {
        match body["@odata.etag"].as_str() {
            Some(own) => own.to_owned(),
            None if self.has(Habit::GivesEmptyEtag) => String::new(),
            None if self.has(Habit::RefusesItsWeakEtag) => format!("W/\"{}\"", self.changes),
            None => format!("\"{}\"", self.changes),
        }
    }

    fn success(&self) -> Response {
        match self.has(Habit::WrapsSuccessInError) {
            true => refusal(200, "Success"),
            false => StatusCode::NO_CONTENT.into_response(),
        }
    }

    fn patch(&mut self, seen: &Seen) -> Response {
        let etag = self.etag(&self.bodies[&seen.path]);
        let etag = if self.has(Habit::RefusesItsWeakEtag) { etag.trim_start_matches("W/") } else { &etag };
        match seen.header("if-match") {
            None if self.has(Habit::NeedsIfMatch) => return refusal(428, "PreconditionRequired"),
            Some(given) if given.is_empty() || self.has(Habit::RefusesIfMatch) || (given != etag && given != "*") => {
                return refusal(412, "PreconditionFailed");
            }
            _ => {}
        }
        let wanted = seen.body["Boot"].as_object().unwrap();
        for habit in &self.habits {
            match *habit {
                Habit::TakesOverrideOnlyAt(path) if path != seen.path => return refusal(400, "PropertyNotWritable"),
                Habit::NeedsAllThreeFields if wanted.len() < 3 => return refusal(400, "PropertyMissing"),
                Habit::RefusesMode(status) if wanted.contains_key(MODE) => return refusal(status, "PropertyUnknown"),
                Habit::ForgetsOverride => return self.success(),
                _ => {}
            }
        }
        let resets_mode = self.has(Habit::ResetsModeIfLeftOut) && !wanted.contains_key(MODE);
        let boot = &mut self.bodies.get_mut(&seen.path).unwrap()["Boot"];
        for (key, value) in wanted {
            if boot[format!("{key}@Redfish.AllowableValues")].as_array().is_some_and(|list| !list.contains(value)) {
                return refusal(400, "PropertyValueNotInList");
            }
        }
        boot.as_object_mut().unwrap().extend(wanted.clone());
        if resets_mode {
            boot[MODE] = json!("Legacy");
        }
        self.changes += 1;
        self.success()
    }

    fn reset(&mut self, seen: &Seen) -> Response {
        let action = |body: &Value| body["Actions"]["#ComputerSystem.Reset"].clone();
        let Some((path, system)) = self.bodies.iter().find(|(_, body)| action(body)["target"] == seen.path) else {
            return refusal(404, "ResourceMissingAtURI");
        };
        let (action, kind) = (action(system), seen.body["ResetType"].as_str().unwrap());
        let info = action["@Redfish.ActionInfo"].as_str().and_then(|path| self.bodies.get(path));
        let allowed =
            info.map_or(&action["ResetType@Redfish.AllowableValues"], |it| &it["Parameters"][0]["AllowableValues"]);
        // One list has two types run together.
        if allowed.as_array().is_some_and(|list| !list.iter().any(|it| it.as_str().unwrap().starts_with(kind))) {
            return refusal(400, "ActionParameterNotSupported");
        }
        let state = match kind {
            "On" | "ForceOn" => "On",
            "PushPowerButton" if system["PowerState"] == "Off" => "On",
            _ => "Off",
        };
        let path = path.clone();
        self.bodies.get_mut(&path).unwrap()["PowerState"] = json!(state);
        self.changes += 1;
        match self.habits[..] {
            [Habit::RefusesResetAsNeedless(status, id)] => refusal(status, id),
            _ => self.success(),
        }
    }
}
