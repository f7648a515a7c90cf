//! What `muster cluster` has for OpenShift alone.

use std::{path::Path, time::Duration};

use anyhow::Context;
use muster_core::name::ClusterName;

use crate::{
    api::{ClusterView, Phase},
    cli::{
        client::Client,
        output::{self, or_dash},
    },
    config,
    openshift::OperatorView,
};

const POLL: Duration = Duration::from_secs(1);

/// Tells whether it will not get there without help. It carries on across a restart of the daemon.
pub async fn follow(client: &Client, name: &ClusterName) -> anyhow::Result<bool> {
    let mut told = None;
    loop {
        let clusters = match client.get::<Vec<ClusterView>>("/v1/clusters").await {
            Err(error) if error.may_be_a_restart() && told.is_some() => None,
            answer => Some(answer?),
        };
        if let Some(clusters) = clusters {
            // The status that follows says that there is none.
            let Some(cluster) = clusters.into_iter().find(|cluster| cluster.name == *name) else { return Ok(true) };
            match cluster.phase {
                Phase::Ready | Phase::Existing => return Ok(false),
                Phase::Failed | Phase::Destroyed => return Ok(true),
                Phase::Pending if cluster.method.is_some() => return Ok(true),
                _ => {}
            }
            let line = format!("{name} is {}: {}", cluster.phase, cluster.status);
            if told.replace(line.clone()).as_ref() != Some(&line) {
                eprintln!("{line}");
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

pub fn print_operators(operators: Vec<OperatorView>) -> anyhow::Result<()> {
    if operators.is_empty() {
        return Ok(());
    }
    let rows = operators.into_iter().map(|it| {
        let [available, progressing, degraded] =
            [it.available, it.progressing, it.degraded].map(|holds| if holds { "yes" } else { "no" }.to_owned());
        [it.name, or_dash(it.version), available, progressing, degraded, or_dash(it.message)]
    });
    output::line("")?;
    output::table(["OPERATOR", "VERSION", "AVAILABLE", "PROGRESSING", "DEGRADED", "MESSAGE"], rows)
}

/// Every name is whole, so that the lines can be included in any zone that holds them.
pub fn print_zone(config_path: &Path, name: &ClusterName) -> anyhow::Result<()> {
    let config = config::preview(config_path)?;
    let cluster = config.clusters.get(name).with_context(|| format!("no cluster {name} is declared"))?;
    let settings =
        cluster.openshift.as_ref().with_context(|| format!("cluster {name} is not OpenShift, and needs no names"))?;
    let machines = config.machines.values().filter(|it| it.openshift().is_some_and(|(its, _)| its.name == *name));
    for machine in machines.filter(|machine| machine.node_address(&config).is_none()) {
        eprintln!("muster: {} is left out, since it has no `ip` on the cluster's network", machine.name);
    }
    let (reverse, forward): (Vec<_>, Vec<_>) =
        config::openshift::zone(&config, cluster).into_iter().partition(|(name, _)| name.parse_arpa_name().is_ok());
    for (title, records) in
        [(format!("the zone that holds {}", settings.domain), forward), ("the reverse zones".to_owned(), reverse)]
    {
        output::line(&format!("; For {title}"))?;
        for (name, data) in records {
            output::line(&format!(
                "{:48} {} IN {:4} {data}",
                name.to_ascii(),
                config.dns.ttl,
                data.record_type().to_string()
            ))?;
        }
    }
    Ok(())
}
