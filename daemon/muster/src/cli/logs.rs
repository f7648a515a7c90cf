//! `muster logs`.

use anyhow::ensure;
use muster_core::{
    name::{MachineName, StepName},
    text::printable,
};

use super::{
    client::Client,
    output::{self, local_time},
};
use crate::store::step_logs::StepLog;

pub(super) async fn print(client: &Client, name: &MachineName, step: Option<&StepName>) -> anyhow::Result<()> {
    let mut logs: Vec<StepLog> = client.get(&format!("/v1/machines/{name}/logs")).await?;
    if let Some(step) = step {
        logs.retain(|log| log.step == *step);
        ensure!(!logs.is_empty(), "{name} has run no step named {step}; `muster logs {name}` shows all");
    }
    if output::is_json() {
        return output::json(&logs);
    }
    if logs.is_empty() {
        eprintln!("{name} has run no post-install step, and no kubeadm");
    }
    for StepLog { step, number, began, end, output } in logs {
        let end = end.as_deref().unwrap_or("has not been heard to end");
        output::line(&format!("== {}  {step}, try {number}, {end}", local_time(began)))?;
        for line in output.lines() {
            // As a terminal would leave a line that a progress bar has drawn over.
            let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
            output::line(&format!("   {}", printable(&last.replace('\t', "    "), usize::MAX)))?;
        }
    }
    Ok(())
}
