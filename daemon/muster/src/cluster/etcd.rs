//! The members of a cluster's etcd, asked through its JSON gateway.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use futures_util::future::join_all;
use http_body_util::{BodyExt, Limited};
use hyper::{Method, Request};
use kube::client::Body;
use muster_core::{
    cluster::{EtcdMember, HostPort},
    text::printable,
};
use rustls::pki_types::ServerName;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tower::BoxError;

use super::{connection::named_route, error::JoinError, route::Route};
use crate::{error::chain, kubeconfig, ssh::Session};

const READ_KEYS: &str = include_str!("../../../../templates/kubeadm-etcd-keys.sh");
const PORT: u16 = 2379;
const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 1 << 20;

/// Its client's key is only ever in memory.
pub(super) struct Etcd(Route);

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "ID")]
    id: String,
    #[serde(default)]
    name: String,
    #[serde(default, rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    is_learner: bool,
}

impl Etcd {
    /// Through the control plane of `session`, so that no firewall need let muster in. If its sshd forwards
    /// nothing, directly to `address`.
    pub async fn reach(session: &Arc<Session>, address: Ipv4Addr) -> Result<Self, JoinError> {
        let keys = timeout(PATIENCE, session.run(READ_KEYS, &[])).await;
        let keys =
            keys.map_err(|_| JoinError::Etcd("its keys cannot be read".to_owned()))?.map_err(JoinError::ControlHost)?;
        let files = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"].map(|name| keys.value(name));
        let ([Some(authority), Some(certificate), Some(key)], 0) = (files, keys.status) else {
            return Err(JoinError::Etcd("/etc/kubernetes/pki/etcd lacks its keys".to_owned()));
        };
        Self::with_keys(Some(session.clone()), address, [authority, certificate, key]).await
    }

    /// The authority, and the client's certificate and key, each as PEM in base64.
    pub async fn with_keys(
        through: Option<Arc<Session>>,
        address: Ipv4Addr,
        [authority, certificate, key]: [&str; 3],
    ) -> Result<Self, JoinError> {
        let cluster = json!({"server": format!("https://{address}:{PORT}"), "certificate-authority-data": authority});
        let user = json!({"client-certificate-data": certificate, "client-key-data": key});
        let kubeconfig = json!({
            "clusters": [{"name": "etcd", "cluster": cluster}],
            "users": [{"name": "etcd", "user": user}],
            "contexts": [{"name": "etcd", "context": {"cluster": "etcd", "user": "etcd"}}],
            "current-context": "etcd",
        });
        let kubeconfig =
            serde_json::from_value(kubeconfig).map_err(|_| JoinError::Etcd("its keys are damaged".to_owned()))?;
        let config = kubeconfig::configure(kubeconfig).await.map_err(JoinError::Etcd)?;
        let route = named_route(&config, through).map_err(JoinError::Etcd)?;
        Ok(Self(if route.certificate().await.is_ok() { route } else { Route { through: None, ..route } }))
    }

    /// Those for which `is_dead` holds are not contacted.
    pub async fn members(&self, is_dead: impl Fn(&EtcdMember) -> bool) -> Result<Vec<EtcdMember>, JoinError> {
        let mut answer = ask(self.0.clone(), "/v3/cluster/member/list", Some(json!({}))).await?;
        let listed: Vec<Listed> = serde_json::from_value(answer["members"].take()).map_err(|_| garbled())?;
        let members = listed.into_iter().map(async |Listed { id, name, peer_urls, is_learner }| {
            let address = peer_urls.iter().find_map(|url| HostPort::of_server(url)?.host().parse().ok());
            let member =
                EtcdMember { id: id.parse().map_err(|_| garbled())?, name, address, is_learner, is_healthy: false };
            let Some(address) = address.filter(|_| !is_dead(&member)) else { return Ok(member) };
            let route = Route { to: HostPort::new(address, PORT), name: ServerName::from(address), ..self.0.clone() };
            let health = ask(route, "/health", None).await;
            Ok(EtcdMember { is_healthy: health.is_ok_and(|answer| answer["health"] == "true"), ..member })
        });
        join_all(members).await.into_iter().collect()
    }

    pub async fn remove(&self, member: &EtcdMember) -> Result<(), JoinError> {
        ask(self.0.clone(), "/v3/cluster/member/remove", Some(json!({"ID": member.id.to_string()}))).await.map(drop)
    }
}

fn garbled() -> JoinError {
    JoinError::Etcd("its list of members is not understood".to_owned())
}

async fn ask(route: Route, path: &str, question: Option<Value>) -> Result<Value, JoinError> {
    let server = route.to.clone();
    let exchange = async {
        let method = if question.is_some() { Method::POST } else { Method::GET };
        let body = question.map_or_else(Body::empty, |question| question.to_string().into_bytes().into());
        let (head, body) = route.send(Request::builder().method(method).uri(path).body(body)?).await?.into_parts();
        let answer: Value = serde_json::from_slice(&Limited::new(body, LARGEST_ANSWER).collect().await?.to_bytes())?;
        match head.status.is_success() {
            true => Ok::<_, BoxError>(answer),
            false => Err(printable(answer["message"].as_str().unwrap_or(head.status.as_str()), 200).into()),
        }
    };
    let answer = timeout(PATIENCE, exchange).await.unwrap_or_else(|_| Err("no answer".into()));
    answer.map_err(|error| JoinError::Etcd(format!("{server}: {}", chain(error.as_ref()))))
}
