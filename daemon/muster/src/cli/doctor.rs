//! `muster doctor`.

use std::{path::Path, process::ExitCode, time::Duration};

use muster_core::text::printable;
use serde_json::json;

use super::{client::Client, output};
use crate::{
    api::NetworksView,
    cluster::{CHECK_TIMEOUT, ClusterCheck},
    doctor::{self, Finding, Level, Patient},
};

/// A frozen daemon is a finding, and no reason to hang.
const DAEMON_PATIENCE: Duration = Duration::from_secs(5);
/// A command is never cut short.
const WHOLE: usize = usize::MAX;

pub(super) async fn run(path: &Path) -> anyhow::Result<ExitCode> {
    let patient = Patient::admit(path).await?;
    let client = Client::new(patient.server.socket.clone());
    let answer = tokio::time::timeout(DAEMON_PATIENCE, client.get::<NetworksView>("/v1/networks")).await;
    let served = answer.ok().and_then(Result::ok);
    let asking = client.get::<Vec<ClusterCheck>>("/v1/cluster-checks");
    let clusters = match served {
        Some(_) => tokio::time::timeout(CHECK_TIMEOUT + DAEMON_PATIENCE, asking).await.ok().and_then(Result::ok),
        None => None,
    };
    let findings = doctor::examine(&patient, served.as_ref(), clusters.as_deref()).await;
    let count = |level| findings.iter().filter(|finding| finding.level == level).count();
    let is_well = count(Level::Fail) == 0;
    let printed = if output::is_json() {
        output::json(&json!({ "ok": is_well, "findings": findings.iter().map(view).collect::<Vec<_>>() }))
    } else {
        let [failed, warned, unseen] = [Level::Fail, Level::Warn, Level::Unseen].map(count);
        let verdict = if is_well { "found nothing that stops a boot" } else { "something will stop a boot" };
        let texts: String = findings.iter().map(text).collect();
        output::line(&format!("{texts}\n{verdict}: {failed} failed, {warned} to look at, {unseen} not seen"))
    };
    // A reader that has gone does not change the verdict.
    printed.or_else(|error| if error.is::<output::ReaderGone>() { Ok(()) } else { Err(error) })?;
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What goes before a command that needs root, in the shell that ran this one.
pub(super) fn sudo() -> &'static str {
    if nix::unistd::geteuid().is_root() && std::env::var_os("SUDO_USER").is_none() { "" } else { "sudo " }
}

fn commands(finding: &Finding) -> Vec<String> {
    finding.commands.iter().map(|command| printable(&command.line(sudo()), WHOLE)).collect()
}

fn view(finding: &Finding) -> serde_json::Value {
    let Finding { check, level, summary, details, advice, .. } = finding;
    json!({
        "check": check, "level": level.to_string(), "summary": summary,
        "details": details, "advice": advice, "commands": commands(finding),
    })
}

pub(super) fn text(finding: &Finding) -> String {
    let head = format!("{:<8}{}: {}\n", finding.level, finding.check, printable(&finding.summary, WHOLE));
    let prose =
        finding.details.iter().chain(&finding.advice).map(|line| format!("{:8}{}\n", "", printable(line, WHOLE)));
    let commands = commands(finding).into_iter().map(|line| format!("{:12}{line}\n", ""));
    [head].into_iter().chain(prose).chain(commands).collect()
}
