//! Running the operator's `openshift-install` on this host.

use std::{path::Path, process::Command, time::Duration};

use muster_core::{secret::Secret, text::printable};
use serde_json::Value;

use super::{Error, Site, files, preflight::Survey};
use crate::program::{self, Ended};

/// For an agent it downloads CoreOS and parts of the release.
const TIMEOUT: Duration = Duration::from_hours(1);
const LINES_KEPT: usize = 15;

pub struct Installer<'a> {
    site: Site<'a>,
    work: &'a Path,
    /// It quotes a value that it refuses.
    secrets: Vec<Secret>,
}

impl<'a> Installer<'a> {
    pub(super) fn new(site: Site<'a>, work: &'a Path, survey: Option<&Survey>) -> Self {
        Self { site, work, secrets: survey.map(|it| secrets_of(site, it)).unwrap_or_default() }
    }

    async fn run_for(&self, words: &str, limit: Duration) -> Result<Ended, Error> {
        let program = &self.site.settings.program;
        let mut command = Command::new(program);
        command.env("XDG_CACHE_HOME", self.site.settings.folder.cache());
        command.args(words.split(' ')).current_dir(self.work).env("LC_ALL", "C");
        if let Some(beside) = program.parent().filter(|folder| folder.is_absolute()) {
            // `oc` usually lies there too.
            let path = std::env::var_os("PATH").unwrap_or_default();
            command.envs(
                std::env::join_paths(std::env::split_paths(&path).chain([beside.to_owned()])).map(|it| ("PATH", it)),
            );
        }
        program::ask(command, limit).await.map_err(|error| Error::NoInstaller { program: program.clone(), error })
    }

    /// In its directory. Returns its standard output.
    pub async fn run(&self, words: &str) -> Result<String, Error> {
        let ended = self.run_for(words, TIMEOUT).await?;
        let end = match ended.status {
            Some(status) if status.success() => return Ok(ended.answer),
            Some(status) => format!("failed ({status})"),
            None => format!("did not end in {}", humantime::format_duration(TIMEOUT)),
        };
        Err(Error::Installer { words: words.to_owned(), end, log: last_lines(&ended.tail, &self.secrets) })
    }

    /// What a command that would go on waiting says at first.
    pub async fn listen_to(&self, words: &str, limit: Duration) -> Vec<String> {
        self.run_for(words, limit).await.map(|ended| last_lines(&ended.tail, &self.secrets)).unwrap_or_default()
    }

    pub async fn version(&self) -> Result<String, Error> {
        checked_version(self.site, &self.run("version").await?)
    }

    /// Leaves it in the directory.
    pub async fn save_stream(&self) -> Result<(), Error> {
        files::write(&self.work.join(STREAM), self.run("coreos print-stream-json").await?)
    }
}

pub const STREAM: &str = "stream.json";

/// From what `openshift-install version` prints.
pub(super) fn checked_version(site: Site, printed: &str) -> Result<String, Error> {
    let word = printed.lines().next().and_then(|line| line.split_whitespace().next_back()).unwrap_or_default();
    let found = printable(word.trim_start_matches('v'), 64);
    let fits =
        |wanted: &&str| found.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']));
    match site.cluster.version.as_deref().map(|it| it.trim_start_matches('v')).filter(|wanted| !fits(wanted)) {
        Some(wanted) => Err(Error::WrongVersion { found, wanted: wanted.to_owned() }),
        None => Ok(found),
    }
}

pub(super) fn secrets_of(site: Site, survey: &Survey) -> Vec<Secret> {
    let pull_secret: Value = serde_json::from_str(survey.plan.pull_secret.expose()).unwrap_or_default();
    let registries = pull_secret["auths"].as_object().into_iter().flat_map(|all| all.values());
    let tokens = registries.filter_map(|registry| Some(Secret::new(registry["auth"].as_str()?.to_owned())));
    let proxies = site.settings.install_config.0.get("proxy").and_then(Value::as_object).into_iter().flatten();
    // One that the installer refuses may be no URL.
    let logins =
        proxies.filter_map(|(_, url)| Some(url.as_str()?.rsplit_once('@')?.0.splitn(2, "//").last()?.to_owned()));
    tokens.chain(logins.map(Secret::new)).chain(survey.bmcs.values().map(|bmc| bmc.login.password.clone())).collect()
}

/// At the end of an install, it logs kubeadmin's password.
pub fn last_lines(log: &str, secrets: &[Secret]) -> Vec<String> {
    let spellings = secrets.iter().map(Secret::expose).filter(|it| !it.is_empty()).flat_map(|secret| {
        let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
        [quoted(&quoted(secret)), quoted(secret), secret.to_owned()]
    });
    let log = spellings.fold(log.to_owned(), |log, secret| log.replace(&secret, "***"));
    let lines = log.lines().rev().filter(|line| !line.trim().is_empty() && !line.contains("and password:"));
    let mut lines: Vec<_> = lines.take(LINES_KEPT).map(|line| printable(line, 1000)).collect();
    lines.reverse();
    lines
}
