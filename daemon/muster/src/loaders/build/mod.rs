//! Building iPXE with the operator's own command, and caching the result by the hash of its inputs.

mod job;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use muster_core::{digest::Sha256, firmware::Loader, text::log_tail};
use tracing::{info, warn};

use self::job::Job;
use super::{
    LoaderError, LoaderFile, Loaders, Misfit, binary, blocking,
    cache::{Cache, Record, Shelf},
};
use crate::{
    config::{Server, redact},
    error::chain,
    journal::MessageId,
};

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error("no build command is set; give `command` under [server.ipxe_build]")]
    NoCommand,
    #[error("it is not among the `loaders` of [server.ipxe_build]; list it there, unless it is a signed one")]
    NotListed,
    #[error("there is no program {name} in PATH; install it, or give its path, as in ./{name}", name = .0.display())]
    NoProgram(PathBuf),
    #[error("cannot read {}: {cause}; correct `{key}` under [server.ipxe_build]", path.display())]
    Input { key: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is not an iPXE script; begin it with #!ipxe, and save it without a byte order mark", .0.display())]
    NotAScript(PathBuf),
    #[error("cannot make a folder to build in: {0}; check TMPDIR and its free space")]
    Scratch(io::Error),
    #[error("cannot run {}: {cause}; make it executable, and check its #! line", program.display())]
    Start { program: PathBuf, cause: io::Error },
    #[error("{fault}")]
    Failed { fault: Fault, output: Vec<String> },
    #[error(transparent)]
    Cache(#[from] LoaderError),
}

/// What went wrong with a command that ran.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the command ended with {0}; mend the command, and run `muster ipxe rebuild`")]
    Status(ExitStatus),
    #[error("the command was killed after {}; mend it, or raise `timeout`", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("the command left no loader: {0}; have it write the file that MUSTER_IPXE_OUTPUT names")]
    NoOutput(io::Error),
    #[error("the command's result is refused: {0}")]
    Misfit(Misfit),
}

impl BuildError {
    /// The cause and its mend, then the last lines that the command printed.
    pub fn report(&self, loader: Loader) -> Vec<String> {
        let output = if let Self::Failed { output, .. } = self { output.as_slice() } else { &[] };
        let cause = format!("{loader} was not built and stays as it was: {}", chain(self));
        [cause].into_iter().chain(output.iter().map(|line| format!("  | {line}"))).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum When {
    OnAMiss,
    Always,
}

/// The loaders that the configuration wants built.
pub fn wanted(server: &Server) -> Vec<Loader> {
    server.ipxe_build.iter().flat_map(|build| build.targets.keys().copied()).collect()
}

/// Builds what the cache lacks, and serves each loader as soon as it is ready.
pub async fn fill_cache(server: &Server, loaders: &Loaders) {
    for loader in wanted(server) {
        let built = async {
            build(server, loader, When::OnAMiss, |news| info!("{news}")).await?;
            Ok::<_, BuildError>(loaders.refresh(server).await?)
        };
        if let Err(error) = built.await
            && let Some((cause, output)) = error.report(loader).split_first()
        {
            warn!(id = %MessageId::MissingLoader, details = output.join("\n"), "{cause}");
        }
    }
}

/// Dropping the future kills the command. The cache changes only when all has gone well.
pub async fn build(server: &Server, loader: Loader, when: When, tell: fn(&str)) -> Result<(), BuildError> {
    let settings = server.ipxe_build.as_ref().ok_or(BuildError::NoCommand)?;
    let own = server.clone();
    let due = blocking(move || {
        let turn = Cache::turn_to_build(&own.state_dir, || tell("waiting for another build to end"))?;
        let job = Job::plan(&own, loader)?;
        let is_hit = when == When::OnAMiss && reuse(&own.state_dir, loader, job.inputs)?;
        Ok::<_, BuildError>((!is_hit).then_some((turn, job)))
    });
    let Some((_turn, job)) = due.await? else {
        tell(&format!("the built {loader} is up to date"));
        return Ok(());
    };

    tell(&format!("building {loader} with {}", job.program.display()));
    let scratch = tempfile::Builder::new().prefix("muster-ipxe-").tempdir().map_err(BuildError::Scratch)?;
    let (script, output) = (scratch.path().join("embedded.ipxe"), scratch.path().join(loader.file_name()));
    // A copy, so that what is embedded is what was hashed.
    fs::write(&script, &job.script.bytes).map_err(BuildError::Scratch)?;
    let ended = crate::program::run(job.command(&script, &output), settings.timeout).await;
    let ended = ended.map_err(|cause| BuildError::Start { program: job.program.clone(), cause })?;
    // A command may print the secrets that the configuration gave it.
    let failed = |fault| BuildError::Failed { fault, output: log_tail(&redact(&ended.tail)) };
    let file = match ended.status {
        None => Err(Fault::TimedOut(settings.timeout)),
        Some(status) if !status.success() => Err(Fault::Status(status)),
        Some(_) => blocking(move || result(loader, &output)).await,
    }
    .map_err(failed)?;

    let record = Record { inputs: Some(job.inputs), ..Record::of(&file, job.program.display()) };
    let state_dir = server.state_dir.clone();
    Ok(blocking(move || Cache::for_writing(&state_dir)?.put(Shelf::Built, loader, record, &file)).await?)
}

fn result(loader: Loader, output: &Path) -> Result<LoaderFile, Fault> {
    let file = LoaderFile::read(output).map_err(Fault::NoOutput)?;
    binary::check(loader, &file.bytes).map_err(Fault::Misfit)?;
    Ok(file)
}

/// Makes the build from these inputs the current one, if the cache has it.
fn reuse(state_dir: &Path, loader: Loader, inputs: Sha256) -> Result<bool, LoaderError> {
    let cache = Cache::for_writing(state_dir)?;
    let mut records = cache.records(Shelf::Built, loader).unwrap_or_default().into_iter();
    let Some(record) = records.find(|record| record.inputs == Some(inputs)) else { return Ok(false) };
    let Ok(file) = cache.copy(record.sha256) else { return Ok(false) };
    cache.put(Shelf::Built, loader, record, &file).map(|()| true)
}

/// Says why, if `loader` should be built and what is served, made from `built_from`, is not that build.
pub(super) fn why_outdated(server: &Server, loader: Loader, built_from: Option<Sha256>) -> Option<String> {
    let state = match Job::plan(server, loader) {
        Err(BuildError::NoCommand | BuildError::NotListed) => return None,
        Err(error) => return Some(format!("{loader} cannot be built: {error}")),
        Ok(job) if Some(job.inputs) == built_from => return None,
        Ok(_) if built_from.is_some() => "was built from other inputs",
        Ok(_) => "is not built yet",
    };
    Some(format!("{loader} {state}; run `muster ipxe rebuild {loader}`"))
}
