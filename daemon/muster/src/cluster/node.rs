//! A machine's Node: whether it is Ready, its labels and taints, and its cordon.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use muster_core::{
    cluster::{MarkKey, MarkValue, Role, Taint},
    name::MachineName,
    text::printable,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    control_plane::ControlPlane,
    error::{JoinError, api_error},
};
use crate::{
    app::App,
    config::{Cluster, Membership},
    error::chain,
};

/// What muster last set, so that it takes back only its own.
const MARKS: &str = "muster/marks";
/// A cordon of the operator's own outlasts a drain that is undone.
const CORDONED: &str = "muster/cordoned";
const DRAINED_SINCE: &str = "muster/drained-since";
const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane:NoSchedule";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Applied {
    labels: BTreeMap<MarkKey, MarkValue>,
    taints: Vec<Taint>,
}

impl Applied {
    /// OpenShift looks after its own taints.
    fn by_kubeadm(Membership { cluster, role, .. }: &Membership) -> Self {
        let is_tainted = *role == Role::ControlPlane && cluster.openshift.is_none();
        let taints = CONTROL_PLANE_TAINT.parse().into_iter().filter(|_| is_tainted).collect();
        Self { labels: BTreeMap::new(), taints }
    }
}

impl ControlPlane {
    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    pub async fn node(&self, name: &MachineName) -> Result<Option<Node>, JoinError> {
        self.nodes().get_opt(name.as_str()).await.map_err(api_error("read its Node"))
    }

    /// The boot id keeps a Node that an earlier install left behind from passing for this one.
    pub async fn registered(&self, name: &MachineName, boot_id: &str) -> Result<Node, JoinError> {
        let node = self.node(name).await?.filter(|node| has_booted_as(node, boot_id));
        node.ok_or_else(|| JoinError::NotReady("its kubelet has not registered".into()))
    }

    /// A node keeps its name when its machine is renamed.
    pub async fn require_own_name(&self, name: &MachineName, boot_id: &str) -> Result<(), JoinError> {
        if self.node(name).await?.is_some() {
            return Ok(());
        }
        let nodes = self.nodes().list(&ListParams::default()).await.map_err(api_error("list the Nodes"))?;
        let other = nodes.iter().find(|node| has_booted_as(node, boot_id)).map(ResourceExt::name_any);
        other.map_or(Ok(()), |node| Err(JoinError::OtherName { name: name.clone(), node }))
    }

    pub async fn mark(&self, node: &Node, membership: &Membership) -> Result<(), JoinError> {
        match marking(node, membership) {
            Some(patch) => self.patch(node, patch, "set its labels and taints").await,
            None => Ok(()),
        }
    }

    /// Returns when the drain began, by the API server's clock.
    pub async fn cordon(&self, node: &Node) -> Result<Timestamp, JoinError> {
        let began = node.annotations().get(DRAINED_SINCE).and_then(|time| time.parse().ok());
        if let Some(began) = began.filter(|_| is_cordoned(node)) {
            return Ok(began);
        }
        let now = self.now().await?;
        let annotations = json!({DRAINED_SINCE: now, CORDONED: (!is_cordoned(node)).then_some("true")});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}});
        self.patch(node, patch, "cordon its Node").await.map(|()| now)
    }

    pub async fn undo_cordon(&self, node: &Node) -> Result<(), JoinError> {
        if !node.annotations().contains_key(DRAINED_SINCE) {
            return Ok(());
        }
        let stays = is_cordoned(node) && !node.annotations().contains_key(CORDONED);
        let annotations = json!({DRAINED_SINCE: null, CORDONED: null});
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": stays}});
        self.patch(node, patch, "uncordon its Node").await
    }

    async fn patch(&self, node: &Node, patch: Value, action: &'static str) -> Result<(), JoinError> {
        let patched = self.nodes().patch(&node.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).map_err(api_error(action))
    }
}

/// The patch, if the configuration has changed since the last. What others have set stays.
fn marking(node: &Node, membership @ Membership { marks, .. }: &Membership) -> Option<Value> {
    let before = node.annotations().get(MARKS).and_then(|text| serde_json::from_str(text).ok());
    let before: Applied = before.unwrap_or_else(|| Applied::by_kubeadm(membership));
    let taints = marks.taints.clone().unwrap_or_else(|| Applied::by_kubeadm(membership).taints);
    let wanted = Applied { labels: marks.labels.clone(), taints };
    if wanted == before {
        return None;
    }
    let dropped = before.labels.keys().map(|key| (key, None));
    let labels: BTreeMap<_, _> = dropped.chain(wanted.labels.iter().map(|(key, value)| (key, Some(value)))).collect();
    let ours: Vec<String> = before.taints.iter().chain(&wanted.taints).map(Taint::identity).collect();
    let present = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let others = present.filter(|taint| !ours.contains(&format!("{}:{}", taint.key, taint.effect)));
    let taints: Vec<Value> = others.map(|it| json!(it)).chain(wanted.taints.iter().map(|it| json!(it))).collect();
    // The list is replaced whole, so it must not have changed meanwhile.
    let annotations = json!({MARKS: json!(wanted).to_string()});
    let metadata = json!({"resourceVersion": node.resource_version(), "labels": labels, "annotations": annotations});
    Some(json!({"metadata": metadata, "spec": {"taints": taints}}))
}

fn has_booted_as(node: &Node, boot_id: &str) -> bool {
    node.status.as_ref().and_then(|status| status.node_info.as_ref()).is_some_and(|info| info.boot_id == boot_id)
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
}

/// `Err` is why not.
pub fn readiness(node: &Node) -> Result<(), String> {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    match conditions.find(|condition| condition.type_ == "Ready") {
        Some(NodeCondition { status, .. }) if status == "True" => Ok(()),
        other => Err(printable(other.and_then(|condition| condition.message.as_deref()).unwrap_or_default(), 400)),
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeView {
    pub name: String,
    pub ready: bool,
    pub cordoned: bool,
    /// Of its kubelet.
    pub version: Option<String>,
}

/// As the cluster has them now. `Err` is why it cannot be asked.
pub async fn nodes(app: &App, cluster: &Cluster) -> Result<Vec<NodeView>, String> {
    let list = async {
        let nodes = ControlPlane::connect(app, cluster).await?.nodes();
        nodes.list(&ListParams::default()).await.map_err(api_error("list the Nodes"))
    };
    let listed = tokio::time::timeout(super::CHECK_TIMEOUT, list).await;
    let listed = listed.map_err(|_| "its API server does not answer".to_owned())?.map_err(|error| chain(&error))?;
    let view = |node: &Node| NodeView {
        name: node.name_any(),
        ready: readiness(node).is_ok(),
        cordoned: is_cordoned(node),
        version: node.status.as_ref().and_then(|it| Some(printable(&it.node_info.as_ref()?.kubelet_version, 64))),
    };
    Ok(listed.iter().map(view).collect())
}
