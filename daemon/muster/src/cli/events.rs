//! `muster events`.

use muster_core::name::MachineName;

use super::{
    client::{Client, RECONNECT},
    output::{self, local_time},
};
use crate::store::events::{Event, EventId};

pub(super) async fn print(client: &Client, name: Option<&MachineName>, follow: bool) -> anyhow::Result<()> {
    let filter = name.map(|name| format!("&machine={name}")).unwrap_or_default();
    let (mut last, mut caught_up) = (EventId::default(), false);
    loop {
        let page: Vec<Event> = match client.get(&format!("/v1/events?after={}&wait={caught_up}{filter}", last.0)).await
        {
            Err(error) if caught_up && error.may_be_a_restart() => {
                tokio::time::sleep(RECONNECT).await;
                continue;
            }
            page => page?,
        };
        if page.is_empty() && !caught_up {
            // A machine that is no longer declared keeps its story; a name without either is a slip.
            if let Some(name) = name.filter(|_| last == EventId::default()) {
                client.machine(name).await?;
            }
            if !follow {
                return if output::is_json() { output::json_lines([]) } else { Ok(()) };
            }
            caught_up = true;
        }
        for event in page {
            last = event.id;
            if output::is_json() {
                output::json_lines([serde_json::to_string(&event)?])?;
            } else if !event.is_heartbeat() {
                output::line(&format!(
                    "{}  {}  {}  {}",
                    local_time(event.time),
                    event.machine,
                    output::style_of(event.state.name()).apply_to(format!("{:16}", event.state)),
                    event.summary
                ))?;
            }
        }
    }
}
