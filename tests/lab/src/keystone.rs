//! A real Keystone on a namespace's loopback.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{CommandExt, Namespace, Process, artefacts::OpenStack, files, ironic::json_request, wait_until};

/// Keystone brings no server of its own.
const SERVE: &str = "\
from wsgiref.simple_server import make_server
from keystone.wsgi.api import application
make_server('127.0.0.1', 5000, application).serve_forever()";

pub struct Keystone {
    _process: Process,
    _packages: OpenStack,
    namespace: Namespace,
    log: PathBuf,
    system_token: String,
}

impl Keystone {
    pub const URL: &str = "http://127.0.0.1:5000";
    pub const REGION: &str = "RegionOne";
    /// Of `admin`, who administers the system and the project `admin`.
    pub const PASSWORD: &str = "keystone-secret";

    /// It logs to `keystone.log` in `directory`.
    pub fn start(namespace: &Namespace, directory: &Path) -> Result<Self> {
        let packages = OpenStack::new()?;
        let (file, log) = (directory.join("keystone.conf"), directory.join("keystone.log"));
        let state = packages.path().display();
        let keys = ["fernet_tokens", "fernet_receipts", "credential"]
            .map(|section| format!("[{section}]\nkey_repository = {state}/keys\n"))
            .concat();
        let database = format!("[database]\nconnection = sqlite:///{state}/keystone.db\n");
        files::write(&file, format!("{keys}{database}[identity]\npassword_hash_rounds = 4\n"))?;
        // Any 32 bytes make a key.
        files::write(&packages.path().join("keys/0"), format!("{}=", "A".repeat(43)))?;
        let bootstrap = format!(
            "bootstrap --bootstrap-password {} --bootstrap-region-id {} --bootstrap-public-url {}/v3",
            Self::PASSWORD,
            Self::REGION,
            Self::URL
        );
        for step in ["db_sync", &bootstrap] {
            let mut manage = packages.program(namespace, "keystone-manage");
            manage.arg("--config-file").arg(&file).args(step.split(' ')).checked()?;
        }
        let mut python = packages.python(namespace);
        let mut process =
            Process::spawn_logged(python.args(["-c", SERVE]).env("OS_KEYSTONE_CONFIG_FILES", file), &log)?;
        wait_until("Keystone to answer", Duration::from_secs(300), || {
            process.ensure_running()?;
            json_request(namespace, "GET", Self::URL, None).succeeds()
        })?;
        let system_token = log_in(namespace, "admin", Self::PASSWORD, &json!({"system": {"all": true}}))?;
        Ok(Self { _process: process, _packages: packages, namespace: namespace.clone(), log, system_token })
    }

    pub fn system_token(&self) -> &str {
        &self.system_token
    }

    /// A token of this user for the project `admin`.
    pub fn project_token(&self, user: &str, password: &str) -> Result<String> {
        log_in(&self.namespace, user, password, &json!({"project": {"name": "admin", "domain": {"id": "default"}}}))
    }

    /// `path` lies below `/v3/`. An empty answer is null, and a refusal is an error.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        self.request_with(&self.system_token, method, path, body)
    }

    pub fn request_with(&self, token: &str, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let mut curl = json_request(&self.namespace, method, &format!("{}/v3/{path}", Self::URL), body);
        let answer = curl.args(["--header", &format!("X-Auth-Token: {token}")]).checked()?;
        Ok(if answer.is_empty() { Value::Null } else { serde_json::from_str(&answer)? })
    }

    /// Adds a service with one endpoint to the catalog.
    pub fn publish(&self, kind: &str, interface: &str, region: &str, url: &str) -> Result<()> {
        let service = self.request("POST", "services", Some(&json!({"service": {"type": kind}})))?;
        // `region`, unlike `region_id`, is made if it is new.
        let endpoint =
            json!({"service_id": service["service"]["id"], "interface": interface, "region": region, "url": url});
        self.request("POST", "endpoints", Some(&json!({"endpoint": endpoint}))).map(drop)
    }

    /// It has a line for each request.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&files::read(&self.log)?).into_owned())
    }
}

fn log_in(namespace: &Namespace, user: &str, password: &str, scope: &Value) -> Result<String> {
    let user = json!({"name": user, "domain": {"id": "default"}, "password": password});
    let auth = json!({"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": scope}});
    let mut curl = json_request(namespace, "POST", &format!("{}/v3/auth/tokens", Keystone::URL), Some(&auth));
    let answer = curl.arg("--include").checked()?;
    Ok(answer.lines().find_map(|line| line.strip_prefix("X-Subject-Token: ")).context("no token")?.to_owned())
}
