//! The keys of a cluster that say how muster and the nodes reach it.

use std::path::PathBuf;

use muster_core::{cluster::HostPort, lifecycle::HostKey};

use super::{foreign, problem::Checked, ssh_keys::KeyFiles, table::Table, value::Value};

pub const KEYS: &[&str] =
    &["kubeconfig", "ssh_host", "ssh_user", "ssh_identity_file", "ssh_host_key", "api_endpoint", "node_local_proxy"];

/// How muster becomes the cluster's administrator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Access {
    Kubeconfig(PathBuf),
    Ssh(ControlHost),
    /// muster makes the cluster, and keeps its kubeconfig.
    Own,
}

/// A control plane that muster may log in to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ControlHost {
    pub address: HostPort,
    pub user: String,
    /// A private key that is offered before muster's own.
    pub identity_file: Option<PathBuf>,
    /// With none, the one that it shows first is pinned.
    pub host_keys: Vec<HostKey>,
}

pub fn read(table: &Table) -> Checked<Access> {
    let kubeconfig = table.placed("kubeconfig", Value::path);
    let host = table.placed("ssh_host", ssh_host);
    let user = table.optional("ssh_user", foreign::user);
    let identity_file = table.optional("ssh_identity_file", Value::path);
    let host_keys = table.optional("ssh_host_key", |value| KeyFiles::default().read(value));
    match (kubeconfig?, host?) {
        (Some((_, first)), Some((_, second))) => {
            Err(second.clash(first, "the other", "a cluster is reached by `kubeconfig` or by `ssh_host`", "keep one"))
        }
        (kubeconfig, None) => match KEYS.iter().filter(|key| key.starts_with("ssh_")).find_map(|key| table.get(key)) {
            Some(stray) => Err(stray.refuse_key(
                format!("`{}` is only for a cluster with `ssh_host`", stray.key),
                "remove it, or reach the cluster by `ssh_host`",
            )),
            None => Ok(kubeconfig.map_or(Access::Own, |(path, _)| Access::Kubeconfig(path))),
        },
        (None, Some((address, _))) => Ok(Access::Ssh(ControlHost {
            address,
            user: user?.unwrap_or_else(|| "root".to_owned()),
            identity_file: identity_file?,
            // A key that cannot be written out must match nothing, rather than be left out.
            host_keys: host_keys?.iter().flatten().map(|key| HostKey(key.to_openssh().unwrap_or_default())).collect(),
        })),
    }
}

fn ssh_host(value: Value) -> Checked<HostPort> {
    let mend =
        "give a name or an IPv4 address, as in \"cp1.example.com\" or \"10.0.0.5:2222\", and the user as `ssh_user`";
    let address = HostPort::parse(value.text()?, 22).filter(|address| !address.host().contains(':'));
    address.ok_or_else(|| value.refuse("`ssh_host` is not a host with an optional port", mend))
}

pub fn api_endpoint(value: Value, node_local_proxy: Checked<bool>) -> Checked<HostPort> {
    let text = value.text()?;
    let endpoint = HostPort::parse(text.strip_prefix("https://").unwrap_or(text).trim_end_matches('/'), 6443);
    let mend = "give a name or an address, as in \"api.example.com\" or \"10.0.0.5:6443\"";
    let endpoint = endpoint.ok_or_else(|| value.refuse("`api_endpoint` is not a host with an optional port", mend))?;
    if endpoint.is_loopback() && !node_local_proxy? {
        let mend = "give the control plane's address or, if every node has a proxy there, set node_local_proxy = true";
        return Err(value.refuse(format!("on a node, {endpoint} is the node itself"), mend));
    }
    Ok(endpoint)
}
