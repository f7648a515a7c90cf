//! `muster power`.

use std::process::ExitCode;

use clap::{Args, CommandFactory, ValueEnum, error::ErrorKind};
use futures_util::{StreamExt, stream};
use muster_core::{
    lifecycle::Action,
    power::{Condition, Reading},
};
use serde_json::json;

use super::{
    arguments::Arguments,
    client::Client,
    completion,
    output::{self, local_time},
    selection::{Selection, names},
};
use crate::api::{PowerRequest, PowerView};

/// Well within the usual limit of open files.
const AT_ONCE: usize = 500;

#[derive(Args)]
#[command(
    allow_missing_positional = true,
    mut_args = |arg| if arg.get_id() == "names" { arg.add(completion::machines_or::<Word>()) } else { arg },
    after_help = "Flags come after the action. An off lasts until the next on or install, whatever `power` says."
)]
pub(super) struct Wanted {
    #[command(flatten)]
    machines: Selection,
    action: Word,
    /// With on or cycle: boot from the network this once
    #[arg(long)]
    netboot: bool,
    /// Cut the power even during an install
    #[arg(long)]
    force: bool,
    /// Send a password that was refused once more
    #[arg(long)]
    retry_login: bool,
}

#[derive(ValueEnum, Clone, Copy)]
enum Word {
    /// Switch on
    On,
    /// Cut the power at once
    Off,
    /// Ask the system to shut down, and do not wait
    Shutdown,
    /// Cut the power, and switch on
    Cycle,
    /// Ask the BMC
    Status,
}

impl Wanted {
    fn request(&self) -> PowerRequest {
        let action = match self.action {
            Word::On => Some(Action::On),
            Word::Off => Some(Action::Off),
            Word::Shutdown => Some(Action::Shutdown),
            Word::Cycle => Some(Action::Cycle),
            Word::Status => None,
        };
        if self.netboot && !matches!(self.action, Word::On | Word::Cycle) {
            Arguments::command().error(ErrorKind::ArgumentConflict, "`--netboot` goes only with on or cycle").exit();
        }
        PowerRequest { action, netboot: self.netboot, force: self.force, retry_login: self.retry_login }
    }
}

pub(super) async fn run(client: Client, wanted: Wanted) -> anyhow::Result<ExitCode> {
    let request = wanted.request();
    let names = names(&wanted.machines.resolve(&client, "a `bmc`", |machine| machine.power.is_some()).await?);
    let client = &client.patient();
    let ask =
        |name| async move { (name, client.post::<Reading>(&format!("/v1/machines/{name}/power"), &request).await) };
    let mut answers = stream::iter(&names).map(ask).buffered(AT_ONCE);
    let (mut exit, mut all) = (ExitCode::SUCCESS, Vec::new());
    while let Some((name, answer)) = answers.next().await {
        all.push(json!({"name": name, "power": answer.as_ref().ok(), "error": answer.as_ref().err().map(ToString::to_string)}));
        let text = match answer {
            Ok(reading) if reading != Reading::Off && request.action == Some(Action::Shutdown) => "shutting-down",
            Ok(reading) => reading.name(),
            Err(error) => {
                eprintln!("muster: {name}: {error}");
                exit = ExitCode::FAILURE;
                continue;
            }
        };
        // A closed pipe must not leave some machines unswitched.
        let _ = output::line(&format!("{name} {text}"));
    }
    output::json(&all)?;
    Ok(exit)
}

/// For `machine show`.
pub(super) fn describe(power: PowerView, conditions: Vec<Condition>) -> Vec<(&'static str, String)> {
    let state = match power.state.zip(power.checked) {
        Some((state, checked)) => format!("{state} at {}", local_time(checked)),
        None => "not read yet".to_owned(),
    };
    let wanted = power.wanted.zip(power.owner).map(|(wanted, owner)| format!("; wanted {wanted} by {owner}"));
    let mut lines = vec![("bmc", power.address), ("power", state + &wanted.unwrap_or_default())];
    let untold = power.fault.filter(|fault| conditions.iter().all(|condition| condition.message != *fault));
    lines.extend(untold.map(|fault| ("bmc fault", fault)));
    let in_words = |it: Condition| format!("{}={:?} ({}): {}", it.kind, it.status, it.reason.name(), it.message);
    lines.extend(conditions.into_iter().map(|condition| ("condition", in_words(condition))));
    lines
}
