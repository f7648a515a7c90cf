//! The shell text that a machine is sent for a step. It travels on standard input, and so is in no process list.

use std::borrow::Cow;

use muster_core::{digest::Sha256, lifecycle::Try, secret::Secret};

use super::{
    OUTPUT_KEPT,
    preparation::{Circumstances, Plan},
};
use crate::{
    config::{Checkout, Machine, StepAction},
    images::sha256_of,
    render::shell_word,
};

const RUNNER: &str = include_str!("../../../../templates/step.sh");
const CHECKOUT: &str = include_str!("../../../../templates/step-git.sh");
/// Of a secret with several lines. A shorter one, such as a brace, gives nothing away and is everywhere.
const SHORTEST_HIDDEN_LINE: usize = 4;

pub(super) struct Call<'a> {
    current: &'a Try,
    /// `None` for a step that is no longer declared.
    script: Option<Cow<'a, str>>,
    args: &'a [String],
    env: Vec<(&'a str, &'a str)>,
    secrets: Vec<(&'a str, Secret)>,
    /// Secrets that its output may hold, though they are in no variable.
    hidden: Vec<Secret>,
}

impl<'a> Call<'a> {
    pub fn new(machine: &'a Machine, current: &'a Try, circumstances: &Circumstances) -> Self {
        let cluster = machine.membership.as_ref().map_or("", |membership| membership.cluster.name.as_str());
        let env = vec![("MUSTER_MACHINE", machine.name.as_str()), ("MUSTER_CLUSTER", cluster)];
        let mut call = Self { current, script: None, args: &[], env, secrets: Vec::new(), hidden: Vec::new() };
        match machine.steps().find(|step| step.rule.name == current.step).map(|step| &step.action) {
            None => {}
            Some(StepAction::Script { text, args, env, secret_env }) => {
                (call.script, call.args) = (Some(text.expose().into()), args);
                call.env.extend(env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
                call.secrets.extend(secret_env.iter().map(|(name, value)| (name.as_str(), value.clone())));
            }
            Some(StepAction::Git(Checkout { url, branch, path, username, password, identity, host_key })) => {
                call.script = Some(CHECKOUT.into());
                call.env.extend([
                    ("MUSTER_GIT_URL", url.as_str()),
                    ("MUSTER_GIT_PATH", path),
                    ("MUSTER_GIT_BRANCH", branch.as_deref().unwrap_or_default()),
                    // Servers that take a token want some name beside it, and most take any.
                    ("MUSTER_GIT_USERNAME", username.as_deref().unwrap_or("git")),
                    ("MUSTER_GIT_HOST_KEY", host_key.as_deref().unwrap_or_default()),
                ]);
                let secrets = [("MUSTER_GIT_PASSWORD", password), ("MUSTER_GIT_IDENTITY", identity)];
                call.secrets.extend(secrets.into_iter().filter_map(|(name, secret)| Some((name, secret.clone()?))));
            }
            Some(StepAction::PrepareNode(options)) => {
                if let Some(plan) = Plan::new(options, machine) {
                    call.script = Some(plan.script(circumstances).into());
                    call.secrets.extend(plan.proxy().map(|proxy| ("MUSTER_PROXY", proxy)));
                    call.hidden.extend(plan.passwords());
                }
            }
        }
        call
    }

    fn all_secrets(&self) -> impl Iterator<Item = &str> + Clone {
        self.secrets.iter().map(|(_, secret)| secret).chain(&self.hidden).map(Secret::expose)
    }

    fn secrets_sum(&self) -> Sha256 {
        let secrets: String = self.all_secrets().flat_map(|secret| [secret, "\0"]).collect();
        sha256_of(format!("{}{secrets}", self.current.id).as_bytes())
    }

    fn runner(&self) -> String {
        let (Try { id, timeout, .. }, sum) = (self.current, self.secrets_sum());
        format!("TRY={id} LIMIT={} KEPT={OUTPUT_KEPT} SECRETS_SUM={sum}\n{RUNNER}", timeout.as_secs())
    }

    pub fn look(&self, seen: Option<usize>) -> String {
        format!("{}\nSEEN={}\nlook\n", self.runner(), seen.map(|size| size.to_string()).unwrap_or_default())
    }

    /// `None` for a step that is no longer declared.
    pub fn begin(&self) -> Option<Secret> {
        let secrets = self.secrets.iter().map(|(name, secret)| (*name, secret.expose()));
        let export = |(name, value)| format!("export {name}={}\n", shell_word(value));
        let exports: String = self.env.iter().copied().chain(secrets).map(export).collect();
        let args: String = self.args.iter().map(|arg| format!(" {}", shell_word(arg))).collect();
        let text = self.script.as_deref()?;
        let (script, interpreter) = (shell_word(text), interpreter(text));
        Some(Secret::new(format!(
            "{}\n\
             write_script() {{ printf %s {script}; }}\n\
             run_script() {{\n{exports}exec \"$@\" {interpreter} \"$MUSTER_SCRIPT\"{args}\n}}\n\
             begin\n",
            self.runner(),
        )))
    }

    pub fn without_secrets(&self, text: &str) -> String {
        let secrets = self.all_secrets();
        let lines = secrets.clone().flat_map(str::lines).map(str::trim).filter(|it| it.len() >= SHORTEST_HIDDEN_LINE);
        // The second is how `set -x` shows it.
        let forms = |secret: &str| [secret.to_owned(), secret.replace('\'', r"'\''")];
        let mut hidden: Vec<String> = secrets.chain(lines).flat_map(forms).collect();
        // One may hold another.
        hidden.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        hidden.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

/// As the kernel reads a `#!` line. The script is not executed itself, since /var may be mounted `noexec`.
fn interpreter(script: &str) -> String {
    let line = script.lines().next().and_then(|first| first.strip_prefix("#!")).unwrap_or("/bin/sh -e").trim();
    line.splitn(2, [' ', '\t']).map(|part| shell_word(part.trim())).collect::<Vec<_>>().join(" ")
}
