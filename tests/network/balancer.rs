//! The load balancer, between real clients and machines in namespaces of their own.

mod address;
mod api;
mod backend;
mod connections;
mod haproxy;
mod openshift;

use anyhow::Result;
use muster_lab::{CommandExt, Daemon, Namespace, wait_until};

use crate::{
    clients::Client,
    site::{PATIENCE, Site},
};

const NETWORK: &str = "[network.lab]\ninterface = 'lab0'\nrange = '10.0.1.100-10.0.1.101'\nprobe = false\n";
const API: &str = "api_vip = '10.0.1.2'";
const INGRESS: &str = "ingress_vip = '10.0.1.3'";

/// Machine `m11` is at 10.0.1.11, and so on.
fn config(keys: &str, control_planes: &[u8], workers: &[u8]) -> String {
    let mut text = format!("{NETWORK}[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\nnetwork = 'lab'\n{keys}\n");
    for (role, numbers) in [("control-plane", control_planes), ("worker", workers)] {
        for number in numbers {
            text += &format!("[machine.m{number}]\nmac = '52:54:00:00:00:{number:02x}'\nip = '10.0.1.{number}'\n");
            text += &format!("cluster = 'prod'\nrole = '{role}'\n");
        }
    }
    text
}

fn host(site: &Site, number: u8) -> Result<Client> {
    let client = site.plug("lab0", number)?;
    client.namespace.ip(&format!("address add 10.0.1.{number}/24 dev eth0"))?;
    Ok(client)
}

fn reload(site: &Site, daemon: &Daemon, config: &str) -> Result<()> {
    site.configure(config)?;
    daemon.cli(&["reload"]).map(drop)
}

fn metrics(site: &Site) -> Result<String> {
    let mut curl = site.namespace.command("curl");
    curl.args(["-sS", "--unix-socket"]).arg(site.path("api.sock")).arg("http://muster/metrics").checked()
}

/// `sample` is a line of the metrics without the prefix and the cluster, such as `listening{service="api"} 1`.
fn wait_for_metric(site: &Site, sample: &str) -> Result<()> {
    let line = format!("muster_balancer_{}\n", sample.replace('{', "{cluster=\"prod\","));
    wait_until(&line, PATIENCE, || Ok(metrics(site)?.contains(&line)))
}

fn wait_for_backend(site: &Site, service: &str, number: u8, is_up: bool) -> Result<()> {
    wait_for_metric(site, &format!("listening{{service=\"{service}\"}} 1"))?;
    wait_for_metric(site, &format!("backend_up{{service=\"{service}\",machine=\"m{number}\"}} {}", u8::from(is_up)))
}

/// In the kernel's order.
fn wait_for_addresses(namespace: &Namespace, expected: &str) -> Result<()> {
    wait_until(&format!("lab0 to have {expected}"), PATIENCE, || Ok(addresses(namespace)? == expected))
}

fn addresses(namespace: &Namespace) -> Result<String> {
    let listing = namespace.ip("-4 -oneline address show dev lab0")?;
    Ok(listing.lines().filter_map(|line| line.split_whitespace().nth(3)).collect::<Vec<_>>().join(" "))
}
