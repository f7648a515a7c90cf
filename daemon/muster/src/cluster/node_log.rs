//! What a machine has logged about a join that did not succeed.

use std::time::Duration;

use muster_core::{name::MachineName, text::log_tail};
use tokio::time::timeout;

use super::token::hide_tokens;
use crate::{app::App, ssh::Session};

/// A join that is still running has left its files in /run.
const RUNNING_KUBEADM: &str = "[ -d /run/muster-join.d ] && tail -n 10 /var/log/muster-join.log";
const KUBELET: &str = "journalctl --quiet --no-pager --boot --unit=kubelet --lines=20 --output=cat";
/// The failure is recorded only after this.
const PATIENCE: Duration = Duration::from_secs(15);

/// For a join whose time is up. There are none if the machine does not answer.
pub async fn last_log_lines(app: &App, name: &MachineName) -> Vec<String> {
    let fetch = async {
        let (machine, record) = (app.machine(name.as_str())?, app.tracker.record(name));
        let system = app.present_address(&machine, &record.install.as_ref()?.ssh);
        let session = app.log_in(&machine, &system).await.ok()?;
        Some([lines_of(&session, "kubeadm", RUNNING_KUBEADM).await, kubelets_lines(&session).await].concat())
    };
    timeout(PATIENCE, fetch).await.ok().flatten().unwrap_or_default()
}

pub(super) async fn kubelets_lines(session: &Session) -> Vec<String> {
    lines_of(session, "kubelet", KUBELET).await
}

async fn lines_of(session: &Session, program: &str, command: &'static str) -> Vec<String> {
    let Ok(Ok(finished)) = timeout(PATIENCE, session.run(command, &[])).await else { return Vec::new() };
    let lines = log_tail(&hide_tokens(&finished.output)).into_iter().filter(|_| finished.status == 0);
    lines.map(|line| format!("{program}: {line}")).collect()
}
