//! The objects that describe a spoke to its hub.

use muster_core::{cluster::Topology, firmware::Arch, name::MachineName};
use serde_json::{Map, Value, json};

use super::Spoke;
use crate::{
    cluster::merge,
    config::Machine,
    openshift::{
        agent,
        bmc_access::BmcAccess,
        files, install_config,
        objects::{ANYWHERE, CONFIG_MAP, Kind, SECRET, kind},
        preflight::Survey,
    },
};

/// The label whose value is the installation's id.
pub const MARK: &str = "muster-installation";

pub const IMAGE_SET: Kind = kind("hive.openshift.io/v1", "ClusterImageSet", "clusterimagesets");
const DEPLOYMENT: Kind = kind("hive.openshift.io/v1", "ClusterDeployment", "clusterdeployments");
pub const INSTALL: Kind = kind("extensions.hive.openshift.io/v1beta1", "AgentClusterInstall", "agentclusterinstalls");
pub const INFRA_ENV: Kind = kind("agent-install.openshift.io/v1beta1", "InfraEnv", "infraenvs");
pub const BARE_METAL_HOST: Kind = kind("metal3.io/v1alpha1", "BareMetalHost", "baremetalhosts");
/// All that muster makes for one, in the order in which they are removed.
pub const KINDS: [Kind; 7] = [BARE_METAL_HOST, DEPLOYMENT, INSTALL, INFRA_ENV, IMAGE_SET, CONFIG_MAP, SECRET];

pub fn fencing_secret(spoke: &Spoke, machine: &MachineName) -> String {
    format!("{}-{machine}-fencing", spoke.name)
}

/// In the order in which they are made.
pub fn objects(spoke: &Spoke, survey: &Survey, manifests: &[Value]) -> Vec<(Kind, Value)> {
    let (Spoke { namespace, name, .. }, settings) = (spoke, spoke.site.settings);
    let (pull_secret, image_set) =
        (json!({"name": format!("{name}-pull-secret")}), format!("muster-{namespace}-{name}"));
    let registries =
        json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": survey.plan.pull_secret}});
    let mut objects = vec![
        SECRET.object(namespace, &format!("{name}-pull-secret"), registries),
        IMAGE_SET.object(ANYWHERE, &image_set, json!({"spec": {"releaseImage": release_image(spoke)}})),
    ];
    for (machine, bmc) in survey.bmcs.iter().filter(|_| survey.plan.topology == Topology::TwoWithFencing) {
        let values = json!({
            "address": bmc.address,
            "username": bmc.login.username,
            "password": bmc.login.password,
            "certificateVerification": bmc.verification(),
        });
        objects.push(SECRET.object(namespace, &fencing_secret(spoke, machine), json!({"stringData": values})));
    }
    let mut install = install(spoke, survey, &image_set);
    if !manifests.is_empty() {
        let data = Map::from_iter(files::of_manifests(manifests).map(|(name, text)| (name, text.into())));
        objects.push(CONFIG_MAP.object(namespace, &format!("{name}-manifests"), json!({"data": data})));
        install["spec"]["manifestsConfigMapRefs"] = json!([{"name": format!("{name}-manifests")}]);
    }
    let deployment = json!({
        "baseDomain": settings.base_domain,
        "clusterName": name,
        "clusterInstallRef": {"group": "extensions.hive.openshift.io", "version": "v1beta1", "kind": INSTALL.name, "name": name},
        "platform": {"agentBareMetal": {"agentSelector": {"matchLabels": {super::agents::ENVIRONMENT: name}}}},
        "pullSecretRef": pull_secret,
    });
    let mut environment = json!({
        "clusterRef": {"name": name, "namespace": namespace},
        "pullSecretRef": pull_secret,
        "sshAuthorizedKey": survey.ssh_keys,
        "cpuArchitecture": if settings.arch == Arch::Aarch64 { "arm64" } else { "x86_64" },
    });
    if let Some(servers) = agent::time_servers(&survey.plan) {
        environment["additionalNTPSources"] = servers;
    }
    // The agents need them before there is a cluster to have them.
    for key in ["proxy", "additionalTrustBundle"] {
        settings.install_config.0.get(key).into_iter().for_each(|given| environment[key] = given.clone());
    }
    objects.extend([
        DEPLOYMENT.object(namespace, name, json!({"spec": deployment})),
        INSTALL.object(namespace, name, install),
        INFRA_ENV.object(namespace, name, json!({"spec": environment})),
    ]);
    objects
}

fn release_image(Spoke { site, settings, .. }: &Spoke) -> String {
    let version = site.cluster.version.as_deref().unwrap_or_default().trim_start_matches('v');
    settings.release_image.clone().unwrap_or_else(|| match version.contains("okd") {
        true => format!("quay.io/okd/scos-release:{version}"),
        false => format!("quay.io/openshift-release-dev/ocp-release:{version}-{}", site.settings.arch),
    })
}

fn install(spoke: &Spoke, survey: &Survey, image_set: &str) -> Value {
    let (cluster, plan) = (spoke.site.cluster, &survey.plan);
    let vips = install_config::vips(cluster);
    let mut spec = json!({
        "clusterDeploymentRef": {"name": spoke.name},
        "imageSetRef": {"name": image_set},
        "platformType": if vips.is_some() { "BareMetal" } else { "None" },
        "networking": install_config::networking(cluster, survey),
        "provisionRequirements": {"controlPlaneAgents": plan.control_planes.len(), "workerAgents": plan.workers.len()},
        "sshPublicKey": survey.ssh_keys,
    });
    spec["networking"]["userManagedNetworking"] = vips.is_none().into();
    merge(&mut spec, &vips.unwrap_or_default());
    let mut install = json!({"spec": spec});
    let additions = &spoke.site.settings.install_config.0;
    if !additions.is_empty() {
        install["metadata"]["annotations"]["agent-install.openshift.io/install-config-overrides"] =
            json!(additions).to_string().into();
    }
    install
}

/// With the InfraEnv's label, the hub would boot the machine itself. Without, it only has its power.
pub fn host(spoke: &Spoke, machine: &Machine, bmc: &BmcAccess) -> [(Kind, Value); 2] {
    let secret = format!("{}-{}-bmc", spoke.name, machine.name);
    let spec = json!({
        "online": true,
        "externallyProvisioned": true,
        "automatedCleaningMode": "disabled",
        "bootMACAddress": machine.nics[0].mac,
        "bmc": {"address": bmc.address, "credentialsName": secret, "disableCertificateVerification": !bmc.is_verified},
    });
    let login = json!({"stringData": {"username": bmc.login.username, "password": bmc.login.password}});
    [
        SECRET.object(spoke.namespace, &secret, login),
        BARE_METAL_HOST.object(spoke.namespace, machine.name.as_str(), json!({"spec": spec})),
    ]
}
