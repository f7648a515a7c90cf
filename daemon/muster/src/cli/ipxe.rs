//! `muster ipxe`.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::{
    Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use hyper::Method;
use muster_core::{digest::Sha256, firmware::Loader, text::byte_size};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    client::{Client, ClientError},
    output::{self, or_dash},
    owner::become_owner,
};
use crate::{
    api::ServedLoaders,
    config::{self, Server, Source},
    loaders::{
        self, LoaderEntry, Origin,
        build::{self, BuildError, When},
    },
};

#[derive(Subcommand)]
pub(super) enum IpxeCommand {
    /// List the loaders and where each comes from; needs no daemon
    List,
    /// Serve a file as one of the loaders, in place of any other
    Add {
        #[arg(value_parser = loader_name())]
        name: Loader,
        #[arg(value_name = "FILE|URL")]
        source: String,
        /// The file's checksum; a URL needs it
        #[arg(long, value_name = "SUM")]
        sha256: Option<Sha256>,
    },
    /// Forget an added loader, or the cached copy of one whose source is gone
    Remove {
        #[arg(value_parser = loader_name())]
        name: Loader,
    },
    /// Run the command of [server.ipxe_build], even if nothing has changed
    Rebuild {
        /// Without any, all that it lists
        #[arg(value_name = "NAME", value_parser = loader_name())]
        names: Vec<Loader>,
    },
}

fn loader_name() -> impl TypedValueParser<Value = Loader> {
    PossibleValuesParser::new(Loader::all().map(Loader::file_name))
        .try_map(|name| Loader::from_file_name(&name).ok_or("no loader has this name"))
}

pub(super) async fn run(config_path: &Path, command: IpxeCommand) -> anyhow::Result<()> {
    let server = config::locate(config_path)?;
    match command {
        IpxeCommand::List => list(&server),
        IpxeCommand::Add { name, source, sha256 } => {
            let from = parse_source(&source)?;
            loaders::add(&server, name, &from, sha256).await.with_context(|| format!("{from} was not added"))?;
            apply(&server, name).await.map(drop)
        }
        IpxeCommand::Remove { name } => {
            let was_there = loaders::remove(&server, name)?;
            ensure!(was_there, "{name} was not added, so nothing is removed; `muster ipxe list` shows its origin");
            apply(&server, name).await.map(drop)
        }
        IpxeCommand::Rebuild { names } => until_interrupted(rebuild(&server, names)).await,
    }
}

/// Not left to clap, whose errors would repeat a URL with its credentials.
fn parse_source(text: &str) -> anyhow::Result<Source> {
    match Source::url(text) {
        Ok(Some(url)) => Ok(url),
        Ok(None) => Ok(Source::Path(std::path::absolute(text).context(Source::HOW_TO_WRITE)?)),
        Err(bad) => bail!("{bad}; {}", Source::HOW_TO_WRITE),
    }
}

async fn rebuild(server: &Server, names: Vec<Loader>) -> anyhow::Result<()> {
    let mut chosen = build::wanted(server);
    ensure!(!chosen.is_empty(), BuildError::NoCommand);
    if let Some(stranger) = names.iter().find(|name| !chosen.contains(name)) {
        bail!("{stranger} cannot be built: {}", BuildError::NotListed);
    }
    chosen.retain(|loader| names.is_empty() || names.contains(loader));
    // The daemon runs the same command, perhaps in the same source tree.
    become_owner(&server.state_dir)?;
    let mut failed = Vec::new();
    for loader in chosen {
        if let Err(error) = build::build(server, loader, When::Always, |news| eprintln!("{news}")).await {
            eprintln!("muster: {}", error.report(loader).join("\n"));
            failed.push(loader.file_name());
        } else if apply(server, loader).await? == Some(Origin::Added) {
            eprintln!("warning: the added {loader} wins over this build; run `muster ipxe remove {loader}`");
        }
    }
    ensure!(failed.is_empty(), "not built: {}", failed.join(", "));
    Ok(())
}

/// A build has a process group of its own, so the terminal's signals reach it only through us.
async fn until_interrupted(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        result = work => return result,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    bail!("interrupted; the loader that was being built stays as it was")
}

/// Tells a running daemon of a change, and the user what `loader` is now.
async fn apply(server: &Server, loader: Loader) -> anyhow::Result<Option<Origin>> {
    let served = match Client::new(server.socket.clone()).request(Method::POST, "/v1/ipxe/refresh").await {
        Ok(served) => Some::<ServedLoaders>(served),
        Err(ClientError::Down(_)) => None,
        Err(error) => {
            return Err(error).context("the change is stored, but the daemon will see it only at its next start");
        }
    };
    let entry = loaders::survey(server)?.into_iter().find(|entry| entry.name == loader.file_name());
    let entry = entry.context("the cache does not know this loader")?;
    warn_of(&entry);
    if served.is_some_and(|served| served.get(entry.name) != entry.sha256.as_ref()) {
        eprintln!(
            "warning: the running daemon does not serve this {loader}; \
             reload it if the configuration has changed, or see its log"
        );
    }
    output::line(&match (entry.origin, entry.source, entry.sha256) {
        (Some(origin), Some(source), Some(sha256)) => format!("{loader} is now {sha256:.12} ({origin}: {source})"),
        _ => format!("{loader} is now missing; {}", loaders::how_to_get(loader)),
    })?;
    Ok(entry.origin)
}

fn warn_of(entry: &LoaderEntry) {
    entry.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
}

fn list(server: &Server) -> anyhow::Result<()> {
    let entries = loaders::survey(server)?;
    if output::is_json() {
        return output::json(&entries);
    }
    let (present, missing): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.origin.is_some());
    let rows = present.into_iter().map(|entry| {
        [
            entry.name.to_owned(),
            entry.firmware.to_owned(),
            or_dash(entry.origin),
            or_dash(entry.sha256.map(|sha256| format!("{sha256:.12}"))),
            or_dash(entry.bytes.map(byte_size)),
            or_dash(entry.source.as_ref()),
        ]
    });
    output::table(["NAME", "FIRMWARE", "ORIGIN", "SHA256", "SIZE", "SOURCE"], rows)?;
    // Most labs lack most loaders, so those take a line for each kind of firmware.
    if !missing.is_empty() {
        output::line("\nNot found:")?;
    }
    for group in missing.chunk_by(|one, next| one.firmware == next.firmware) {
        let names: Vec<_> = group.iter().map(|entry| entry.name).collect();
        output::line(&format!("  {}: {}", group[0].firmware, names.join(" ")))?;
    }
    entries.iter().for_each(warn_of);
    Ok(())
}
