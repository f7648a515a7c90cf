//! Keeping a lease's condition as the verdict has it.

use std::time::Duration;

use jiff::Timestamp;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use muster_core::text::printable;
use serde_json::{Value as Json, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use tracing::warn;

use super::{error::ClusterError, follower::Seen, verdict::Verdict};
use crate::kubeconfig::REQUEST_TIMEOUT;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The same verdict is written ever more slowly, whether the server refuses it or another operator undoes it.
pub async fn report(mut seen: watch::Receiver<Seen>, mut verdicts: watch::Receiver<Option<Verdict>>) {
    let (mut pause, mut next_try, mut is_failing) = (FIRST_PAUSE, Instant::now(), false);
    loop {
        let (now, verdict) = (seen.borrow_and_update().clone(), verdicts.borrow_and_update().clone());
        let verdict = verdict.filter(|verdict| verdict.wish == now.wish);
        let mut due = verdict.and_then(|verdict| verdict.conditions_for(&now.lease, Timestamp::now()));
        if let Some(conditions) = due.take_if(|_| Instant::now() >= next_try) {
            let failure = write(&now, conditions).await.err();
            if let Some(why) = failure.as_ref().filter(|_| !is_failing) {
                warn!(
                    stage = "power",
                    "cannot write the status of {}: {}",
                    now.title,
                    printable(&why.to_string(), 600)
                );
            }
            pause = if next_try.elapsed() > 2 * LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            (next_try, is_failing) = (Instant::now() + pause, failure.is_some());
        }
        let is_behind = due.is_some() || (is_failing && next_try > Instant::now());
        tokio::select! {
            Ok(()) = seen.changed() => {}
            Ok(()) = verdicts.changed() => pause = FIRST_PAUSE,
            () = sleep_until(next_try), if is_behind => {}
            else => return,
        }
        next_try = next_try.min(Instant::now() + pause);
    }
}

/// The list can only be replaced whole, so the version keeps this from undoing what another has written meanwhile.
async fn write(Seen { lease, api, .. }: &Seen, conditions: Vec<Json>) -> Result<(), ClusterError> {
    let patch =
        json!({"metadata": {"resourceVersion": lease.resource_version()}, "status": {"conditions": conditions}});
    let (name, params, patch) = (lease.name_any(), PatchParams::default(), Patch::Merge(patch));
    match timeout(REQUEST_TIMEOUT, api.patch_status(&name, &params, &patch)).await {
        Ok(Ok(_)) => Ok(()),
        // The watch brings what has become of it.
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => Ok(()),
        Ok(Err(error)) => Err(error.into()),
        Err(_) => Err(ClusterError::Silent),
    }
}
