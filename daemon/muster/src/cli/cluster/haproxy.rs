//! `muster cluster haproxy`.

use std::{collections::BTreeMap, net::Ipv4Addr, path::Path};

use anyhow::{Context, bail, ensure};
use muster_core::{
    balancer::{Backend, Listener},
    name::{ClusterName, MachineName},
};

use crate::{
    api::MachineView,
    balancer::{haproxy_config, listeners_elsewhere},
    cli::{
        client::{Client, ClientError},
        output,
    },
    config::{self, Config, Machine},
    net::{Layout, LinkWatcher},
    store::leases::Lease,
};

type Addresses = BTreeMap<MachineName, Vec<Ipv4Addr>>;

pub(super) async fn print(config_path: &Path, name: &ClusterName) -> anyhow::Result<()> {
    let config = config::preview(config_path)?;
    let cluster = config.clusters.get(name).with_context(|| format!("no cluster {name} is declared"))?;
    ensure!(cluster.is_own(), "cluster {name} is an existing one, whose control planes muster does not know");
    let layout = Layout::new(&config, &LinkWatcher::open()?.links().await?);
    let plan = |leased: &Addresses| {
        listeners_elsewhere(&config, &layout, cluster, |machine: &Machine| {
            let reserved = machine.nics.iter().filter_map(|nic| nic.ip);
            reserved.chain(leased.get(&machine.name).into_iter().flatten().copied()).collect()
        })
    };
    let mut listeners = plan(&Addresses::new());
    let unreserved: Vec<_> =
        backends(&listeners).into_iter().filter(|(_, ip)| ip.is_none()).map(|(it, _)| it).collect();
    if let Some(first) = unreserved.first() {
        let mend =
            || format!("{first} has no `ip` on the cluster's network; give it one, or let the daemon tell its lease");
        listeners = plan(&leased(&config).await.with_context(mend)?);
    }
    let found = backends(&listeners);
    for machine in &unreserved {
        match found[machine] {
            Some(address) => {
                eprintln!("muster: {machine} has {address} only by a lease, which may change; give it an `ip`")
            }
            None => eprintln!("muster: {machine} is left out, since it has no address yet; give it an `ip`"),
        }
    }
    if let Some(empty) = listeners.iter().find(|it| it.backends.iter().all(|backend| backend.address.is_none())) {
        bail!(
            "nothing would be behind port {}; declare the machines of {name}, each with an `ip`",
            empty.address.port()
        );
    }
    output::line(&haproxy_config(&listeners))
}

fn backends(listeners: &[Listener]) -> BTreeMap<MachineName, Option<Ipv4Addr>> {
    let all = listeners.iter().flat_map(|listener| &listener.backends);
    all.map(|Backend { machine, address, .. }| (machine.clone(), *address)).collect()
}

async fn leased(config: &Config) -> Result<Addresses, ClientError> {
    let client = Client::new(config.server.socket.clone());
    let leases: Vec<Lease> = client.get("/v1/leases").await?;
    let machines: Vec<MachineView> = client.get("/v1/machines").await?;
    // A machine shows only one address, but that may be another DHCP server's.
    let addresses = |machine: MachineView| {
        let own = leases.iter().filter(|lease| lease.mac.is_some_and(|mac| machine.mac.contains(&mac)));
        (machine.name, machine.ip.into_iter().chain(own.map(|lease| lease.ip)).collect())
    };
    Ok(machines.into_iter().map(addresses).collect())
}
