//! What a join needs from the cluster's API server.

use std::{collections::BTreeMap, path::Path, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self, ConfigMap, Node};
use kube::{
    Api, Client,
    api::{DeleteParams, ObjectMeta, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use muster_core::{digest::Sha256, name::MachineName, secret::Secret};
use ring::digest;
use url::{Host, Url};

use super::JoinError;
use crate::{images::sum_of, random};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const SIGNATURE_POLL: Duration = Duration::from_millis(500);
const SIGNATURE_POLLS: u32 = 120;

pub(super) struct ControlPlane {
    client: Client,
}

/// Where a new node finds the cluster, and how it knows that it has.
pub(super) struct Discovery {
    pub endpoint: String,
    pub ca_hashes: Vec<Sha256>,
}

pub(super) struct BootstrapToken {
    id: String,
    secret: Secret,
}

impl BootstrapToken {
    pub fn generate() -> Self {
        // 32 of the 36 characters allowed, so that each is as likely as the others.
        let letters = |bytes: &[u8]| {
            bytes.iter().map(|byte| char::from(b"abcdefghijklmnopqrstuvwxyz234567"[usize::from(byte % 32)])).collect()
        };
        Self { id: letters(&random::bytes::<6>()), secret: Secret::new(letters(&random::bytes::<16>())) }
    }

    pub fn whole(&self) -> Secret {
        Secret::new(format!("{}.{}", self.id, self.secret.expose()))
    }

    pub fn redact(&self, text: &str) -> String {
        text.replace(self.secret.expose(), "SECRET")
    }

    fn object_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }
}

impl ControlPlane {
    /// The file is read anew each time, since its credentials may have been renewed.
    pub async fn connect(path: &Path) -> Result<Self, JoinError> {
        let unusable = |reason| JoinError::Kubeconfig { path: path.to_owned(), reason };
        let kubeconfig = Kubeconfig::read_from(path).map_err(|error| {
            unusable(match error {
                kube::config::KubeconfigError::ReadConfig(error, _) => error.to_string(),
                // A parser's message may quote the file's keys.
                _ => "it is not a valid kubeconfig".to_owned(),
            })
        })?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .map_err(|error| unusable(error.to_string()))?;
        config.connect_timeout = Some(REQUEST_TIMEOUT);
        config.read_timeout = Some(REQUEST_TIMEOUT);
        Ok(Self { client: Client::try_from(config).map_err(|error| unusable(error.to_string()))? })
    }

    async fn cluster_info(&self) -> Result<BTreeMap<String, String>, JoinError> {
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), "kube-public");
        let found = maps.get_opt("cluster-info").await.map_err(api_error("read cluster-info"))?;
        found.and_then(|map| map.data).ok_or(JoinError::ClusterInfo("is missing"))
    }

    /// From cluster-info and not from our own kubeconfig: kubeadm switches to that address anyway.
    pub async fn discovery(&self) -> Result<Discovery, JoinError> {
        read_discovery(self.cluster_info().await?.get("kubeconfig").map_or("", String::as_str))
    }

    /// Returns once a node could use the token.
    pub async fn admit(
        &self,
        token: &BootstrapToken,
        machine: &MachineName,
        lifetime: Duration,
    ) -> Result<(), JoinError> {
        let expires = Timestamp::now().checked_add(lifetime).unwrap_or(Timestamp::MAX);
        let fields = [
            ("description", format!("made by muster for {machine}")),
            ("token-id", token.id.clone()),
            ("token-secret", token.secret.expose().to_owned()),
            ("expiration", format!("{expires:.0}")),
            ("usage-bootstrap-authentication", "true".to_owned()),
            ("usage-bootstrap-signing", "true".to_owned()),
            ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token".to_owned()),
        ];
        let secret = v1::Secret {
            metadata: ObjectMeta { name: Some(token.object_name()), ..ObjectMeta::default() },
            type_: Some("bootstrap.kubernetes.io/token".to_owned()),
            string_data: Some(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()),
            ..v1::Secret::default()
        };
        self.secrets().create(&PostParams::default(), &secret).await.map_err(api_error("create a bootstrap token"))?;
        for _ in 0..SIGNATURE_POLLS {
            if self.cluster_info().await?.contains_key(&format!("jws-kubeconfig-{}", token.id)) {
                return Ok(());
            }
            tokio::time::sleep(SIGNATURE_POLL).await;
        }
        self.revoke(token).await;
        Err(JoinError::Unsigned)
    }

    /// A token that cannot be deleted expires.
    pub async fn revoke(&self, token: &BootstrapToken) {
        let _ = self.secrets().delete(&token.object_name(), &DeleteParams::default()).await;
    }

    fn secrets(&self) -> Api<v1::Secret> {
        Api::namespaced(self.client.clone(), "kube-system")
    }

    /// The boot id keeps a Node that an earlier install left behind from passing for this one.
    pub async fn require_ready(&self, name: &MachineName, boot_id: &str) -> Result<(), JoinError> {
        let node =
            Api::<Node>::all(self.client.clone()).get_opt(name.as_str()).await.map_err(api_error("read its Node"))?;
        let status = node
            .and_then(|node| node.status)
            .filter(|status| status.node_info.as_ref().is_some_and(|info| info.boot_id == boot_id));
        let conditions = status.ok_or_else(|| JoinError::NotReady("its kubelet has not registered".into()))?.conditions;
        match conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready") {
            Some(ready) if ready.status == "True" => Ok(()),
            other => {
                let message = other.and_then(|condition| condition.message).unwrap_or_default();
                Err(JoinError::NotReady(format!("its Node is not Ready: {message}")))
            }
        }
    }
}

fn api_error(action: &'static str) -> impl Fn(kube::Error) -> JoinError {
    move |error| match error {
        kube::Error::Api(status) if matches!(status.code, 401 | 403) => {
            JoinError::Forbidden { action, message: status.message }
        }
        other => JoinError::Api { action, source: Box::new(other) },
    }
}

fn read_discovery(kubeconfig: &str) -> Result<Discovery, JoinError> {
    let cluster = Kubeconfig::from_yaml(kubeconfig).ok().and_then(|config| config.clusters.into_iter().next()?.cluster);
    let cluster = cluster.ok_or(JoinError::ClusterInfo("names no cluster"))?;
    let server = cluster.server.and_then(|server| Url::parse(&server).ok());
    let (host, port) = server
        .as_ref()
        .and_then(|server| server.host().zip(server.port_or_known_default()))
        .ok_or(JoinError::ClusterInfo("names no server"))?;
    let endpoint = format!("{host}:{port}");
    let is_loopback = match host {
        Host::Domain(name) => name.split('.').next() == Some("localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    if is_loopback {
        return Err(JoinError::LoopbackEndpoint(endpoint));
    }
    let pem = cluster.certificate_authority_data.and_then(|data| data_encoding::BASE64.decode(data.as_bytes()).ok());
    let ca_hashes = public_key_hashes(&pem.unwrap_or_default());
    if ca_hashes.is_empty() {
        return Err(JoinError::ClusterInfo("holds no CA certificate"));
    }
    Ok(Discovery { endpoint, ca_hashes })
}

/// kubeadm pins the hash of a certificate's SubjectPublicKeyInfo. During a rotation there are two.
fn public_key_hashes(pem: &[u8]) -> Vec<Sha256> {
    x509_parser::pem::Pem::iter_from_buffer(pem)
        .map_while(Result::ok)
        .filter_map(|block| Some(sum_of(digest::digest(&digest::SHA256, block.parse_x509().ok()?.public_key().raw))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn discovery_at(server: &str) -> Result<Discovery, JoinError> {
        read_discovery(&format!("clusters:\n- name: ''\n  cluster:\n    server: {server}\n"))
    }

    #[test]
    fn a_cluster_that_names_loopback_is_refused() {
        for server in ["https://localhost.localdomain:6443", "https://127.0.0.1:6443", "https://[::1]"] {
            assert!(matches!(discovery_at(server), Err(JoinError::LoopbackEndpoint(_))), "{server}");
        }
    }

    #[test]
    fn there_is_no_join_without_a_ca_to_check() {
        assert!(matches!(
            discovery_at("https://10.0.0.1:6443"),
            Err(JoinError::ClusterInfo("holds no CA certificate"))
        ));
    }
}
