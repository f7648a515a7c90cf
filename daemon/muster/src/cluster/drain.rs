//! Moving the pods off a node, as far as their disruption budgets allow.

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{EvictParams, ListParams},
};
use muster_core::name::MachineName;

use super::{
    control_plane::ControlPlane,
    error::{JoinError, api_error},
    node::readiness,
};

impl ControlPlane {
    /// Succeeds once no pod is left that could run elsewhere.
    pub async fn drain(&self, name: &MachineName) -> Result<(), JoinError> {
        let Some(node) = self.node(name).await? else { return Ok(()) };
        let began = self.cordon(&node).await?;
        // One that tolerates the cordon may come back as often as it is evicted.
        let was_there = |pod: &Pod| pod.creation_timestamp().is_none_or(|made| made.0.as_second() <= began.as_second());
        let (pods, on_it) =
            (Api::<Pod>::all(self.client.clone()), ListParams::default().fields(&format!("spec.nodeName={name}")));
        let pods = pods.list(&on_it).await.map_err(api_error("list its pods"))?;
        let (mut refused, mut ending) = (None, None);
        for pod in pods.iter().filter(|pod| can_move(pod) && was_there(pod)) {
            let namespace = pod.namespace().unwrap_or_default();
            let label = format!("{namespace}/{}", pod.name_any());
            if pod.metadata.deletion_timestamp.is_none() {
                let pods = Api::<Pod>::namespaced(self.client.clone(), &namespace);
                match pods.evict(&pod.name_any(), &EvictParams::default()).await {
                    Err(kube::Error::Api(status)) if status.code == 404 => continue,
                    Err(kube::Error::Api(status)) if matches!(status.code, 429 | 500) => {
                        refused.get_or_insert(JoinError::Eviction { pod: label.clone(), message: status.message });
                    }
                    evicted => drop(evicted.map_err(api_error("evict its pods"))?),
                }
            }
            // Only its kubelet can say that a pod has ended.
            if readiness(&node).is_ok() {
                ending.get_or_insert(JoinError::PodEnding(label));
            }
        }
        refused.or(ending).map_or(Ok(()), Err)
    }
}

/// Static pods and those of a DaemonSet would only come back.
fn can_move(pod: &Pod) -> bool {
    let is_bound = pod.annotations().contains_key("kubernetes.io/config.mirror")
        || pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true));
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !is_bound && !matches!(phase, Some("Succeeded" | "Failed"))
}
