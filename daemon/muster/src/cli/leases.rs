//! `muster leases`.

use std::path::PathBuf;

use clap::Subcommand;
use muster_core::text::printable;

use super::{
    client::Client,
    import::read_text,
    output::{self, local_time, or_dash},
};
use crate::{
    import::{LeaseImport, LeasesImported},
    store::leases::Lease,
};

#[derive(Subcommand)]
pub(super) enum LeaseCommand {
    /// Take over the leases of dnsmasq or ISC dhcpd, so that their clients keep their addresses
    #[command(after_help = "Stop the other server first, and do this before muster hands out addresses.")]
    Import {
        /// dnsmasq.leases or dhcpd.leases; `-` is standard input
        file: PathBuf,
        /// Say what would be taken, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

pub(super) async fn run(client: &Client, command: Option<LeaseCommand>) -> anyhow::Result<()> {
    let Some(LeaseCommand::Import { file, dry_run }) = command else { return list(client).await };
    let imported: LeasesImported =
        client.post("/v1/import/leases", &LeaseImport { text: read_text(&file)?, dry_run }).await?;
    output::json(&imported)?;
    let LeasesImported { running, remembered, unchanged, notes, .. } = imported;
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    let verb = if dry_run { "dry run, nothing is changed; would take" } else { "took" };
    output::line(&format!("{verb} over leases: {running} running, {remembered} ended; known already: {unchanged}"))
}

async fn list(client: &Client) -> anyhow::Result<()> {
    let leases: Vec<Lease> = client.get("/v1/leases").await?;
    if output::is_json() {
        return output::json(&leases);
    }
    let rows = leases.into_iter().map(|lease| {
        let hostname = lease.hostname.map(|name| printable(&name, 64));
        [
            lease.ip.to_string(),
            or_dash(lease.mac),
            or_dash(hostname),
            lease.network.to_string(),
            local_time(lease.expires),
        ]
    });
    output::table(["IP", "MAC", "HOSTNAME", "NETWORK", "EXPIRES"], rows)
}
