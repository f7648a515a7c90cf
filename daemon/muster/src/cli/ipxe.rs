//! `muster ipxe`.

use std::path::Path;

use clap::Subcommand;
use muster_core::text::byte_size;

use super::{
    arguments::Format,
    output::{self, or_dash},
};
use crate::{
    config::{self, Server},
    loaders,
};

#[derive(Subcommand)]
pub(super) enum IpxeCommand {
    /// List the loaders and where each comes from; needs no daemon
    List(Format),
}

pub(super) async fn run(config_path: &Path, command: IpxeCommand) -> anyhow::Result<()> {
    match command {
        IpxeCommand::List(format) => list(&config::locate(config_path)?, format),
    }
}

fn list(server: &Server, format: Format) -> anyhow::Result<()> {
    let loaders = loaders::survey(server);
    if format.json {
        return output::json(&loaders);
    }
    let rows = loaders.into_iter().map(|loader| {
        [
            loader.name.to_string(),
            loader.firmware.to_string(),
            or_dash(loader.sha256.map(|sha256| format!("{sha256:.12}"))),
            or_dash(loader.bytes.map(byte_size)),
            if loader.cached { "yes" } else { "no" }.to_owned(),
            loader.source.map_or_else(|| "not found".to_owned(), |source| source.display().to_string()),
        ]
    });
    output::table(["NAME", "FIRMWARE", "SHA256", "SIZE", "CACHED", "SOURCE"], rows)
}
