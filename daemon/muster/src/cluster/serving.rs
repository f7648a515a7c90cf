//! Approving the serving certificates of muster's own nodes, and in OpenShift their first client certificates, for as
//! long as it runs.
//!
//! What does not match is left pending and never denied: it may be another approver's.

use std::{collections::HashSet, time::Duration};

use futures_util::future::join_all;
use jiff::SignedDuration;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use muster_core::{
    cluster::NodeIdentity,
    lifecycle::{Standing, State},
    name::{ClusterName, MachineName},
};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::{
    addresses,
    control_plane::ControlPlane,
    error::{JoinError, api_error},
    serving_request,
};
use crate::{
    app::App,
    config::{Cluster, Machine},
    error::chain,
};

/// While a node is new. A renewal has weeks to spare.
const BRISK: Duration = Duration::from_secs(2);
const SLOW: Duration = Duration::from_secs(30);
const NEW_FOR: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
const SERVING: &str = "kubernetes.io/kubelet-serving";
const CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// Clocks are compared in whole seconds, over the network.
const EARLY_SECONDS: i64 = 10;
const PAGE: u32 = 200;
const MOST_PAGES: usize = 50;

pub(super) async fn approve_serving_certificates(app: &App) {
    let mut reloads = app.reloads.subscribe();
    loop {
        let config = app.config();
        let approvers = config.clusters.values().map(|cluster| Approver::new(app, cluster).run());
        tokio::select! {
            _ = reloads.changed() => {}
            _ = join_all(approvers) => drop(reloads.changed().await),
        }
    }
}

struct Approver<'a> {
    app: &'a App,
    cluster: &'a Cluster,
    control_plane: Option<ControlPlane>,
    /// The uids of the pending requests that the journal has explained.
    explained: HashSet<String>,
}

impl<'a> Approver<'a> {
    fn new(app: &'a App, cluster: &'a Cluster) -> Self {
        Self { app, cluster, control_plane: None, explained: HashSet::new() }
    }

    async fn run(mut self) {
        let name = &self.cluster.name;
        let (mut last_look, mut failures) = (None::<Instant>, 0_u32);
        loop {
            let backoff = BRISK.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_PAUSE);
            let pause = self.pause().map(|pause| if failures > 0 { backoff } else { pause });
            if pause.is_none() {
                self.control_plane = None;
            }
            if pause.is_some_and(|pause| last_look.is_none_or(|last| last.elapsed() >= pause)) {
                let looked = self.look().await;
                // One failure may be only a connection that has gone stale.
                match (&looked, failures) {
                    (Err(error), 1) => {
                        warn!(cluster = %name, "cannot approve serving certificates in cluster {name}: {}", chain(error))
                    }
                    (Ok(()), 2..) => info!(cluster = %name, "can approve serving certificates in cluster {name} again"),
                    _ => {}
                }
                failures = if looked.is_ok() { 0 } else { failures.saturating_add(1) };
                last_look = Some(Instant::now());
            }
            sleep(BRISK).await;
        }
    }

    /// `None` while the cluster has no node of ours.
    fn pause(&self) -> Option<Duration> {
        let (config, now) = (self.app.config(), self.app.tracker.clock().now);
        let nodes = config.machines.values().filter(|machine| is_node(self.app, machine, &self.cluster.name));
        let pauses = nodes.map(|machine| self.app.tracker.record(&machine.name)).map(|record| {
            let is_new = (record.state == State::Joining && self.cluster.openshift.is_some())
                || record.since.is_some_and(|since| now.duration_since(since) < NEW_FOR);
            if is_new { BRISK } else { SLOW }
        });
        pauses.min()
    }

    async fn look(&mut self) -> Result<(), JoinError> {
        let control_plane = match self.control_plane.take() {
            Some(open) => open,
            None => ControlPlane::connect(self.app, self.cluster).await?,
        };
        let requests = Api::<CertificateSigningRequest>::all(control_plane.client.clone());
        let mut query = ListParams::default().limit(PAGE);
        if self.cluster.openshift.is_none() {
            query = query.fields(&format!("spec.signerName={SERVING}"));
        }
        let mut left_pending = HashSet::new();
        for _ in 0..MOST_PAGES {
            let page = requests.list(&query).await.map_err(api_error("list certificate requests"))?;
            for request in
                page.items.iter().filter(|it| is_pending(it) && [SERVING, CLIENT].contains(&&*it.spec.signer_name))
            {
                if !self.settle(&control_plane, &requests, request).await? {
                    left_pending.extend(request.uid());
                }
            }
            query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                break;
            }
        }
        (self.explained, self.control_plane) = (left_pending, Some(control_plane));
        Ok(())
    }

    /// Whether it matches its machine.
    async fn settle(
        &self,
        control_plane: &ControlPlane,
        requests: &Api<CertificateSigningRequest>,
        request: &CertificateSigningRequest,
    ) -> Result<bool, JoinError> {
        let (cluster, csr) = (&self.cluster.name, request.name_any());
        let asked = serving_request::read(&request.spec);
        let node = asked.as_ref().and_then(|asked| asked.nodes().find_map(|name| self.identity(&name)));
        let is_client = request.spec.signer_name == CLIENT;
        let verdict = match asked.as_ref().zip(node.as_ref()) {
            // The controller manager approves a node's renewals.
            Some((asked, _)) if is_client && asked.requester.starts_with("system:node:") => return Ok(true),
            Some((asked, node)) if is_client => {
                let checked = asked.check_client(&node.name).map_err(|why| why.to_string());
                Some((&node.name, checked.and(self.is_expected(control_plane, &node.name, request).await?)))
            }
            Some((asked, node)) => Some((&node.name, asked.check(node).map_err(|why| why.to_string()))),
            None => None,
        };
        match verdict {
            Some((machine, Ok(()))) => {
                if approve(requests, request).await? {
                    let kind = if is_client { "client" } else { "serving" };
                    info!(%machine, stage = "certificate", "approved its {kind} certificate, the request {csr}");
                }
                return Ok(true);
            }
            _ if request.uid().is_some_and(|uid| self.explained.contains(&uid)) => {}
            Some((machine, Err(why))) => {
                warn!(%machine, stage = "certificate", "left the certificate request {csr} pending: {why}")
            }
            None => {
                let why =
                    if asked.is_some() { "it is for no machine that muster has joined" } else { "it cannot be read" };
                info!(%cluster, "left the certificate request {csr} in cluster {cluster} pending: {why}");
            }
        }
        Ok(false)
    }

    /// Anyone with a worker's Ignition can ask for any name, so only the time tells that this is the machine.
    async fn is_expected(
        &self,
        control_plane: &ControlPlane,
        name: &MachineName,
        request: &CertificateSigningRequest,
    ) -> Result<Result<(), String>, JoinError> {
        let record = self.app.tracker.record(name);
        let skew = control_plane.now().await?.as_second() - self.app.tracker.clock().now.as_second();
        let written = record.install.as_ref().map(|install| install.began.as_second() + skew - EARLY_SECONDS);
        Ok(match control_plane.node(name).await? {
            Some(_) => Err("a Node of its name exists; if the request is that node's, approve it yourself".to_owned()),
            None if record.state != State::Joining => {
                Err(format!("it is not joining; `muster resume {name} --from join` has it join again"))
            }
            None if request.creation_timestamp().map(|at| at.0.as_second()) < written => {
                Err("it is older than the machine's install".to_owned())
            }
            None => Ok(()),
        })
    }

    fn identity(&self, name: &MachineName) -> Option<NodeIdentity> {
        let app = self.app;
        let machine = app.machine(name.as_str()).filter(|it| is_node(app, it, &self.cluster.name))?;
        let login = app.present_address(&machine, &app.tracker.record(name).install.as_ref()?.ssh);
        let full_name = app.config().server.domain.as_ref().map(|domain| format!("{name}.{domain}"));
        let in_cluster = self.cluster.openshift.as_ref().map(|settings| format!("{name}.{}", settings.domain));
        Some(NodeIdentity {
            name: name.clone(),
            dns_names: [name.to_string()].into_iter().chain(full_name).chain(in_cluster).collect(),
            addresses: addresses::in_cluster(app, &machine, self.cluster, &login),
        })
    }
}

fn is_node(app: &App, machine: &Machine, cluster: &ClusterName) -> bool {
    let record = app.tracker.record(&machine.name);
    record
        .seat
        .as_ref()
        .is_some_and(|seat| seat.cluster == *cluster && seat.is_held() && seat.standing != Standing::Founding)
        && matches!(record.state, State::Joining | State::Joined)
}

fn is_pending(request: &CertificateSigningRequest) -> bool {
    request.status.as_ref().and_then(|status| status.conditions.as_ref()).is_none_or(Vec::is_empty)
}

/// False if it has changed or gone since it was read. The version ties the approval to what was checked.
async fn approve(
    requests: &Api<CertificateSigningRequest>,
    request: &CertificateSigningRequest,
) -> Result<bool, JoinError> {
    let approved =
        json!({"type": "Approved", "status": "True", "reason": "MusterApproved", "message": "It matches its machine."});
    let patch =
        json!({"metadata": {"resourceVersion": request.resource_version()}, "status": {"conditions": [approved]}});
    match requests.patch_approval(&request.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(false),
        patched => patched.map(|_| true).map_err(api_error("approve a certificate request")),
    }
}
