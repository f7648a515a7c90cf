//! `muster redfish`.

use anyhow::Context;
use clap::Subcommand;

use super::{client::Client, output};
use crate::api::FaceView;

#[derive(Subcommand)]
pub(super) enum FaceCommand {
    /// Show the machines that are served, and the address of each
    List,
    /// Print the certificate that clients are to trust
    Certificate,
}

pub(super) async fn run(client: &Client, command: FaceCommand) -> anyhow::Result<()> {
    let view: Option<FaceView> = client.get("/v1/redfish").await?;
    let view = view.context("the Redfish service is off; add a [redfish] table to the configuration, and reload")?;
    match command {
        FaceCommand::Certificate => output::line(view.certificate.trim_end()),
        FaceCommand::List if output::is_json() => output::json(&view.systems),
        FaceCommand::List => {
            let rows = view.systems.into_iter().map(|system| [system.name.to_string(), system.driver, system.address]);
            output::table(["NAME", "DRIVER", "ADDRESS"], rows)
        }
    }
}
