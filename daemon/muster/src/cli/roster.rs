//! `muster machine add` and `remove`.

use std::net::Ipv4Addr;

use anyhow::ensure;
use clap::Args;
use hyper::Method;
use muster_core::{mac::MacAddr, name::MachineName};
use toml::{Table, Value};

use super::{client::Client, output};
use crate::{api::Done, config::NewMachine};

#[derive(Args)]
pub(super) struct Addition {
    name: MachineName,
    /// Once for each card. One of a discovered machine adopts it, with all its cards
    #[arg(long, required = true, value_delimiter = ',')]
    mac: Vec<MacAddr>,
    /// The address to reserve for the first card
    #[arg(long)]
    ip: Option<Ipv4Addr>,
    /// Without one, the machine gets only its address
    #[arg(long)]
    profile: Option<String>,
    #[arg(long)]
    cluster: Option<String>,
    #[arg(long)]
    role: Option<String>,
    /// A device path, or KEY=VALUE such as serial=S4EVNX0N; repeat it to give several keys
    #[arg(long, value_parser = parse_disk_key)]
    disk: Vec<(String, Value)>,
    /// The name of a [bmc.NAME], or KEY=VALUE such as address=redfish://10.0.0.21; repeat it to give several keys
    #[arg(long, value_parser = parse_bmc_key)]
    bmc: Vec<(String, Value)>,
    /// Refuse every order to install
    #[arg(long)]
    protected: bool,
}

fn parse_disk_key(text: &str) -> Result<(String, Value), &'static str> {
    match text.split_once('=') {
        _ if text.starts_with('/') => Ok(("path".to_owned(), text.into())),
        Some((key, value)) => Ok((key.to_owned(), value.parse::<bool>().map_or_else(|_| value.into(), Value::from))),
        None => Err("give a path such as /dev/sda, or a key such as serial=S4EVNX0N"),
    }
}

fn parse_bmc_key(text: &str) -> anyhow::Result<(String, Value)> {
    let (key, value) = text.split_once('=').unwrap_or((if text.contains(':') { "address" } else { "use" }, text));
    let value = match key {
        // The file that is written lies elsewhere than this command runs.
        _ if key.ends_with("_file") && !value.starts_with("credential:") => {
            std::path::absolute(value)?.display().to_string().into()
        }
        "cipher_suite" => value.parse::<i64>()?.into(),
        "verify_tls" | "fencing" => value.parse::<bool>()?.into(),
        _ => value.into(),
    };
    Ok((key.to_owned(), value))
}

pub(super) async fn add(client: &Client, addition: Addition) -> anyhow::Result<()> {
    let Addition { name, mac, ip, profile, cluster, role, disk, bmc, protected } = addition;
    ensure!(bmc.iter().all(|(key, _)| key != "password"), "every user can read a command line; give `password_file`");
    let keys = [
        ("profile", profile.map(Value::from)),
        ("cluster", cluster.map(Value::from)),
        ("role", role.map(Value::from)),
        ("disk", (!disk.is_empty()).then(|| Table::from_iter(disk).into())),
        ("bmc", (!bmc.is_empty()).then(|| Table::from_iter(bmc).into())),
        ("protected", protected.then_some(true.into())),
    ];
    let keys = keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    let Done { notes, machine, .. } = client.post("/v1/machines", &NewMachine { name, mac, ip, keys }).await?;
    notes.iter().chain([&machine.status]).try_for_each(|line| output::line(&format!("{}: {line}", machine.name)))
}

pub(super) async fn remove(client: &Client, name: &MachineName) -> anyhow::Result<()> {
    output::line(&client.request::<String>(Method::DELETE, &format!("/v1/machines/{name}")).await?)
}
