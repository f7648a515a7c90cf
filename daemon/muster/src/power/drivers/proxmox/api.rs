//! Requests to Proxmox VE, and the tasks that they start.

use std::{collections::BTreeMap, time::Duration};

use reqwest::{Client, Method, header};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};
use url::{Url, form_urlencoded::Serializer};

use crate::{
    config::Bmc,
    power::drivers::{Fault, web},
};

const POLL: Duration = Duration::from_millis(300);
const LONGEST_TASK: Duration = Duration::from_secs(600);
/// pveproxy's own statuses, for a node that it cannot pass a request on to.
const NODE_UNREACHABLE: std::ops::RangeInclusive<u16> = 595..=599;
/// Proxmox answers 500 to nearly everything, so only the words tell what will pass. The last is said of a VM that
/// has just moved.
const PASSING: [&str; 4] = ["VM is locked", "can't lock file", "no quorum", ".conf' does not exist"];

pub struct Api {
    client: Client,
    url: Url,
    authorization: header::HeaderValue,
}

#[derive(Deserialize)]
struct Success<T> {
    data: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    message: String,
    errors: BTreeMap<String, String>,
}

pub struct Task {
    pub node: String,
    pub upid: String,
}

impl Api {
    pub fn new(url: &Url, bmc: &Bmc) -> Result<Self, Fault> {
        let login = bmc.login.as_ref().filter(|login| login.username.contains('@') && login.username.contains('!'));
        let login = login.ok_or_else(|| {
            Fault::misconfigured("Proxmox takes an API token: give its id as `username`, as in muster@pve!lab")
        })?;
        let mut authorization =
            header::HeaderValue::try_from(format!("PVEAPIToken={}={}", login.username, login.password.expose()))
                .map_err(|_| Fault::misconfigured("the token's id or secret holds a control character"))?;
        authorization.set_sensitive(true);
        Ok(Self { client: web::client(&bmc.trust)?, url: url.clone(), authorization })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], fields: &[(&str, &str)]) -> Result<T, Fault> {
        self.call(Method::GET, path, fields).await
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        fields: &[(&str, &str)],
    ) -> Result<T, Fault> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(["api2", "json"]).extend(path);
        }
        let form = Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = if [Method::POST, Method::PUT].contains(&method) {
            let request = self.client.request(method, url).header(header::CONTENT_LENGTH, form.len());
            request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            url.set_query(Some(&*form).filter(|form| !form.is_empty()));
            self.client.request(method, url)
        };
        let answer = web::send(request.header(header::AUTHORIZATION, &self.authorization)).await?;
        if answer.status.is_success() {
            return Ok(answer.json::<Success<T>>()?.data);
        }
        let Refusal { message, errors } = answer.json().unwrap_or_default();
        let errors: String = errors.iter().map(|(field, error)| format!(" {field}: {}.", error.trim())).collect();
        let said = format!("{}{errors}", message.trim());
        Err(match answer.status.as_u16() {
            400 => Fault::misconfigured(format!("Proxmox says: {said}")),
            500 if !said.is_empty() => failure(&said),
            status if NODE_UNREACHABLE.contains(&status) => {
                Fault::unreachable(format!("Proxmox cannot reach its node {}: {said}", path.get(1).unwrap_or(&"")))
            }
            _ => answer.fault(&said),
        })
    }

    /// `path` is below the node's.
    pub async fn begin(
        &self,
        method: Method,
        node: &str,
        path: &[&str],
        fields: &[(&str, &str)],
    ) -> Result<Task, Fault> {
        let upid = self.call(method, &[&["nodes", node], path].concat(), fields).await?;
        Ok(Task { node: node.to_owned(), upid })
    }

    /// Returns its warnings.
    pub async fn finish(&self, task: &Task) -> Result<Vec<String>, Fault> {
        let status = self.outwait(task).await?;
        self.judge(task, &status).await
    }

    /// A task that still runs after `patience` has not failed.
    pub async fn watch(&self, task: &Task, patience: Duration) -> Result<(), Fault> {
        match self.exit_status(task, patience).await? {
            Some(status) => self.judge(task, &status).await.map(drop),
            None => Ok(()),
        }
    }

    /// Returns its exit status, be that good or bad.
    pub async fn outwait(&self, task: &Task) -> Result<String, Fault> {
        let status = self.exit_status(task, LONGEST_TASK).await?;
        status.ok_or_else(|| Fault::failed(format!("its task {} has not ended", task.upid)))
    }

    async fn exit_status(&self, task: &Task, patience: Duration) -> Result<Option<String>, Fault> {
        #[derive(Deserialize)]
        struct Status {
            exitstatus: Option<String>,
        }
        let deadline = Instant::now() + patience;
        loop {
            let status: Status = self.get(&["nodes", &task.node, "tasks", &task.upid, "status"], &[]).await?;
            if status.exitstatus.is_some() || Instant::now() >= deadline {
                return Ok(status.exitstatus);
            }
            sleep(POLL).await;
        }
    }

    async fn judge(&self, task: &Task, exit_status: &str) -> Result<Vec<String>, Fault> {
        match exit_status {
            "OK" => Ok(Vec::new()),
            status if status.starts_with("WARNINGS:") => self.warnings(task).await,
            error => Err(failure(error)),
        }
    }

    async fn warnings(&self, task: &Task) -> Result<Vec<String>, Fault> {
        #[derive(Deserialize)]
        struct Line {
            t: String,
        }
        let log: Vec<Line> = self.get(&["nodes", &task.node, "tasks", &task.upid, "log"], &[("limit", "500")]).await?;
        Ok(log.iter().filter_map(|line| line.t.strip_prefix("WARN: ")).map(str::to_owned).collect())
    }
}

fn failure(said: &str) -> Fault {
    let text = format!("Proxmox says: {said}");
    if PASSING.iter().any(|words| said.contains(words)) { Fault::busy(text) } else { Fault::failed(text) }
}
