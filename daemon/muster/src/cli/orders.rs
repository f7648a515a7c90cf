//! Commands that give machines orders.

use std::{process::ExitCode, time::Duration};

use anyhow::bail;
use clap::Args;
use hyper::Method;
use muster_core::name::MachineName;
use serde_json::{Value, json};

use super::{
    arguments::parse_duration,
    client::{Client, ClientError, RECONNECT},
    output, questions,
    selection::Selection,
    wait::{self, Goal},
};
use crate::api::{Done, MachineView};

#[derive(Args)]
pub(super) struct Install {
    #[command(flatten)]
    machines: Selection,
    /// Erase the machine's install disk, whatever it holds
    #[arg(long)]
    wipe: bool,
    /// Do not ask before a wipe
    #[arg(long, short)]
    yes: bool,
    /// Boot the installer and wait there, writing nothing, until the next `install`
    #[arg(long)]
    hold: bool,
    /// Say what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take a member out of its cluster without a drain; etcd's quorum is still kept
    #[arg(long, requires = "wipe", conflicts_with = "hold")]
    force: bool,
    /// Do not switch it on or restart it
    #[arg(long)]
    no_power: bool,
    /// Show each machine's progress until all are done or have failed
    #[arg(long, short, conflicts_with = "dry_run")]
    follow: bool,
    /// Stop following after this long, such as 90s or 20m; the installs go on
    #[arg(long, requires = "follow", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub(super) async fn install(client: &Client, wanted: Install) -> anyhow::Result<ExitCode> {
    let Install { machines: selection, wipe, yes, hold, dry_run, force, no_power, follow, timeout } = wanted;
    let has_installer = |machine: &MachineView| machine.netboot != "address" && !machine.protected;
    let machines = selection.resolve(client, "an installer that may run", has_installer).await?;
    let action =
        |dry_run| format!("install?wipe={wipe}&hold={hold}&dry_run={dry_run}&force={force}&no_power={no_power}");
    // A script that names each machine has said what it means.
    let is_spelled_out = machines.iter().all(|machine| selection.spells_out(machine));
    if wipe && !hold && !dry_run && !yes && (questions::has_a_keyboard() || !is_spelled_out) {
        questions::approve(&what_is_erased(client, &machines, &action(true)).await?)?;
    }
    let mut outcome = ask_each(client, &machines, &action(dry_run)).await;
    if !follow {
        return outcome.report(client).await;
    }
    outcome.tell();
    let goal = if hold { Goal::Held } else { Goal::Done };
    let ordered = Vec::from_iter(outcome.accepted.iter().map(|done| done.machine.clone()));
    let followed = wait::follow(client, ordered, goal, timeout).await?;
    outcome.accepted.iter_mut().zip(followed.machines).for_each(|(done, latest)| done.machine = latest);
    output::json(&outcome.in_json())?;
    followed.verdict.map(|()| outcome.exit())
}

/// If one machine would be refused, none is ordered.
async fn what_is_erased(client: &Client, machines: &[MachineView], dry_run: &str) -> anyhow::Result<String> {
    let mut listing = format!("muster would erase the disks of {}:", count(machines.len()));
    for MachineView { name, state, .. } in machines {
        match client.request::<Done>(Method::POST, &format!("/v1/machines/{name}/{dry_run}")).await {
            Ok(done) => {
                listing += &format!("\n  {name} ({state}): {}", done.notes.join("; ").replace(Done::DRY_RUN, ""))
            }
            Err(error) => bail!("{error}; nothing was changed"),
        }
    }
    Ok(listing)
}

pub(super) fn count(machines: usize) -> String {
    format!("{machines} machine{}", if machines == 1 { "" } else { "s" })
}

/// A mistyped name stops everything.
pub(super) async fn command(client: &Client, selection: &Selection, action: &str) -> anyhow::Result<ExitCode> {
    ask_each(client, &selection.declared(client).await?, action).await.report(client).await
}

/// One machine's refusal does not stop the others.
async fn ask_each(client: &Client, machines: &[MachineView], action: &str) -> Outcome {
    let mut outcome = Outcome::default();
    for MachineView { name, .. } in machines {
        outcome.add(name, client.request(Method::POST, &format!("/v1/machines/{name}/{action}")).await);
    }
    outcome
}

#[derive(Default)]
pub(super) struct Outcome {
    accepted: Vec<Done>,
    refused: Vec<(MachineName, String)>,
}

impl From<Done> for Outcome {
    fn from(done: Done) -> Self {
        Self { accepted: vec![done], refused: Vec::new() }
    }
}

impl Outcome {
    pub fn add(&mut self, name: &MachineName, answer: Result<Done, ClientError>) {
        match answer {
            Ok(done) => self.accepted.push(done),
            Err(error) => self.refuse(name, error.to_string()),
        }
    }

    fn refuse(&mut self, name: &MachineName, why: String) {
        let is_named = why.split([' ', ':', ',']).take(6).any(|word| word == name.as_str());
        eprintln!("muster: {}{why}", if is_named { String::new() } else { format!("{name}: ") });
        self.refused.push((name.clone(), why));
    }

    /// Called last, so that a closed pipe cannot leave some machines without their order.
    fn tell(&self) {
        for Done { notes, machine, .. } in &self.accepted {
            notes.iter().for_each(|note| say(&machine.name, note));
            if notes.is_empty() {
                say(&machine.name, &format!("nothing to do; it is {}", machine.state));
            } else if !notes.contains(&machine.status) {
                say(&machine.name, &machine.status);
            }
        }
    }

    pub async fn report(&mut self, client: &Client) -> anyhow::Result<ExitCode> {
        self.tell();
        self.conclude(client).await
    }

    /// Waits for those that must leave their cluster, since a restart would cut their drain short.
    pub async fn conclude(&mut self, client: &Client) -> anyhow::Result<ExitCode> {
        while self.accepted.iter().any(is_leaving) {
            tokio::time::sleep(RECONNECT).await;
            let mut stayed = Vec::new();
            for Done { machine, .. } in self.accepted.iter_mut().filter(|done| is_leaving(done)) {
                let latest = match client.machine(&machine.name).await {
                    Err(error) if error.may_be_a_restart() => continue,
                    latest => latest?,
                };
                let has_stayed = latest.failure.is_some() || latest.lapsed_order != machine.lapsed_order;
                match (latest.leaving, has_stayed) {
                    (true, _) if latest.status == machine.status => {}
                    (true, _) => say(&latest.name, &latest.status),
                    (false, false) => say(&latest.name, &format!("has left its cluster; {}", latest.status)),
                    (false, true) => {
                        let why = if latest.failure.is_some() { &latest.status } else { "its order has ended" };
                        stayed.push((latest.name.clone(), format!("{} stays in its cluster: {why}", latest.name)));
                    }
                }
                *machine = latest;
            }
            stayed.into_iter().for_each(|(name, why)| self.refuse(&name, why));
        }
        output::json(&self.in_json()).map(|()| self.exit())
    }

    fn exit(&self) -> ExitCode {
        if self.refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn in_json(&self) -> Vec<Value> {
        let error = |name: &MachineName| self.refused.iter().find(|(it, _)| it == name).map(|(_, why)| why);
        let accepted = self.accepted.iter().map(|Done { notes, machine, .. }| {
            json!({"name": machine.name, "notes": notes, "machine": machine, "error": error(&machine.name)})
        });
        let others =
            self.refused.iter().filter(|(name, _)| self.accepted.iter().all(|done| done.machine.name != *name));
        accepted
            .chain(others.map(|(name, why)| json!({"name": name, "notes": [], "machine": null, "error": why})))
            .collect()
    }
}

fn is_leaving(done: &Done) -> bool {
    done.is_to_leave && done.machine.leaving
}

pub(super) fn say(name: &MachineName, text: &str) {
    let _ = output::line(&format!("{name}: {text}"));
}
