//! The whole lab in brief, and then what changes in it.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    net::Ipv4Addr,
    time::Duration,
};

use axum::{Extension, extract::State};
use futures_util::stream;
use jiff::Timestamp;
use muster_core::{
    lifecycle,
    mac::MacAddr,
    name::{ClusterName, MachineName, ProfileName},
    power::Reading,
    schema::Time,
};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{ApiError, MachineView, gate::Caller, selector, stream::Messages};
use crate::app::App;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Nothing announces a lease, a BMC's answer or a silence.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// A watcher takes no more than a tenth of a core, however large the lab.
const REST_PER_WORK: u32 = 10;

#[derive(Serialize, JsonSchema)]
pub(super) struct Changes {
    changed: Vec<MachineInBrief>,
    removed: Vec<MachineName>,
}

#[derive(Serialize, JsonSchema)]
struct MachineInBrief {
    name: MachineName,
    state: lifecycle::State,
    #[schemars(with = "Option<Time>")]
    since: Option<Timestamp>,
    /// While it boots or writes, what it last did.
    status: String,
    mac: Vec<MacAddr>,
    ip: Option<Ipv4Addr>,
    profile: Option<ProfileName>,
    cluster: Option<ClusterName>,
    /// As last read, unless its BMC has failed or it has been told to shut down since.
    power: Option<Reading>,
}

impl From<MachineView> for MachineInBrief {
    fn from(machine: MachineView) -> Self {
        let status = machine.activity();
        let MachineView { name, state, since, mac, ip, profile, cluster, power, .. } = machine;
        let power = power
            .filter(|it| it.fault.is_none() && it.held_off.is_none_or(|held| held.was_seen_off))
            .and_then(|it| it.state);
        Self { name, state, since, status, mac, ip, profile, cluster, power }
    }
}

struct Watcher {
    app: App,
    hasher: RandomState,
    /// `None` before the first message.
    told: Option<HashMap<MachineName, u64>>,
    rest: Duration,
}

pub(super) async fn watch(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
) -> Result<Messages<Changes>, ApiError> {
    let watcher = Watcher { app: app.clone(), hasher: RandomState::new(), told: None, rest: Duration::ZERO };
    Messages::of(
        app,
        caller,
        stream::unfold(watcher, async |mut watcher| Some(((None, watcher.next().await), watcher))),
    )
}

impl Watcher {
    async fn next(&mut self) -> Changes {
        loop {
            sleep(self.rest).await;
            let app = &self.app;
            let (mut records, mut config, mut found) =
                (app.tracker.changes(), app.config_changes(), app.discovery.changes());
            if let Some(changes) = self.look().await {
                return changes;
            }
            tokio::select! {
                _ = records.changed() => {}
                _ = config.changed() => {}
                _ = found.changed() => {}
                () = sleep(LONGEST_PAUSE) => {}
            }
        }
    }

    async fn look(&mut self) -> Option<Changes> {
        let (began, all) = (Instant::now(), selector::everything(&self.app).await);
        let (is_first, mut before) = (self.told.is_none(), self.told.take().unwrap_or_default());
        let (mut now, mut changed) = (HashMap::new(), Vec::new());
        // Off the threads that answer DHCP.
        tokio::task::block_in_place(|| {
            for brief in all.iter().map(|machine| MachineInBrief::from(machine.view(&self.app))) {
                let digest = self.hasher.hash_one(serde_json::to_vec(&brief).unwrap_or_default());
                now.insert(brief.name.clone(), digest);
                if before.remove(&brief.name) != Some(digest) {
                    changed.push(brief);
                }
            }
        });
        (self.told, self.rest) = (Some(now), SHORTEST_PAUSE.max(began.elapsed() * REST_PER_WORK));
        let removed = Vec::from_iter(before.into_keys());
        (is_first || !changed.is_empty() || !removed.is_empty()).then_some(Changes { changed, removed })
    }
}
