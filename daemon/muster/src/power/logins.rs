//! Sends a wrong password once, however many machines share it.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use muster_core::{digest::Sha256, power::FaultKind};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use tracing::error;

use super::{
    Fault,
    drivers::{Driver, Target, sha256},
    locked,
};
use crate::{
    config::{IronicApi, Protocol},
    error::chain,
    journal::MessageId,
    store::{Store, StoreError, refused_logins},
};

/// After this the password may have been changed, so one call goes ahead of the others again.
const KNOWN_GOOD_FOR: Duration = Duration::from_secs(10);
/// Servers delay a refusal by some seconds. A call that takes longer hangs for a reason of its own.
const LONGEST_TRIAL: Duration = Duration::from_secs(6);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const MEND: &str = "so that the account stays unlocked, it is not sent again until it is changed and muster is \
                    reloaded, or `muster power` is given `--retry-login`";

pub(super) struct Logins {
    store: Store,
    standings: Mutex<HashMap<Sha256, watch::Sender<Standing>>>,
}

#[derive(Clone, Copy, Default)]
enum Standing {
    #[default]
    Untried,
    OnTrial(Instant),
    Worked(Instant),
    Refused,
}

/// The server, the user and the password.
pub(super) fn digest(Target { bmc, machine, .. }: &Target, driver: &dyn Driver) -> Sha256 {
    let server = match &bmc.protocol {
        Protocol::Ipmi(ipmi) => ipmi.host.to_string(),
        Protocol::Ironic(IronicApi::Cloud { .. }) => String::new(),
        Protocol::Libvirt { uri } => uri.clone(),
        other => other.url().map_or_else(|| format!("{other:?} {machine:?}"), |url| url.origin().ascii_serialization()),
    };
    let login = bmc.login.as_ref().map(|login| (&login.username, login.password.expose()));
    sha256(serde_json::json!([server, login, driver.account()]).to_string().as_bytes())
}

impl Logins {
    pub async fn load(store: Store) -> Result<Self, StoreError> {
        let refused = store.run(refused_logins::load_all).await?;
        let standings = refused.into_iter().map(|login| (login, watch::Sender::new(Standing::Refused))).collect();
        Ok(Self { store, standings: Mutex::new(standings) })
    }

    fn standing(&self, login: Sha256) -> watch::Sender<Standing> {
        locked(&self.standings).entry(login).or_default().clone()
    }

    /// Awaits `call` unless the login is known to be wrong, and alone while it is not known to be right.
    pub async fn guard<T>(&self, login: Sha256, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let standing = self.standing(login);
        await_turn(&standing).await?;
        let outcome = call.await;
        if let Some(fault) = outcome.as_ref().err().filter(|fault| fault.kind == FaultKind::LoginRefused) {
            standing.send_replace(Standing::Refused);
            if let Err(error) = self.store.run(move |db| refused_logins::add(db, login)).await {
                error!(id = %MessageId::StoreFailing, "cannot record a refused login: {}", chain(&error));
            }
            return Err(Fault::login_refused(format!("{fault}; {MEND}")));
        }
        standing.send_modify(|standing| match standing {
            Standing::Refused => {}
            _ if outcome.is_ok() => *standing = Standing::Worked(Instant::now()),
            Standing::OnTrial(_) => *standing = Standing::Untried,
            _ => {}
        });
        outcome
    }

    pub async fn forgive(&self, login: Sha256) -> Result<(), StoreError> {
        self.store.run(move |db| refused_logins::remove(db, login)).await?;
        self.standing(login).send_modify(|standing| {
            if matches!(standing, Standing::Refused) {
                *standing = Standing::Untried;
            }
        });
        Ok(())
    }
}

async fn await_turn(standing: &watch::Sender<Standing>) -> Result<(), Fault> {
    let (mut changes, give_up) = (standing.subscribe(), Instant::now() + LONGEST_WAIT);
    loop {
        let mut turn = Ok(None);
        standing.send_if_modified(|standing| {
            match *standing {
                Standing::Refused => turn = Err(Fault::login_refused(format!("its password has been refused; {MEND}"))),
                Standing::Worked(at) if at.elapsed() < KNOWN_GOOD_FOR => {}
                Standing::OnTrial(since) if since.elapsed() < LONGEST_TRIAL => turn = Ok(Some(since + LONGEST_TRIAL)),
                _ => *standing = Standing::OnTrial(Instant::now()),
            }
            false
        });
        let Some(trial_ends) = turn? else { return Ok(()) };
        if Instant::now() >= give_up {
            return Err(Fault::unreachable("its server does not answer the calls for other machines"));
        }
        let _ = timeout_at(trial_ends, changes.changed()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn fifty_machines_that_share_a_wrong_password_send_it_once() {
        let folder = tempfile::tempdir().unwrap();
        let logins = Logins::load(Store::open(&folder.path().join("db")).unwrap()).await.unwrap();
        let sent = AtomicUsize::new(0);
        let log_in = async |outcome: Result<(), Fault>| {
            sent.fetch_add(1, Ordering::Relaxed);
            tokio::task::yield_now().await;
            outcome
        };
        let (wrong, right) = (Sha256([1; 32]), Sha256([2; 32]));
        let answers = join_all((0..50).map(|_| logins.guard(wrong, log_in(Err(Fault::login_refused("no")))))).await;
        assert!(answers.iter().all(|answer| answer.as_ref().is_err_and(|fault| fault.kind == FaultKind::LoginRefused)));
        assert_eq!(sent.swap(0, Ordering::Relaxed), 1);
        join_all((0..50).map(|_| logins.guard(right, log_in(Ok(()))))).await;
        assert_eq!(sent.into_inner(), 50);
    }
}
