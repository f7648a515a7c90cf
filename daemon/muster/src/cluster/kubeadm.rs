//! One run of kubeadm on a machine, and what it printed.

use std::time::Duration;

use jiff::Timestamp;
use muster_core::{
    cluster::Role,
    lifecycle::{Standing, Try, TryId},
    text::log_tail,
};

use super::{
    error::JoinError,
    kube_vip,
    kubeadm_config::{Release, Settings},
    node_log::kubelets_lines,
    survey::{Fitness, Newcomer},
    token::hide_tokens,
};
use crate::store::step_logs;

const RUN: &str = include_str!("../../../../templates/kubeadm-run.sh");
const VALIDATE: &str =
    r#"tr '\t' '\n' | PATH=$PATH:/usr/local/bin:/opt/bin kubeadm config validate --config /dev/stdin"#;
const LOG: &str = "cat /var/log/muster-join.log";

impl Newcomer<'_> {
    fn verb(&self) -> &'static str {
        if self.seat.standing == Standing::Founding { "init" } else { "join" }
    }

    /// Returns its exit status. If the connection drops, kubeadm goes on.
    pub async fn run_kubeadm(&self, fitness: &Fitness, settings: &Settings) -> Result<u32, JoinError> {
        let pod = |kubeconfig| kube_vip::pod(self.cluster(), self.machine.name.as_str(), fitness, kubeconfig);
        let (before, after) = match (self.seat.standing, self.seat.role) {
            (_, Role::Worker) => (String::new(), String::new()),
            (Standing::Founding, _) if fitness.release >= Release(1, 29) => {
                (pod(kube_vip::SUPER_ADMIN), pod(kube_vip::ADMIN))
            }
            (Standing::Founding, _) => (pod(kube_vip::ADMIN), String::new()),
            _ => (String::new(), pod(kube_vip::ADMIN)),
        };
        let (documents, discovery) = (settings.documents.expose(), settings.discovery_file.expose());
        let (verb, seat) = (self.verb(), self.seat);
        let input = format!(
            "{verb} {} {}\n{documents}\n{discovery}\n{before}\n{after}\n",
            seat.id,
            seat.may_reset(self.ran_for())
        );
        Ok(self.session.run(RUN, input.as_bytes()).await?.status)
    }

    /// What kubeadm holds against these settings.
    pub async fn objection_to(&self, settings: &Settings) -> Result<Option<String>, JoinError> {
        let finished = self.session.run(VALIDATE, settings.documents.expose().as_bytes()).await?;
        Ok((finished.status != 0).then(|| last_complaint(&finished.output)))
    }

    /// Keeps kubeadm's output for `muster logs`, and makes an error of any status but 0.
    pub async fn conclude(&self, status: u32) -> Result<(), JoinError> {
        let output = hide_tokens(&self.session.run(LOG, &[]).await?.output);
        let log = log_tail(&output);
        if let Ok(step) = format!("kubeadm-{}", self.verb()).parse() {
            let (machine, now) = (self.machine.name.clone(), Timestamp::now());
            let end = Some(if status == 0 { "succeeded".to_owned() } else { format!("exited with status {status}") });
            let seat = self.seat.id.0;
            let save = move |db: &rusqlite::Connection| {
                let earlier = step_logs::of(db, &machine)?.into_iter().rfind(|log| log.step == step);
                let earlier = earlier.filter(|log| log.end.as_deref() != Some("succeeded"));
                let number = earlier.map_or(1, |log| log.number.saturating_add(1));
                // The run that succeeds may be heard of twice.
                let id = TryId(if status == 0 { seat } else { crate::random::id() });
                let current = Try { step, id, number, due: now, timeout: Duration::ZERO };
                step_logs::save(db, &step_logs::Update { machine, current, end, output }, now)
            };
            self.app.store.run(save).await.map_err(|error| JoinError::Store(error.into()))?;
        }
        if status == 0 {
            return Ok(());
        }
        Err(JoinError::Kubeadm { verb: self.verb(), status, log: [log, kubelets_lines(&self.session).await].concat() })
    }
}

pub(super) fn last_complaint(output: &str) -> String {
    log_tail(output).into_iter().rfind(|line| !line.starts_with("To see the stack trace")).unwrap_or_default()
}
