//! Giving a cluster the objects of a manifest, as `kubectl apply --server-side` would.

use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams, TypeMeta},
    core::GroupVersionKind,
    discovery::{Scope, pinned_kind},
};
use muster_core::text::printable;
use serde_json::Value;

use super::control_plane::ControlPlane;
use crate::error::chain;

impl ControlPlane {
    /// Goes on past an object that is refused, since a later one may be what it lacks. `Err` names the first.
    pub async fn apply_all(&self, objects: &[Value]) -> Result<(), String> {
        let mut first = None;
        for object in objects {
            let text = |path| object.pointer(path).and_then(Value::as_str).unwrap_or_default();
            let (kind, name) = (text("/kind"), text("/metadata/name"));
            let types = TypeMeta { api_version: text("/apiVersion").to_owned(), kind: kind.to_owned() };
            let namespace = Some(text("/metadata/namespace")).filter(|given| !given.is_empty()).unwrap_or("default");
            let (why, may_go_on) = match self.apply(&types, namespace, name, object).await {
                Ok(true) => continue,
                Ok(false) => (format!("the cluster has no such kind in {}", types.api_version), true),
                // The API server would quote the value that it refuses.
                Err(kube::Error::Api(status)) if kind == "Secret" && !matches!(status.code, 403 | 404) => (
                    format!("it is refused with status {}; `kubectl apply --dry-run=server` says why", status.code),
                    true,
                ),
                Err(kube::Error::Api(status)) => (status.message, true),
                Err(error) => (chain(&error), false),
            };
            first.get_or_insert(printable(&format!("{kind} {name}: {why}"), 400));
            if !may_go_on {
                break;
            }
        }
        first.map_or(Ok(()), Err)
    }

    /// False where its kind is unknown.
    async fn apply(&self, types: &TypeMeta, namespace: &str, name: &str, object: &Value) -> kube::Result<bool> {
        let Ok(kind) = GroupVersionKind::try_from(types) else { return Ok(false) };
        let (resource, abilities) = match pinned_kind(&self.client, &kind).await {
            Err(kube::Error::Discovery(_)) => return Ok(false),
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(false),
            found => found?,
        };
        let api = match abilities.scope {
            Scope::Cluster => Api::<DynamicObject>::all_with(self.client.clone(), &resource),
            Scope::Namespaced => Api::namespaced_with(self.client.clone(), namespace, &resource),
        };
        api.patch(name, &PatchParams::apply("muster").force().validation_strict(), &Patch::Apply(object)).await?;
        Ok(true)
    }
}
