//! A real API server, with what OpenShift's operators and kubelets would put in it.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use data_encoding::BASE64;
use muster_lab::{ControlPlane, wait_until};
use serde_json::{Value, json};

use super::site::Site;
use crate::rig::{Host, PATIENCE};

pub const BOOTSTRAPPER: &str = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
/// A routing rule, with which the server seems down.
pub const NO_API: &str = "ipproto tcp dport 6443 prohibit";
const NAMESPACES: [&str; 4] =
    ["openshift-machine-api", "openshift-machine-config-operator", "openshift-config-managed", "openshift-etcd"];
/// Each with its file in openshift/api.
const KINDS: [(&str, &str, &str); 4] = [
    (
        "clusterversions.config.openshift.io",
        "ClusterVersion",
        "config/v1/zz_generated.crd-manifests/0000_00_cluster-version-operator_01_clusterversions-Default.crd.yaml",
    ),
    (
        "clusteroperators.config.openshift.io",
        "ClusterOperator",
        "config/v1/zz_generated.crd-manifests/0000_00_cluster-version-operator_01_clusteroperators.crd.yaml",
    ),
    (
        "configs.imageregistry.operator.openshift.io",
        "Config",
        "imageregistry/v1/zz_generated.crd-manifests/00_configs.crd.yaml",
    ),
    ("etcds.operator.openshift.io", "Etcd", "operator/v1/zz_generated.crd-manifests/0000_12_etcd_01_etcds.crd.yaml"),
];

pub struct Api {
    pub plane: ControlPlane,
    scratch: PathBuf,
}

pub fn conditions(given: &[(&str, bool, &str)]) -> Value {
    let condition = |(kind, holds, message): &(&str, bool, &str)| {
        let status = if *holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": "AsTold", "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"})
    };
    given.iter().map(condition).collect()
}

impl Api {
    /// On the host at 192.168.25.1N. The installer hands out its kubeconfig.
    pub fn start(site: &Site, host: &Host, number: u8) -> Result<Self> {
        let address = [192, 168, 25, 10 + number].into();
        let plane = ControlPlane::start(&host.namespace, address, &address.to_string(), &site.path(""))?;
        fs::copy(plane.kubeconfig(), site.path("installer/kubeconfig"))?;
        let api = Self { plane, scratch: site.path("objects.json") };
        api.apply(
            &NAMESPACES.map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})),
        )?;
        for (name, kind, file) in KINDS {
            match env::var_os("MUSTER_OPENSHIFT_API") {
                Some(source) => api.define(&Path::new(&source).join(file))?,
                None => api.define_loosely(name, "v1", kind, "Cluster")?,
            }
        }
        api.kubectl(
            "create clusterrolebinding requests --clusterrole=system:node-bootstrapper --group=system:authenticated",
        )?;
        Ok(api)
    }

    pub fn kubectl(&self, words: &str) -> Result<String> {
        self.plane.kubectl(&Vec::from_iter(words.split(' ')))
    }

    pub fn get(&self, words: &str) -> Result<Value> {
        let text = self.kubectl(&format!("get {words} --ignore-not-found -o json"))?;
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    pub fn wait_for(&self, words: &str) -> Result<Value> {
        muster_lab::wait_for(words, PATIENCE, || Ok(self.get(words).ok().filter(|it| !it.is_null())))
    }

    /// Waits for a kind that has only just been defined.
    pub fn apply(&self, objects: &[Value]) -> Result<()> {
        fs::write(&self.scratch, String::from_iter(objects.iter().map(Value::to_string)))?;
        let apply = || self.kubectl(&format!("apply --validate=strict -f {}", self.scratch.display()));
        let is_early = |error: &anyhow::Error| format!("{error:#}").contains("ensure CRDs are installed");
        wait_until("their kind", PATIENCE, || {
            apply().map(|_| true).or_else(|error| if is_early(&error) { Ok(false) } else { Err(error) })
        })
    }

    pub fn set_status(&self, words: &str, status: Value) -> Result<()> {
        let patch = json!({"status": status}).to_string();
        let words = format!("patch {words} --subresource=status --type=merge -p");
        self.plane.kubectl(&Vec::from_iter(words.split(' ').chain([patch.as_str()]))).map(drop)
    }

    pub fn define(&self, file: &Path) -> Result<()> {
        self.kubectl(&format!("create -f {}", file.display())).map(drop)
    }

    /// A stand-in that takes any field.
    pub fn define_loosely(&self, name: &str, version: &str, kind: &str, scope: &str) -> Result<()> {
        let (plural, group) = name.split_once('.').unwrap();
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version =
            json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let spec =
            json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]});
        self.apply(&[json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec})])
    }

    /// `kind` is `Secret` or `ConfigMap`.
    pub fn put(&self, kind: &str, namespace: &str, name: &str, data: Value) -> Result<()> {
        let key = if kind == "Secret" { "stringData" } else { "data" };
        self.apply(&[
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}, key: data}),
        ])
    }

    pub fn complete_bootstrap(&self) -> Result<()> {
        self.put("ConfigMap", "kube-system", "bootstrap", json!({"status": "complete"}))
    }

    pub fn remove_bootstrap_member(&self) -> Result<()> {
        self.tell_of_etcd(conditions(&[("EtcdBootstrapMemberRemoved", true, "")]))
    }

    pub fn tell_of_etcd(&self, conditions: Value) -> Result<()> {
        let kind = "operator.openshift.io/v1";
        self.apply(&[json!({"apiVersion": kind, "kind": "Etcd", "metadata": {"name": "cluster"}, "spec": {}})])?;
        self.set_status("etcd cluster", json!({"conditions": conditions}))
    }

    pub fn register(&self, name: &str, number: u8) -> Result<()> {
        let addresses = json!([{"type": "InternalIP", "address": format!("192.168.25.1{number}")}]);
        let status = json!({"addresses": addresses, "conditions": conditions(&[("Ready", true, "")])});
        self.apply(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})])?;
        // The controller manager takes it for gone after a while.
        self.set_status(&format!("node {name}"), status)
    }

    /// As kubelet would: by the bootstrapper without `names`, and else as the node.
    pub fn request_certificate(&self, site: &Site, request: &str, node: &str, names: Option<&str>) -> Result<()> {
        let more = names.map(|names| format!(" -addext subjectAltName={names}")).unwrap_or_default();
        let pem =
            site.openssl(&format!("req -new -key signer.key -subj /O=system:nodes/CN=system:node:{node}{more}"))?;
        let (signer, usage, sender) = match names {
            None => ("kube-apiserver-client-kubelet", "client auth", BOOTSTRAPPER.to_owned()),
            Some(_) => ("kubelet-serving", "server auth", format!("system:node:{node} --as-group=system:nodes")),
        };
        let spec = json!({"signerName": format!("kubernetes.io/{signer}"), "usages": ["digital signature", usage], "request": BASE64.encode(pem.as_bytes())});
        let object = json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": request}, "spec": spec});
        fs::write(&self.scratch, object.to_string())?;
        self.kubectl(&format!("create -f {} --as={sender}", self.scratch.display())).map(drop)
    }

    pub fn is_signed(&self, request: &str) -> Result<bool> {
        Ok(self.get(&format!("csr {request}"))?["status"]["certificate"].is_string())
    }

    /// The Node is made only once the first request has been signed.
    pub fn join(&self, site: &Site, name: &str, number: u8) -> Result<()> {
        let serial = self.kubectl("get csr -o name")?.lines().count();
        let names = format!("DNS:{name},DNS:{name}.ocp.example.com,IP:192.168.25.1{number}");
        for (kind, names) in [("client", None), ("serving", Some(names.as_str()))] {
            let request = format!("{name}-{kind}-{serial}");
            self.request_certificate(site, &request, name, names)?;
            wait_until(&format!("{request} to be signed"), PATIENCE, || self.is_signed(&request))?;
            self.register(name, number)?;
        }
        site.wait_for_machine(name, "joined its node")
    }

    /// With `trouble`, the ingress is degraded.
    pub fn run_operators(&self, trouble: Option<&str>) -> Result<()> {
        let object = |kind, name, spec| json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let version = object("ClusterVersion", "version", json!({"clusterID": "6ba7b810-9dad-41d1-80b4-00c04fd430c8"}));
        self.apply(&[
            version,
            object("ClusterOperator", "dns", json!({})),
            object("ClusterOperator", "ingress", json!({})),
        ])?;
        for (name, trouble) in [("dns", None), ("ingress", trouble)] {
            let all =
                conditions(&[("Available", true, ""), ("Degraded", trouble.is_some(), trouble.unwrap_or_default())]);
            self.set_status(
                &format!("clusteroperator {name}"),
                json!({"conditions": all, "versions": [{"name": "operator", "version": "4.20.3"}]}),
            )?;
        }
        let all = conditions(&[
            ("Available", trouble.is_none(), ""),
            ("Progressing", trouble.is_some(), "Working towards 4.20.3"),
        ]);
        let release = json!({"version": "4.20.3", "image": "release"});
        self.set_status("clusterversion version", json!({"conditions": all, "desired": release, "observedGeneration": 1, "versionHash": "a", "availableUpdates": []}))
    }

    /// What a machine that is added is installed from.
    pub fn publish_user_data(&self, stream: &str) -> Result<()> {
        for role in ["worker", "master"] {
            let pointer = json!({"ignition": {"version": "3.2.0", "config": {"merge": [{"source": format!("https://day-two/config/{role}")}]}}});
            self.put(
                "Secret",
                "openshift-machine-api",
                &format!("{role}-user-data-managed"),
                json!({"userData": pointer.to_string()}),
            )?;
        }
        self.put("ConfigMap", "openshift-machine-config-operator", "coreos-bootimages", json!({"stream": stream}))
    }
}
