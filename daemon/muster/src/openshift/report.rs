//! What a cluster says of itself: its operators, and the conditions and events that explain a stall.

use std::time::Duration;

use muster_core::{
    cluster::{Installation, Method, Stage},
    lifecycle::State,
    text::printable,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Error, Site, hub,
    installer::Installer,
    objects::{self, ANYWHERE, Kind, NODE, Objects, items, kind, name_of, text},
    provisioner,
};
use crate::{app::App, cluster::CHECK_TIMEOUT, config::Cluster, error::chain, tracker::declared};

pub const CLUSTER_VERSION: Kind = kind("config.openshift.io/v1", "ClusterVersion", "clusterversions");
const CLUSTER_OPERATOR: Kind = kind("config.openshift.io/v1", "ClusterOperator", "clusteroperators");
const EVENT: Kind = kind("v1", "Event", "events");
const EVENTS_SHOWN: usize = 15;
const MOST_DETAILS: usize = 100;
/// The installer's own wait has told by then what the agents have against the hosts.
const AGENTS_ANSWER: Duration = Duration::from_secs(20);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OperatorView {
    pub name: String,
    pub version: Option<String>,
    pub available: bool,
    pub progressing: bool,
    pub degraded: bool,
    /// Of the condition that is amiss.
    pub message: Option<String>,
}

impl OperatorView {
    fn of(operator: &Value) -> Self {
        let [available, progressing, degraded] =
            ["Available", "Progressing", "Degraded"].map(|it| objects::holds(operator, it));
        let amiss = [("Degraded", degraded), ("Available", !available), ("Progressing", progressing)];
        let version = items(&operator["status"]["versions"]).find(|it| it["name"] == "operator");
        Self {
            name: printable(name_of(operator), 253),
            version: version.map(|it| printable(text(&it["version"]), 64)),
            available,
            progressing,
            degraded,
            message: amiss
                .into_iter()
                .find(|(_, is_amiss)| *is_amiss)
                .map(|(kind, _)| objects::message(operator, kind)),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.message.is_none()
    }
}

pub(super) async fn operators_of(cluster: &Objects) -> Result<Vec<OperatorView>, Error> {
    Ok(cluster.list(CLUSTER_OPERATOR, ANYWHERE, "").await?.iter().flatten().map(OperatorView::of).collect())
}

/// Empty where the cluster cannot be asked, which its Nodes tell too.
pub async fn operators(app: &App, cluster: &Cluster) -> Vec<OperatorView> {
    let Some(site) = Site::of(app, cluster) else { return Vec::new() };
    let asked = timeout(CHECK_TIMEOUT, async { operators_of(&Objects::of(site).await?).await }).await;
    asked.ok().and_then(Result::ok).unwrap_or_default()
}

pub(super) async fn explain(site: Site<'_>, installation: &Installation) -> Vec<String> {
    let machines = site.machines().into_iter().map(|machine| (site.app.tracker.record(&machine.name), machine));
    let behind = machines.filter(|(record, _)| record.state != State::Joined);
    let mut details: Vec<_> = behind
        .map(|(record, it)| format!("machine {} is {}: {}", it.name, record.state, record.status(&declared(&it))))
        .collect();
    let work = site.settings.folder.work(installation.id);
    let of_method = async {
        match installation.method {
            Method::Hub if !installation.is_past_bootstrap() => hub::explain(site, installation).await,
            Method::InstallerProvisioned => provisioner::log(site, installation).await,
            Method::Agent if installation.stage == Stage::Bootstrapping => Ok(Installer::new(site, &work, None)
                .listen_to("agent wait-for bootstrap-complete", AGENTS_ANSWER)
                .await),
            _ => Ok(Vec::new()),
        }
    };
    let of_cluster = async {
        if installation.kubeconfig.is_some() { conditions(&Objects::of(site).await?).await } else { Ok(Vec::new()) }
    };
    for answer in <[_; 2]>::from(tokio::join!(timeout(CHECK_TIMEOUT, of_method), timeout(CHECK_TIMEOUT, of_cluster))) {
        details.extend(
            answer.into_iter().flat_map(|lines| lines.unwrap_or_else(|error| vec![printable(&chain(&error), 600)])),
        );
    }
    if let Some(name) = installation.bootstrap.as_ref().filter(|_| installation.stage == Stage::Bootstrapping) {
        details.push(format!("the bootstrap's own log: muster ssh {name} journalctl -b -u release-image -u bootkube"));
    }
    details.truncate(MOST_DETAILS);
    details
}

async fn conditions(cluster: &Objects) -> Result<Vec<String>, Error> {
    let version = cluster.get(CLUSTER_VERSION, ANYWHERE, "version").await?.unwrap_or_default();
    let amiss = ["Failing", "Progressing"].into_iter().filter(|kind| objects::holds(&version, kind));
    let mut lines: Vec<_> =
        amiss.map(|kind| format!("ClusterVersion {kind}: {}", objects::message(&version, kind))).collect();
    let operators = operators_of(cluster).await?.into_iter();
    lines.extend(operators.filter_map(|it| Some(format!("operator {}: {}", it.name, it.message?))));
    let nodes = cluster.list(NODE, ANYWHERE, "").await?.unwrap_or_default();
    let unready = nodes.iter().filter(|node| !objects::holds(node, "Ready"));
    lines.extend(
        unready.map(|node| format!("Node {} is not Ready: {}", name_of(node), objects::message(node, "Ready"))),
    );
    Ok([lines, warnings(cluster, ANYWHERE).await?].concat())
}

/// The latest.
pub(super) async fn warnings(cluster: &Objects, namespace: &str) -> Result<Vec<String>, Error> {
    let mut events =
        cluster.list(EVENT, namespace, "fieldSelector=type%3DWarning&limit=2000").await?.unwrap_or_default();
    events.sort_by_cached_key(|it| {
        it["lastTimestamp"].as_str().unwrap_or(text(&it["metadata"]["creationTimestamp"])).to_owned()
    });
    let line = |event: &Value| {
        let (about, reason, message) = (&event["involvedObject"], text(&event["reason"]), text(&event["message"]));
        printable(&format!("event of {} {}: {reason}: {message}", text(&about["kind"]), text(&about["name"])), 500)
    };
    Ok(events[events.len().saturating_sub(EVENTS_SHOWN)..].iter().map(line).collect())
}
