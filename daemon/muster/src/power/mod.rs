//! Switching machines on and off.
//!
//! `drivers` make single requests. A [`Session`] makes a series of them, and is what `commands`, `start` and
//! `keeper` use. No lock is shared between machines, so a BMC that hangs holds up only its own.

mod commands;
pub mod drivers;
mod ironic_node;
mod keeper;
mod leases;
mod logins;
mod session;
mod stagger;
mod start;
mod stop;
mod subject;
mod switch;
mod vm;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use commands::{
    Command, PowerError, command, leave_off, read, retry_login, retry_login_of_node, set_boot, work_under_way,
};
pub use drivers::Fault;
pub use ironic_node::subject_of_node;
pub use keeper::look_after;
pub use leases::{Contested, Lease, lease};
pub use session::Session;
pub use stop::end_sessions;
pub use subject::Subject;
pub use switch::{Status, status};
use tokio::sync::watch;
pub use vm::VmSession;

use self::{leases::Claim, logins::Logins, stagger::Stagger, subject::Key, switch::Switch};
use crate::store::{Store, StoreError};

pub struct Power {
    switches: Mutex<HashMap<Key, Arc<Switch>>>,
    claims: watch::Sender<HashMap<Key, Claim>>,
    logins: Logins,
    stagger: Stagger,
    /// Held while a VM is made or removed, since VMs share networks and free ids.
    vm_changes: tokio::sync::Mutex<()>,
}

impl Power {
    pub async fn load(store: Store) -> Result<Self, StoreError> {
        let logins = Logins::load(store).await?;
        Ok(Self {
            switches: Mutex::default(),
            claims: watch::Sender::default(),
            logins,
            stagger: Stagger::default(),
            vm_changes: Default::default(),
        })
    }

    fn switch(&self, subject: &Subject) -> Arc<Switch> {
        locked(&self.switches).entry(subject.key()).or_default().clone()
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// In a task of its own: a caller that hangs up must leave no machine half restarted, and no session open.
pub async fn detached<T: Send + 'static, E: From<Fault> + Send + 'static>(
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, E> {
    tokio::spawn(work).await.unwrap_or_else(|ended| Err(Fault::failed(ended).into()))
}
