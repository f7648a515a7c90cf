//! What the stories have in common.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use muster_lab::{Daemon, Lab, NODE, wait_until};
use serde_json::Value;

/// Generous, since a machine may be emulated on a busy host.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub fn muster() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_muster"))
}

pub fn wait_for_state(daemon: &Daemon, state: &str) -> Result<()> {
    daemon.cli(&["wait", NODE, "--for", state, "--timeout", &PATIENCE.as_secs().to_string()]).map(drop)
}

/// Waits until a field of `machine show` holds `text`.
pub fn wait_for_text(daemon: &Daemon, field: &str, text: &str) -> Result<()> {
    wait_until(&format!("{text:?} in {field}"), PATIENCE, || {
        let machine = daemon.machine(NODE)?;
        match machine[field].to_string().contains(text) {
            false if machine["state"] == "failed" => bail!("{}", machine["status"]),
            found => Ok(found),
        }
    })
}

fn all_events(daemon: &Daemon) -> Result<Vec<Value>> {
    Ok(daemon.cli(&["events", NODE, "--json"])?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// The summaries of the events of one stage.
pub fn events(daemon: &Daemon, stage: &str) -> Result<Vec<String>> {
    let all = all_events(daemon)?;
    Ok(all.iter().filter(|event| event["stage"] == stage).map(|event| event["summary"].to_string()).collect())
}

/// How often the machine has begun to write its disk, by its own account.
pub fn writes(daemon: &Daemon) -> Result<usize> {
    let mut all = all_events(daemon)?;
    all.retain(|event| event["stage"] == "install-start" || event["stage"] == "installing");
    // An event whose answer was lost comes again at once; a second write comes after the first's steps.
    all.dedup_by_key(|event| [&event["stage"], &event["install_id"], &event["boot_id"]].map(Value::clone));
    Ok(all.iter().filter(|event| event["stage"] == "install-start").count())
}

pub fn ssh(daemon: &Daemon, command: &str) -> Result<String> {
    Ok(daemon.cli(&["ssh", NODE, command])?.trim().to_owned())
}

pub fn block_ssh(lab: &Lab) -> Result<()> {
    lab.namespace().ip("rule add ipproto tcp dport 22 prohibit").map(drop)
}

pub fn allow_ssh(lab: &Lab) -> Result<()> {
    lab.namespace().ip("rule delete ipproto tcp dport 22 prohibit").map(drop)
}

pub fn edit_config(lab: &Lab, edit: impl FnOnce(String) -> String) -> Result<()> {
    let path = lab.directory().join("muster.toml");
    Ok(fs::write(&path, edit(fs::read_to_string(&path)?))?)
}

pub fn explain(daemon: &Daemon) -> Result<String> {
    daemon.cli(&["explain", NODE])
}

/// Waits until `explain` gives `cause`.
pub fn wait_for_cause(daemon: &Daemon, cause: &str) -> Result<()> {
    wait_until(&format!("the cause {cause}"), PATIENCE, || {
        Ok(serde_json::from_str::<Value>(&daemon.cli(&["explain", NODE, "--json"])?)?["cause"] == cause)
    })
}

/// Waits for `ssh-ready` from a machine that is held there, and finds `steps` in its story, in order.
pub fn reaches_ssh_ready_by(daemon: &Daemon, steps: &[&str]) -> Result<()> {
    wait_for_state(daemon, "awaiting-install")?;
    let story = explain(daemon)?;
    let mut rest = story.as_str();
    for step in steps.iter().chain(&["ssh-ready"]) {
        rest = rest.split_once(step).with_context(|| format!("{step:?} is missing or early in:\n{story}"))?.1;
    }
    Ok(())
}

/// Keeps a blank machine in its installer.
pub const HELD: &str = "protected = true";
