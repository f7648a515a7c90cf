//! The keys of a cluster that say what muster is to make.

use std::{collections::BTreeMap, fmt};

use ipnet::Ipv4Net;
use serde_json::{Map, Value as Json};

use super::{Source, attachment, image, problem::Checked, table::Table, value::Value};

/// These describe an existing cluster as well, to the preparation of its nodes.
pub const KEYS: &[&str] = &["pod_subnet", "service_subnet", "image_repository"];
pub const OWN_KEYS: &[&str] = &["cni", "manifests", "kubeadm_config", "kube_vip_image"];

/// Of pods, and of services.
const KUBEADM_SUBNETS: [Ipv4Net; 2] = [usual([10, 244], 16), usual([10, 96], 12)];
const OPENSHIFT_SUBNETS: [Ipv4Net; 2] = [usual([10, 128], 14), usual([172, 30], 16)];

const fn usual([first, second]: [u8; 2], length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(std::net::Ipv4Addr::new(first, second, 0, 0), length)
}

const KINDS: [&str; 5] = [
    "ClusterConfiguration",
    "InitConfiguration",
    "JoinConfiguration",
    "KubeletConfiguration",
    "KubeProxyConfiguration",
];
/// muster must know these, so its own keys set them.
const TAKEN: [(&str, &str); 11] = [
    ("/controlPlaneEndpoint", "give the cluster `api_vip` or `api_endpoint`"),
    ("/kubernetesVersion", "give the cluster `version`"),
    ("/imageRepository", "give the cluster `image_repository`"),
    ("/networking/podSubnet", "give the cluster `pod_subnet`"),
    ("/networking/serviceSubnet", "give the cluster `service_subnet`"),
    ("/etcd/external", "remove it; etcd runs on the control planes"),
    ("/nodeRegistration/name", "remove it; a node has its machine's name"),
    ("/localAPIEndpoint", "remove it; the cluster's `network` decides the address"),
    ("/certificatesDir", "remove it; muster looks in /etc/kubernetes/pki"),
    ("/controlPlane", "remove it; a machine's `role` decides"),
    ("/discovery", "remove it; muster makes a token for each join"),
];

/// Tables in v1beta3, and lists since.
const ARGUMENTS: [&str; 5] = [
    "/apiServer/extraArgs",
    "/controllerManager/extraArgs",
    "/scheduler/extraArgs",
    "/etcd/local/extraArgs",
    "/nodeRegistration/kubeletExtraArgs",
];

#[derive(Debug, Clone)]
pub struct Blueprint {
    pub pod_subnet: Ipv4Net,
    pub service_subnet: Ipv4Net,
    pub image_repository: Option<String>,
    pub cni: Cni,
    pub manifests: Vec<Source>,
    pub kubeadm: KubeadmDocuments,
    pub kube_vip_image: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cni {
    Flannel,
    None,
    Manifest(Source),
}

/// The operator's part of kubeadm's configuration, by kind.
#[derive(Clone, Default)]
pub struct KubeadmDocuments(BTreeMap<&'static str, Map<String, Json>>);

/// They may hold secrets.
impl fmt::Debug for KubeadmDocuments {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
}

impl KubeadmDocuments {
    pub fn get(&self, kind: &str) -> Option<&Map<String, Json>> {
        self.0.get(kind)
    }
}

pub fn read(table: &Table, is_openshift: bool) -> Checked<Blueprint> {
    let pods = table.placed("pod_subnet", |value| subnet(value, 8..=23));
    let services = table.placed("service_subnet", |value| subnet(value, 12..=28));
    let image_repository = table.optional("image_repository", image_name);
    let kube_vip_image = table.optional("kube_vip_image", image_name);
    let cni = table.optional("cni", cni);
    let manifests = table.optional("manifests", |list| list.distinct_list(image::source, Source::to_string));
    let kubeadm = table.optional("kubeadm_config", kubeadm_documents);

    let (pods, services) = (pods?, services?);
    let [usual_pods, usual_services] = if is_openshift { OPENSHIFT_SUBNETS } else { KUBEADM_SUBNETS };
    let (pod_subnet, service_subnet) = (pods.map_or(usual_pods, |it| it.0), services.map_or(usual_services, |it| it.0));
    if let Some((_, given)) = pods.or(services).filter(|_| overlap(pod_subnet, service_subnet)) {
        let cause = format!("the pods' {pod_subnet} and the services' {service_subnet} overlap");
        return Err(given.refuse(cause, "give `pod_subnet` and `service_subnet` that are apart"));
    }
    Ok(Blueprint {
        pod_subnet,
        service_subnet,
        image_repository: image_repository?,
        cni: cni?.unwrap_or(if is_openshift { Cni::None } else { Cni::Flannel }),
        manifests: manifests?.unwrap_or_default(),
        kubeadm: kubeadm?.unwrap_or_default(),
        kube_vip_image: kube_vip_image?,
    })
}

pub fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}

/// Each node takes a /24 of the pods' subnet, and kubeadm allows services at most 20 bits.
fn subnet(value: Value, lengths: std::ops::RangeInclusive<u8>) -> Checked<Ipv4Net> {
    let mend = format!("give one from /{} to /{}, as in \"10.244.0.0/16\"", lengths.start(), lengths.end());
    let subnet = value.text()?.parse::<Ipv4Net>().ok().filter(|subnet| lengths.contains(&subnet.prefix_len()));
    subnet.map(|it| it.trunc()).ok_or_else(|| value.refuse(format!("Kubernetes cannot use this `{}`", value.key), mend))
}

fn image_name(value: Value) -> Checked<String> {
    let text = value.text()?.trim_end_matches('/');
    if text.contains("://") || !text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c)) {
        let mend = "give a registry and a path, without https://, as in \"registry.example.com/k8s\"";
        return Err(value.refuse(format!("this `{}` cannot be in the name of an image", value.key), mend));
    }
    Ok(text.to_owned())
}

fn cni(value: Value) -> Checked<Cni> {
    match value.text()? {
        word if word.eq_ignore_ascii_case("flannel") => Ok(Cni::Flannel),
        word if word.eq_ignore_ascii_case("none") => Ok(Cni::None),
        word if !word.contains(['.', '/', ':']) => Err(value.refuse(
            format!("muster has no network plugin {word:?} built in"),
            "give \"flannel\", \"none\", or the path or URL of the plugin's manifest",
        )),
        _ => image::source(value).map(Cni::Manifest),
    }
}

fn kubeadm_documents(value: Value) -> Checked<KubeadmDocuments> {
    let found = super::yaml_documents(&attachment::bytes(value)?)
        .map_err(|why| value.refuse(format!("this file is not valid YAML: {why}"), "correct it"))?;
    let mut documents = BTreeMap::new();
    for document in found {
        let kind = KINDS.into_iter().find(|kind| document["kind"] == *kind).ok_or_else(|| {
            value
                .refuse("a document of this file has no `kind` that kubeadm reads", format!("use {}", KINDS.join(", ")))
        })?;
        if let Some((path, mend)) = TAKEN.iter().find(|(path, _)| document.pointer(path).is_some()) {
            return Err(
                value.refuse(format!("this file sets `{}`, which muster sets", path[1..].replace('/', ".")), mend)
            );
        }
        let is_old = document["apiVersion"] == "kubeadm.k8s.io/v1beta3";
        if let Some(path) =
            ARGUMENTS.iter().find(|path| document.pointer(path).is_some_and(|it| it.is_object() != is_old))
        {
            let mend = "write a list of {name, value}, or a table with `apiVersion: kubeadm.k8s.io/v1beta3`";
            return Err(
                value.refuse(format!("`{}` has the form of another apiVersion", path[1..].replace('/', ".")), mend)
            );
        }
        if documents.insert(kind, document.as_object().cloned().unwrap_or_default()).is_some() {
            return Err(value.refuse(format!("this file has two documents of the kind {kind}"), "join them"));
        }
    }
    Ok(KubeadmDocuments(documents))
}
