//! `muster machine add`, `rename` and `remove`.

use std::{fs, net::Ipv4Addr, path::Path, process::ExitCode};

use anyhow::{Context, bail, ensure};
use clap::Args;
use hyper::Method;
use muster_core::{mac::MacAddr, name::MachineName};
use toml::{Table, Value};

use super::{
    client::{Client, ClientError},
    completion,
    orders::{Outcome, count},
    output, questions,
    selection::Selection,
};
use crate::{
    api::{Done, Renaming},
    config::{self, NewMachine, rewrite},
    durable::overwrite,
    roster::is_ours,
};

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
    #[arg(long, add = completion::profiles())]
    profile: Option<String>,
    /// The cluster that it is to join
    #[arg(long, add = completion::clusters())]
    cluster: Option<String>,
    /// control-plane or worker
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

pub(super) async fn add(client: &Client, addition: Addition) -> anyhow::Result<ExitCode> {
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
    let done: Done = client.post("/v1/machines", &NewMachine { name, mac, ip, keys }).await?;
    Outcome::from(done).report(client).await
}

/// The daemon may not write the operator's files, so a name in one of those is changed from here.
pub(super) async fn rename(
    config_path: &Path,
    client: &Client,
    old: &MachineName,
    to: MachineName,
) -> anyhow::Result<ExitCode> {
    let route = format!("/v1/machines/{old}/rename");
    let old = client.post::<Done>(&route, &Renaming { to: to.clone(), dry_run: true }).await?.machine.name;
    let config = config::preview(config_path)?;
    let mut before = None;
    if let Some(file) = config.machines.get(&old).map(|machine| &machine.file).filter(|file| !is_ours(&config, file)) {
        let by_hand = || {
            format!(
                "cannot edit {}; change the name there yourself, and run this again before any reload",
                file.display()
            )
        };
        let text = fs::read_to_string(file).with_context(by_hand)?;
        overwrite(file, rewrite::renamed(&text, &old, &to).with_context(by_hand)?).with_context(by_hand)?;
        before = Some((file, text));
    }
    match (client.post::<Done>(&route, &Renaming { to, dry_run: false }).await, before) {
        (Err(ClientError::Refused(why)), Some((file, text))) => {
            overwrite(file, text)
                .with_context(|| format!("{why}\ncannot take back the change to {}", file.display()))?;
            bail!("{why}")
        }
        (done, _) => Outcome::from(done?).report(client).await,
    }
}

/// One refusal does not stop the others.
pub(super) async fn remove(client: &Client, selection: &Selection, yes: bool) -> anyhow::Result<ExitCode> {
    let machines = selection.with_discovered(client).await?;
    ensure!(!machines.is_empty(), "no machine fits; `muster machine list` shows them");
    if !yes && !machines.iter().all(|machine| selection.spells_out(machine)) {
        let listing: String = machines.iter().map(|it| format!("\n  {} ({})", it.name, it.state)).collect();
        questions::approve(&format!("muster would remove {}:{listing}", count(machines.len())))?;
    }
    let mut exit = ExitCode::SUCCESS;
    for machine in machines {
        match client.request::<String>(Method::DELETE, &format!("/v1/machines/{}", machine.name)).await {
            Ok(done) => drop(output::line(&done)),
            Err(error) => {
                eprintln!("muster: {error}");
                exit = ExitCode::FAILURE;
            }
        }
    }
    Ok(exit)
}
