//! The shell's completions. Its script asks this program at each Tab, so names are those of the moment.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use clap::ValueEnum;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell, env::Shells};
use serde::Deserialize;

use super::{arguments, client::Client, output};
use crate::config::{self, Config};

/// Set by the script.
const VARIABLE: &str = "MUSTER_COMPLETE";
const PATIENCE: Duration = Duration::from_secs(2);

/// Exits if it was the shell that asked.
pub(super) fn answer_the_shell() {
    CompleteEnv::with_factory(arguments::command).var(VARIABLE).complete();
}

pub(super) fn print_script(shell: Shell) -> anyhow::Result<()> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("this shell has no completions")?;
    completer.write_registration(VARIABLE, "muster", "muster", "muster", &mut script)?;
    if shell == Shell::Zsh {
        // Loaded from fpath, the file is itself the function that the first Tab calls.
        script.extend(b"[[ $funcstack[1] != _muster ]] || _clap_dynamic_completer_muster \"$@\"\n");
    }
    output::line(&String::from_utf8(script)?)
}

pub(super) fn machines() -> ArgValueCandidates {
    ArgValueCandidates::new(machine_names)
}

/// Where a word follows any number of names, the shell cannot tell which of the two comes next.
pub(super) fn machines_or<Word: ValueEnum>() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let words = Word::value_variants().iter().filter_map(ValueEnum::to_possible_value);
        words.map(|word| CompletionCandidate::new(word.get_name())).chain(machine_names()).collect()
    })
}

fn machine_names() -> Vec<CompletionCandidate> {
    names("/v1/machines", |config| config.machines.keys().map(ToString::to_string).collect())
}

pub(super) fn clusters() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        names("/v1/clusters", |config| config.clusters.keys().map(ToString::to_string).collect())
    })
}

pub(super) fn profiles() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        names("/v1/profiles", |config| config.profiles.keys().map(ToString::to_string).collect())
    })
}

pub(super) fn images() -> ArgValueCandidates {
    ArgValueCandidates::new(|| names("/v1/images", |config| config.images.keys().map(ToString::to_string).collect()))
}

pub(super) fn tokens() -> ArgValueCandidates {
    ArgValueCandidates::new(|| names("/v1/tokens", |_| BTreeSet::new()))
}

/// The daemon's, or else those of the files.
fn names(route: &str, declared: fn(&Config) -> BTreeSet<String>) -> Vec<CompletionCandidate> {
    let path = config_path();
    let names = ask_daemon(&path, route).or_else(|| config::inspect(&path).config.as_ref().map(declared));
    names.into_iter().flatten().map(CompletionCandidate::new).collect()
}

/// As the line so far has it.
fn config_path() -> PathBuf {
    // bash makes a word of `=`.
    let words = std::env::args().flat_map(|word| match word.strip_prefix("--config=") {
        Some(path) => vec!["--config".to_owned(), path.to_owned()],
        None => vec![word],
    });
    let given = words.skip_while(|word| word != "--config").skip(1).find(|word| word != "=").map(Into::into);
    given.or_else(|| std::env::var_os("MUSTER_CONFIG")).map_or(config::DEFAULT_FILE.into(), PathBuf::from)
}

fn ask_daemon(config_path: &Path, route: &str) -> Option<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let client = Client::new(config::locate_daemon(config_path).ok()?.socket).waiting(PATIENCE);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    Some(runtime.block_on(client.get::<Vec<Named>>(route)).ok()?.into_iter().map(|it| it.name).collect())
}
