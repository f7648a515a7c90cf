//! Where a new node finds the cluster, and how it knows that it has.

use std::net::IpAddr;

use k8s_openapi::api::{core::v1::ConfigMap, discovery::v1::EndpointSlice};
use kube::{Api, config::Kubeconfig};
use muster_core::{cluster::HostPort, digest::Sha256, secret::Secret};
use rustls::{client::verify_server_name, pki_types::ServerName, server::ParsedCertificate};
use x509_parser::{extensions::GeneralName, pem::Pem};

use super::{
    control_plane::ControlPlane,
    error::{JoinError, api_error},
    route::Route,
};
use crate::{config::Cluster, images::sha256_of};

pub(super) struct Discovery {
    pub endpoint: HostPort,
    /// What cluster-info says, which may be another.
    pub published: HostPort,
    /// PEM in base64, as a kubeconfig has it.
    pub ca_data: String,
    /// During a rotation there are two.
    authorities: Vec<Pem>,
}

impl Discovery {
    pub(super) fn read(cluster_info: &str) -> Result<Self, JoinError> {
        let cluster = first_cluster(cluster_info).ok_or(JoinError::ClusterInfo("names no cluster"))?;
        let published = cluster.server.as_deref().and_then(HostPort::of_server);
        let published = published.ok_or(JoinError::ClusterInfo("names no server"))?;
        let ca_data = cluster.certificate_authority_data.unwrap_or_default();
        let pem = data_encoding::BASE64.decode(ca_data.as_bytes()).unwrap_or_default();
        let authorities = Pem::iter_from_buffer(&pem).map_while(Result::ok).collect();
        let discovery = Self { endpoint: published.clone(), published, ca_data, authorities };
        discovery.ca_hashes().next().ok_or(JoinError::ClusterInfo("holds no CA certificate"))?;
        Ok(discovery)
    }

    /// kubeadm pins the hash of a certificate's SubjectPublicKeyInfo.
    pub fn ca_hashes(&self) -> impl Iterator<Item = Sha256> {
        let certificates = self.authorities.iter().filter_map(|block| block.parse_x509().ok());
        certificates.map(|certificate| sha256_of(certificate.public_key().raw))
    }
}

impl ControlPlane {
    /// Never from our own kubeconfig, whose server may be one that only we can reach.
    pub(super) async fn discovery(&self, cluster: &Cluster) -> Result<Discovery, JoinError> {
        let mut discovery = Discovery::read(self.cluster_info().await?.get("kubeconfig").map_or("", String::as_str))?;
        if let Some(given) = &cluster.api_endpoint {
            discovery.endpoint = given.clone();
        }
        if discovery.endpoint.is_loopback() && !cluster.node_local_proxy {
            let advertised = self.advertised().await.unwrap_or_else(|| "HOST:PORT".to_owned());
            return Err(JoinError::LoopbackEndpoint { published: discovery.published, advertised });
        }
        self.require_certified(&discovery).await?;
        if !cluster.node_local_proxy
            && let Some(found) = self.kube_proxys_server().await?.filter(HostPort::is_loopback)
        {
            return Err(JoinError::LoopbackKubeProxy { found, wanted: discovery.endpoint });
        }
        Ok(discovery)
    }

    async fn require_certified(&self, discovery: &Discovery) -> Result<(), JoinError> {
        // A gateway with a CA of its own shows us nothing of what nodes will see.
        if !discovery.authorities.iter().any(|block| self.authorities.contains(&block.contents)) {
            return Ok(());
        }
        let endpoint = &discovery.endpoint;
        if let Ok(name) = ServerName::try_from(endpoint.host().to_owned()) {
            if ParsedCertificate::try_from(&self.certificate).and_then(|it| verify_server_name(&it, &name)).is_ok() {
                return Ok(());
            }
            // It may be another control plane, which has a certificate of its own.
            let other = Route { to: endpoint.clone(), name, ..self.route.clone() };
            if !endpoint.is_loopback() && other.certificate().await.is_ok() {
                return Ok(());
            }
        }
        Err(JoinError::NotCertified { endpoint: endpoint.clone(), names: names_in(&self.certificate) })
    }

    /// The address that pods are given for the API server.
    async fn advertised(&self) -> Option<String> {
        let slice = Api::<EndpointSlice>::namespaced(self.client.clone(), "default").get("kubernetes").await.ok()?;
        let address: IpAddr = slice.endpoints.first()?.addresses.first()?.parse().ok()?;
        let port = slice.ports?.first()?.port?.try_into().ok()?;
        Some(std::net::SocketAddr::new(address, port).to_string())
    }

    async fn kube_proxys_server(&self) -> Result<Option<HostPort>, JoinError> {
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), "kube-system");
        let map = match maps.get_opt("kube-proxy").await.map_err(api_error("read kube-proxy's ConfigMap")) {
            // A join needs no right to it.
            Err(JoinError::Forbidden { .. }) => None,
            read => read?,
        };
        Ok(map.and_then(|map| HostPort::of_server(&first_cluster(map.data?.get("kubeconfig.conf")?)?.server?)))
    }
}

pub fn endpoint_of(kubeconfig: &Secret) -> Option<HostPort> {
    HostPort::of_server(&first_cluster(kubeconfig.expose())?.server?)
}

fn first_cluster(kubeconfig: &str) -> Option<kube::config::Cluster> {
    Kubeconfig::from_yaml(kubeconfig).ok()?.clusters.into_iter().next()?.cluster
}

pub(super) fn names_in(certificate: &[u8]) -> Vec<String> {
    let Ok((_, certificate)) = x509_parser::parse_x509_certificate(certificate) else { return Vec::new() };
    let Ok(Some(extension)) = certificate.subject_alternative_name() else { return Vec::new() };
    let shown = extension.value.general_names.iter().filter_map(|name| match name {
        GeneralName::DNSName(name) => Some((*name).to_owned()),
        GeneralName::IPAddress(bytes) => Some(address_in(bytes)?.to_string()),
        _ => None,
    });
    shown.collect()
}

pub(super) fn address_in(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_no_join_without_a_ca_to_check() {
        let read = Discovery::read("clusters:\n- name: ''\n  cluster:\n    server: https://10.0.0.1:6443\n");
        assert!(matches!(read, Err(JoinError::ClusterInfo("holds no CA certificate"))));
    }
}
