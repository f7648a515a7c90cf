//! `muster explain` and `muster networks`.

use muster_core::{mac::MacAddr, name::MachineName};

use super::{
    client::Client,
    output::{self, local_time, or_dash},
};
use crate::{
    api::{Explanation, NetworksView},
    config::DhcpMode,
};

/// A machine's name or any MAC, as a part of a path.
pub(super) fn parse_subject(text: &str) -> Result<String, String> {
    let name = text.parse::<MachineName>().map(|name| name.to_string());
    let subject = name.or_else(|_| text.parse::<MacAddr>().map(|mac| mac.to_string()));
    subject.map_err(|_| "give a machine's name, or a MAC such as 52:54:00:12:34:56".to_owned())
}

pub(super) async fn explain(client: &Client, subject: &str) -> anyhow::Result<()> {
    let story: Explanation = client.get(&format!("/v1/explain/{subject}")).await?;
    if output::is_json() {
        return output::json(&story);
    }
    let macs = story.mac.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    output::line(&match story.name.zip(story.state) {
        Some((name, state)) => format!("{name} ({macs}) is {state}"),
        None => format!("{macs} is not a declared machine"),
    })?;
    output::line("")?;
    if story.timeline.first().is_none_or(|first| first.time < story.listening_since) {
        output::line(&format!("muster has been listening since {}.", local_time(story.listening_since)))?;
    }
    for moment in &story.timeline {
        let repeats = if moment.times > 1 { format!(" ({} times)", moment.times) } else { String::new() };
        output::line(&format!("{}  {:6}  {}{repeats}", local_time(moment.time), moment.via, moment.summary))?;
    }
    let finding = story.finding;
    output::line("")?;
    output::line(&format!("Got to:  {}\nWhy:     {}\nTry:     {}", finding.stopped, finding.why, finding.next))?;
    story.notes.iter().try_for_each(|note| output::line(&format!("Note:    {note}")))
}

pub(super) async fn networks(client: &Client) -> anyhow::Result<()> {
    let view: NetworksView = client.get("/v1/networks").await?;
    if output::is_json() {
        return output::json(&view);
    }
    let rows = view.networks.into_iter().map(|network| {
        let dhcp = match network.dhcp {
            DhcpMode::Server => "server",
            DhcpMode::Proxy => "proxy",
            DhcpMode::Off => "off",
        };
        [
            network.name.to_string(),
            network.interface.unwrap_or_else(|| "(relayed)".to_owned()),
            or_dash(network.address),
            or_dash(network.subnet),
            dhcp.to_owned(),
            network.services.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        ]
    });
    output::table(["NAME", "INTERFACE", "ADDRESS", "SUBNET", "DHCP", "SERVICES"], rows)?;
    let rivals = view.other_dhcp_servers.iter().map(ToString::to_string);
    let malformed = view.malformed.iter().filter(|(_, count)| **count > 0);
    let malformed = malformed.map(|(protocol, count)| format!("malformed {protocol} requests dropped: {count}"));
    view.problems.into_iter().chain(rivals).chain(malformed).try_for_each(|line| output::line(&line))
}
