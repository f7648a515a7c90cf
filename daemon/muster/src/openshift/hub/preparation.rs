//! Whether a hub can install a spoke, and adding what it lacks. Nothing that it has is replaced.

use muster_core::cluster::Topology;
use serde_json::{Value, json};

use super::Spoke;
use crate::openshift::{
    Error,
    objects::{self, ANYWHERE, CONFIG_MAP, Kind, Objects, kind, name_of, namespace_of},
    preflight::Survey,
};

pub const NAMESPACE: Kind = kind("v1", "Namespace", "namespaces");
pub const SERVICE: Kind = kind("agent-install.openshift.io/v1beta1", "AgentServiceConfig", "agentserviceconfigs");
const OPERATOR_GROUP: Kind = kind("operators.coreos.com/v1", "OperatorGroup", "operatorgroups");
const SUBSCRIPTION: Kind = kind("operators.coreos.com/v1alpha1", "Subscription", "subscriptions");
const ENGINE: Kind = kind("multicluster.openshift.io/v1", "MultiClusterEngine", "multiclusterengines");
const PROVISIONING: Kind = kind("metal3.io/v1alpha1", "Provisioning", "provisionings");
/// Its operator takes no other name.
const PROVISIONING_NAME: &str = "provisioning-configuration";
const PACKAGE: &str = "multicluster-engine";
/// The service takes no other name.
const SERVICE_NAME: &str = "agent";
/// It names a ConfigMap with the service's own settings.
const SETTINGS: &str = "unsupported.agent-install.openshift.io/assisted-service-configmap";
const TWO_NODES: &str = "TNF_CLUSTERS_SUPPORT";

pub async fn service(hub: &Objects) -> Result<Option<Value>, Error> {
    hub.get(SERVICE, ANYWHERE, SERVICE_NAME).await
}

/// As the end of a sentence about the hub.
pub async fn lack(spoke: &Spoke<'_>, survey: &Survey) -> Result<Option<String>, Error> {
    let Some(service) = service(&spoke.hub).await? else {
        let has_engine = spoke.hub.list(SERVICE, ANYWHERE, "").await?.is_some();
        return Ok(Some(
            if has_engine {
                "has no AgentServiceConfig"
            } else {
                "has no multicluster engine with its assisted service"
            }
            .into(),
        ));
    };
    if lacks_two_nodes(spoke, survey, &service).await? {
        return Ok(Some(format!("has {TWO_NODES} off, which two nodes with fencing need")));
    }
    let unmet = ["ReconcileCompleted", "DeploymentsHealthy"].into_iter().find(|kind| !objects::holds(&service, kind));
    if let Some(kind) = unmet {
        return Ok(Some(format!("has an assisted service that lacks {kind}: {}", objects::message(&service, kind))));
    }
    Ok(ignores_hosts(spoke)
        .await?
        .then(|| "has no Provisioning with watchAllNamespaces, which `owns_power` needs".into()))
}

/// By default, its bare-metal operator looks in its own namespace alone.
async fn ignores_hosts(Spoke { hub, settings, .. }: &Spoke<'_>) -> Result<bool, Error> {
    Ok(settings.owns_power
        && hub
            .get(PROVISIONING, ANYWHERE, PROVISIONING_NAME)
            .await?
            .is_none_or(|it| it["spec"]["watchAllNamespaces"] != true))
}

async fn lacks_two_nodes(spoke: &Spoke<'_>, survey: &Survey, service: &Value) -> Result<bool, Error> {
    Ok(match service["metadata"]["annotations"][SETTINGS].as_str() {
        _ if survey.plan.topology != Topology::TwoWithFencing => false,
        Some(name) => {
            spoke.hub.text(CONFIG_MAP, &spoke.settings.service_namespace, name, TWO_NODES).await?.as_deref()
                != Some("true")
        }
        None => true,
    })
}

pub async fn ensure(hub: &Objects, wanted: (Kind, Value)) -> Result<(), Error> {
    match hub.get(wanted.0, namespace_of(&wanted.1), name_of(&wanted.1)).await? {
        Some(_) => Ok(()),
        None => hub.create(&wanted).await.map(drop),
    }
}

/// Takes the next step. The hub's operators define the kinds for the one after it.
pub async fn go_on(spoke @ Spoke { hub, settings, .. }: &Spoke<'_>, survey: &Survey) -> Result<(), Error> {
    let namespace = settings.service_namespace.as_str();
    if let Some(service) = service(hub).await? {
        return if lacks_two_nodes(spoke, survey, &service).await? {
            allow_two_nodes(hub, namespace, &service).await
        } else if ignores_hosts(spoke).await? {
            watch_all_hosts(hub).await
        } else {
            Ok(())
        };
    }
    if hub.list(SERVICE, ANYWHERE, "").await?.is_some() {
        let claim = |size| json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        let spec = json!({"databaseStorage": claim("10Gi"), "filesystemStorage": claim("20Gi"), "imageStorage": claim("50Gi")});
        return ensure(hub, SERVICE.object(ANYWHERE, SERVICE_NAME, json!({"spec": spec}))).await;
    }
    match hub.list(ENGINE, ANYWHERE, "").await? {
        Some(engines) if engines.is_empty() => {
            ensure(hub, ENGINE.object(ANYWHERE, "multiclusterengine", json!({"spec": {"targetNamespace": namespace}})))
                .await
        }
        Some(_) => Ok(()),
        None => subscribe(spoke, namespace).await,
    }
}

async fn subscribe(Spoke { hub, settings, .. }: &Spoke<'_>, namespace: &str) -> Result<(), Error> {
    let subscriptions =
        hub.list(SUBSCRIPTION, ANYWHERE, "").await?.ok_or(Error::Lacks("hub with an Operator Lifecycle Manager"))?;
    if subscriptions.iter().any(|subscription| subscription["spec"]["name"] == PACKAGE) {
        return Ok(());
    }
    ensure(hub, NAMESPACE.object(ANYWHERE, namespace, json!({}))).await?;
    // A second group would stop every operator of the namespace.
    if hub.list(OPERATOR_GROUP, namespace, "").await?.is_some_and(|groups| groups.is_empty()) {
        ensure(hub, OPERATOR_GROUP.object(namespace, PACKAGE, json!({"spec": {"targetNamespaces": [namespace]}})))
            .await?;
    }
    let mut spec = json!({"name": PACKAGE, "source": "redhat-operators", "sourceNamespace": "openshift-marketplace"});
    settings.channel.iter().for_each(|channel| spec["channel"] = json!(channel));
    ensure(hub, SUBSCRIPTION.object(namespace, PACKAGE, json!({"spec": spec}))).await
}

async fn allow_two_nodes(hub: &Objects, namespace: &str, service: &Value) -> Result<(), Error> {
    let named = service["metadata"]["annotations"][SETTINGS].as_str();
    let (name, data) = (named.unwrap_or("assisted-service-settings"), json!({"data": {TWO_NODES: "true"}}));
    match hub.get(CONFIG_MAP, namespace, name).await? {
        Some(settings) => hub.patch(CONFIG_MAP, &settings, data).await?,
        None if hub.create(&CONFIG_MAP.object(namespace, name, data)).await? => {}
        None => return Err(Error::Lacks("hub with the `service_namespace` that its `hub` names")),
    }
    match named {
        Some(_) => Ok(()),
        None => hub.patch(SERVICE, service, json!({"metadata": {"annotations": {SETTINGS: name}}})).await,
    }
}

async fn watch_all_hosts(hub: &Objects) -> Result<(), Error> {
    let mut wanted = json!({"spec": {"watchAllNamespaces": true}});
    if let Some(provisioning) = hub.get(PROVISIONING, ANYWHERE, PROVISIONING_NAME).await? {
        return hub.patch(PROVISIONING, &provisioning, wanted).await;
    }
    // It is only to switch them, and must serve no DHCP.
    wanted["spec"]["provisioningNetwork"] = "Disabled".into();
    hub.create(&PROVISIONING.object(ANYWHERE, PROVISIONING_NAME, wanted)).await.map(drop)
}
