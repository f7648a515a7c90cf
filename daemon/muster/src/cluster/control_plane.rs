//! A cluster's API server, reached as its administrator.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use headers::{Date, HeaderMapExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, client::Body};
use rustls::pki_types::CertificateDer;

use super::{
    control_host::AdminLogin,
    error::{JoinError, api_error},
    route::Route,
};

pub struct ControlPlane {
    pub client: Client,
    pub(super) route: Route,
    /// The one that it showed on that route.
    pub certificate: CertificateDer<'static>,
    /// What that certificate was verified against, in DER.
    pub authorities: Vec<Vec<u8>>,
    /// Held so that others can share it.
    pub(super) _login: Option<Arc<AdminLogin>>,
}

impl ControlPlane {
    pub async fn cluster_info(&self) -> Result<BTreeMap<String, String>, JoinError> {
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), "kube-public");
        let found = maps.get_opt("cluster-info").await.map_err(api_error("read cluster-info"))?;
        found.and_then(|map| map.data).ok_or(JoinError::ClusterInfo("is missing"))
    }

    /// By its own clock, which is the one that tokens and certificates go by.
    pub async fn now(&self) -> Result<Timestamp, JoinError> {
        let mut request = hyper::Request::new(Body::empty());
        *request.uri_mut() = hyper::Uri::from_static("/version");
        let answer = self.client.send(request).await.map_err(api_error("ask the API server for its time"))?;
        let date = answer.headers().typed_get::<Date>().and_then(|date| SystemTime::from(date).try_into().ok());
        Ok(date.unwrap_or_else(Timestamp::now))
    }

    pub async fn require_ready(&self) -> Result<(), JoinError> {
        let mut request = hyper::Request::new(Vec::new());
        *request.uri_mut() = hyper::Uri::from_static("/readyz");
        match self.client.request_text(request).await {
            Err(kube::Error::Api(status)) if status.code == 500 => Err(JoinError::Unready(self.route.to.clone())),
            answer => answer.map(drop).map_err(api_error("say whether it is ready")),
        }
    }
}
