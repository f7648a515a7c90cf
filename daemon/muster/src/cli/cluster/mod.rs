//! `muster cluster`.

mod haproxy;
mod openshift;

use std::path::Path;

use anyhow::ensure;
use clap::Subcommand;
use hyper::Method;
use muster_core::{name::ClusterName, secret::Secret, text::printable};

use super::{
    client::Client,
    completion,
    output::{self, local_time, or_dash},
    questions,
};
use crate::api::{ClusterStatus, ClusterView, MachineView};

#[derive(Subcommand)]
pub(super) enum ClusterCommand {
    /// List clusters, each with what it waits for
    List,
    /// Show a cluster with its members, its Nodes, its operators and its balancer
    Status {
        #[arg(add = completion::clusters())]
        name: ClusterName,
        /// First print what it waits for, until it is ready; exit with 1 if it stalls
        #[arg(long, short)]
        follow: bool,
    },
    /// Begin an OpenShift cluster and order its installs; or let a kubeadm cluster form, also after `destroy`
    #[command(after_help = "The flags are for OpenShift. Repeating this changes nothing that exists.")]
    Create {
        #[arg(add = completion::clusters())]
        name: ClusterName,
        /// Erase its machines' install disks, if they are not blank
        #[arg(long)]
        wipe: bool,
        /// Do not ask before a wipe
        #[arg(long, short)]
        yes: bool,
        /// Check, run the installer and fetch; order nothing
        #[arg(long)]
        dry_run: bool,
        /// Start no machine
        #[arg(long)]
        no_power: bool,
    },
    /// Check and fetch everything, then order every member to reinstall, as a new cluster
    #[command(
        after_help = "Machines with a `bmc` are restarted. The others act on their orders at their next netboot."
    )]
    Rebuild {
        #[arg(add = completion::clusters())]
        name: ClusterName,
        /// Erase every member's install disk, and so all that the cluster holds
        #[arg(long, required = true)]
        wipe: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
        /// Check and fetch, say what would be written, and order nothing
        #[arg(long)]
        dry_run: bool,
        /// Restart no machine
        #[arg(long)]
        no_power: bool,
    },
    /// Forget a cluster's credentials and stop balancing for it, and remove what muster made for it; touches no member
    Destroy {
        #[arg(add = completion::clusters())]
        name: ClusterName,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
        /// Go on although its hub or its provisioner cannot be cleared
        #[arg(long)]
        force: bool,
    },
    /// Print the administrator's kubeconfig of a cluster that muster made
    Kubeconfig {
        #[arg(add = completion::clusters())]
        name: ClusterName,
        /// Print the password of OpenShift's kubeadmin in its place
        #[arg(long)]
        password: bool,
    },
    /// Print an OpenShift cluster's DNS records, for a lab that keeps its own DNS; needs no daemon
    Zone {
        #[arg(add = completion::clusters())]
        name: ClusterName,
    },
    /// Print an HAProxy configuration for a cluster; needs no daemon where addresses are reserved
    Haproxy {
        #[arg(add = completion::clusters())]
        name: ClusterName,
    },
}

pub(super) async fn run(
    config_path: &Path,
    client: impl Fn() -> anyhow::Result<Client>,
    command: ClusterCommand,
) -> anyhow::Result<()> {
    match command {
        ClusterCommand::List => list(&client()?).await,
        ClusterCommand::Status { name, follow } => {
            let has_stalled = follow && openshift::follow(&client()?, &name).await?;
            status(&client()?, &name).await?;
            ensure!(!has_stalled, "cluster {name} is not ready");
            Ok(())
        }
        ClusterCommand::Create { name, wipe, yes, dry_run, no_power } => {
            if wipe && !yes && !dry_run {
                confirm_wipe(&client()?, &name).await?;
            }
            order(client()?, &name, &format!("create?wipe={wipe}&dry_run={dry_run}&no_power={no_power}")).await
        }
        ClusterCommand::Rebuild { name, wipe, yes, dry_run, no_power } => {
            if wipe && !yes && !dry_run {
                confirm_wipe(&client()?, &name).await?;
            }
            order(client()?, &name, &format!("rebuild?wipe={wipe}&dry_run={dry_run}&no_power={no_power}")).await
        }
        ClusterCommand::Destroy { name, yes, force } => {
            if !yes {
                confirm_destruction(&client()?, &name, force).await?;
            }
            order(client()?, &name, &format!("destroy?force={force}")).await
        }
        ClusterCommand::Haproxy { name } => haproxy::print(config_path, &name).await,
        ClusterCommand::Zone { name } => openshift::print_zone(config_path, &name),
        ClusterCommand::Kubeconfig { name, password } => {
            let what = if password { "kubeadmin-password" } else { "kubeconfig" };
            output::line(client()?.get::<Secret>(&format!("/v1/clusters/{name}/{what}")).await?.expose())
        }
    }
}

async fn list(client: &Client) -> anyhow::Result<()> {
    let clusters: Vec<ClusterView> = client.get("/v1/clusters").await?;
    if output::is_json() {
        return output::json(&clusters);
    }
    let rows = clusters.into_iter().map(|cluster| {
        let joined = format!("{}/{}", cluster.joined, cluster.members.len());
        [cluster.name.to_string(), cluster.phase.to_string(), joined, or_dash(cluster.endpoint), cluster.status]
    });
    output::table(["NAME", "PHASE", "JOINED", "ENDPOINT", "STATUS"], rows)
}

async fn status(client: &Client, name: &ClusterName) -> anyhow::Result<()> {
    let status: ClusterStatus = client.get(&format!("/v1/clusters/{name}")).await?;
    if output::is_json() {
        return output::json(&status);
    }
    let ClusterStatus { cluster, nodes, operators, unreachable, balancer } = status;
    let mut lines = vec![
        ("name", cluster.name.to_string()),
        ("phase", cluster.phase.to_string()),
        ("status", cluster.status),
        ("version", or_dash(cluster.version)),
        ("endpoint", or_dash(cluster.endpoint)),
    ];
    lines.extend(cluster.method.map(|method| ("method", method.to_string())));
    lines.extend(cluster.made.map(|at| ("made", local_time(at))));
    lines.extend(unreachable.map(|why| ("api", why)));
    lines.extend(balancer.into_iter().map(|listener| {
        let backends = listener.backends.into_iter().map(|backend| match backend.reason {
            Some(why) if !backend.is_up => format!("{} is down ({why})", backend.machine),
            _ => format!("{} is {}", backend.machine, if backend.is_up { "up" } else { "down" }),
        });
        let standing = listener.trouble.unwrap_or_else(|| Vec::from_iter(backends).join(", "));
        let closed = match listener.connections.over_limit {
            0 => String::new(),
            count => format!("; connections closed for being too many: {count}"),
        };
        ("balancer", format!("{} on {}: {standing}{closed}", listener.service, listener.address))
    }));
    lines.extend(cluster.details.into_iter().map(|detail| ("detail", detail)));
    lines.into_iter().try_for_each(|(label, text)| output::line(&format!("{label:10} {text}")))?;

    let in_words = |name: &str| {
        let node = nodes.iter().find(|node| node.name == name);
        let cordon = if node.is_some_and(|node| node.cordoned) { ",cordoned" } else { "" };
        let readiness = node.map(|node| format!("{}{cordon}", if node.ready { "Ready" } else { "NotReady" }));
        (or_dash(readiness), or_dash(node.and_then(|node| node.version.as_ref())))
    };
    let members = cluster.members.iter().map(|member| {
        let (node, version) = in_words(member.name.as_str());
        [
            member.name.to_string(),
            member.role.to_string(),
            member.state.to_string(),
            node,
            version,
            member.status.clone(),
        ]
    });
    let others = nodes.iter().filter(|node| !cluster.members.iter().any(|member| member.name.as_str() == node.name));
    let others = others.map(|other| {
        let (node, version) = in_words(&other.name);
        [printable(&other.name, 253), "-".into(), "-".into(), node, version, "is not among muster's members".into()]
    });
    output::line("")?;
    output::table(["NAME", "ROLE", "STATE", "NODE", "VERSION", "STATUS"], members.chain(others))?;
    openshift::print_operators(operators)
}

async fn order(client: Client, name: &ClusterName, action: &str) -> anyhow::Result<()> {
    // An image may have to be downloaded first.
    let lines: Vec<String> = client.patient().request(Method::POST, &format!("/v1/clusters/{name}/{action}")).await?;
    lines.iter().try_for_each(|line| output::line(line))
}

async fn confirm_destruction(client: &Client, name: &ClusterName, force: bool) -> anyhow::Result<()> {
    let removed: Vec<String> =
        client.request(Method::POST, &format!("/v1/clusters/{name}/destroy?dry_run=true&force={force}")).await?;
    let removed = if removed.is_empty() { String::new() } else { format!(", and remove {}", removed.join(", ")) };
    let what = format!("muster would forget the kubeconfig of {name}, and stop holding its addresses{removed}");
    questions::approve(&what)
}

/// A script has named the cluster and said `--wipe`, and is not asked.
async fn confirm_wipe(client: &Client, name: &ClusterName) -> anyhow::Result<()> {
    if !questions::has_a_keyboard() {
        return Ok(());
    }
    let members: Vec<MachineView> = client.get(&format!("/v1/machines?cluster={name}")).await?;
    let line = |member: &MachineView| {
        let written = member.install.as_ref().and_then(|install| install.disk.as_ref());
        let disks = Vec::from_iter(member.facts.iter().flat_map(|facts| &facts.disks).map(ToString::to_string));
        let disks = match (written, &disks[..]) {
            (Some(disk), _) => format!("last installed on {disk}"),
            (None, []) => "its disks are not known yet".to_owned(),
            (None, _) => format!("it has {}", disks.join(", ")),
        };
        format!("\n  {} ({}): {disks}", member.name, member.state)
    };
    let listing: String = members.iter().map(line).collect();
    questions::approve(&format!("muster would erase the install disk of each machine of {name}:{listing}"))
}
