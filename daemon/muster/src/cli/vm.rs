//! `muster vm`.

use std::process::ExitCode;

use anyhow::bail;
use clap::Subcommand;
use hyper::Method;
use muster_core::name::MachineName;

use super::{
    client::{Client, ClientError},
    orders::{Outcome, say},
    questions,
    selection::{Selection, names},
};
use crate::api::{Destruction, Done};

#[derive(Subcommand)]
pub(super) enum VmCommand {
    /// Make each machine's VM, blank, off and set to netboot; one that exists is not changed
    Create(Selection),
    /// Remove each machine's VM with its disk, even while it runs, and take it out of its cluster
    Destroy {
        #[command(flatten)]
        machines: Selection,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
        /// Go on although its cluster cannot be asked; a known etcd's quorum is still kept
        #[arg(long)]
        force: bool,
    },
}

pub(super) async fn run(client: Client, command: VmCommand) -> anyhow::Result<ExitCode> {
    let (VmCommand::Create(machines) | VmCommand::Destroy { machines, .. }) = &command;
    let names = names(&machines.resolve(&client, "a `vm`", |machine| machine.is_vm).await?);
    let client = &client.patient();
    match command {
        VmCommand::Create(_) => {
            let create = async |name: &_| client.request(Method::POST, &format!("/v1/machines/{name}/vm/create")).await;
            each(client, &names, create).await
        }
        VmCommand::Destroy { yes, force, .. } => {
            let wanted = Destruction { dry_run: false, force, together: names.clone() };
            let listing = list(client, Destruction { dry_run: true, ..wanted.clone() }).await?;
            if !yes && !listing.is_empty() {
                questions::approve(&format!("muster would remove, for good:\n{}", listing.join("\n")))?;
            }
            each(client, &names, async |name| destroy(client, name, &wanted).await).await
        }
    }
}

async fn destroy(client: &Client, name: &MachineName, wanted: &Destruction) -> Result<Done, ClientError> {
    client.post(&format!("/v1/machines/{name}/vm/destroy"), wanted).await
}

/// If one machine is refused, none is destroyed.
async fn list(client: &Client, dry_run: Destruction) -> anyhow::Result<Vec<String>> {
    let mut listing = Vec::new();
    for name in &dry_run.together {
        match destroy(client, name, &dry_run).await {
            Ok(done) => listing.extend(done.notes.iter().map(|part| format!("  {name}: {part}"))),
            Err(error) => bail!("{name}: {error}; nothing was changed"),
        }
    }
    Ok(listing)
}

/// A failure does not stop the others.
async fn each(
    client: &Client,
    names: &[MachineName],
    ask: impl AsyncFn(&MachineName) -> Result<Done, ClientError>,
) -> anyhow::Result<ExitCode> {
    let mut outcome = Outcome::default();
    for name in names {
        let answer = ask(name).await;
        answer.iter().flat_map(|done| &done.notes).for_each(|note| say(name, note));
        outcome.add(name, answer);
    }
    outcome.conclude(client).await
}
