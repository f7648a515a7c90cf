//! What Red Hat's procedure for replacing a control plane does beside removing its member of etcd.

use data_encoding::BASE64;
use k8s_openapi::api::core::v1::{self, ConfigMap};
use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use muster_core::{name::MachineName, secret::Secret};
use serde_json::json;

use super::{
    control_plane::ControlPlane,
    error::{JoinError, api_error},
};
use crate::{app::App, config::Cluster, tracker::Batch};

const NAMESPACE: &str = "openshift-etcd";

/// The authority, and a client's certificate and key, in base64.
pub(super) async fn keys(app: &App, cluster: &Cluster) -> Result<[Secret; 3], JoinError> {
    if app.tracker.cluster(&cluster.name).installation.as_ref().is_some_and(|it| it.founders.len() == 2) {
        return Err(JoinError::Pacemaker);
    }
    let client = ControlPlane::connect(app, cluster).await?.client;
    let bundle = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE).get("etcd-ca-bundle").await;
    let bundle = bundle.map_err(api_error("read etcd's authority"))?.data.unwrap_or_default();
    let pair = Api::<v1::Secret>::namespaced(client, NAMESPACE).get("etcd-client").await;
    let pair = pair.map_err(api_error("read the keys of etcd's client"))?.data.unwrap_or_default();
    let part = |name| pair.get(name).map(|bytes| &bytes.0[..]);
    let parts = [bundle.get("ca-bundle.crt").map(String::as_bytes), part("tls.crt"), part("tls.key")];
    Ok(parts.map(|part| Secret::new(BASE64.encode(part.unwrap_or_default()))))
}

/// The operator makes these certificates anew for the machine that follows.
pub(super) async fn make_way(
    app: &App,
    cluster: &Cluster,
    control_plane: &ControlPlane,
    machine: &MachineName,
) -> Result<(), JoinError> {
    let remember =
        Batch::editing(&cluster.name, |it| it.installation.iter_mut().for_each(|it| it.is_quorum_unguarded = true));
    app.tracker.apply_together(remember).await?;
    guard_quorum(control_plane, false).await?;
    let secrets = Api::<v1::Secret>::namespaced(control_plane.client.clone(), NAMESPACE);
    for kind in ["peer", "serving", "serving-metrics"] {
        match secrets.delete(&format!("etcd-{kind}-{machine}"), &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            deleted => drop(deleted.map_err(api_error("delete its certificates for etcd"))?),
        }
    }
    Ok(())
}

/// While the guard is on, the operator rolls nothing out to an etcd that lacks a member.
pub async fn guard_quorum(control_plane: &ControlPlane, is_on: bool) -> Result<(), JoinError> {
    let kind =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("operator.openshift.io", "v1", "Etcd"), "etcds");
    let overrides = json!({"useUnsupportedUnsafeNonHANonProductionUnstableEtcd": (!is_on).then_some(true)});
    let patch = Patch::Merge(json!({"spec": {"unsupportedConfigOverrides": overrides}}));
    let operators = Api::<DynamicObject>::all_with(control_plane.client.clone(), &kind);
    let patched = operators.patch("cluster", &PatchParams::default().validation_strict(), &patch).await;
    patched.map(drop).map_err(api_error("switch etcd's quorum guard"))
}
