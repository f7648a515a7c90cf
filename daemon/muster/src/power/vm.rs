//! Making and removing a machine's VM, on whichever hypervisor its `bmc` names.

use std::{sync::Arc, time::Duration};

use muster_core::power::FaultKind;
use tracing::info;

use super::{
    Fault, Session, Subject,
    drivers::{Driver, Hypervisor, VmChange},
};
use crate::{
    app::App,
    config::{Machine, Vm},
};

/// Some storage writes the whole of a new disk.
const TIMEOUT: Duration = Duration::from_mins(30);

/// Nothing else switches the machine while this lasts. It must be [ended](Self::end).
pub struct VmSession {
    session: Session,
    machine: Arc<Machine>,
    vm: Vm,
}

impl VmSession {
    pub async fn begin(app: &App, machine: &Arc<Machine>) -> Result<Self, Fault> {
        let vm = machine.vm.clone().ok_or_else(|| Fault::misconfigured("it has no `vm`; give it one"))?;
        let session = Session::begin(app, &Subject::Machine(machine.name.clone())).await?;
        Ok(Self { session, machine: machine.clone(), vm })
    }

    pub async fn exists(&mut self) -> Result<bool, Fault> {
        match self.session.state().await {
            Err(fault) if fault.kind == FaultKind::NotFound => Ok(false),
            reading => reading.map(|_| true),
        }
    }

    /// What [`Self::destroy`] would remove.
    pub async fn parts(&mut self) -> Result<Vec<String>, Fault> {
        let (machine, vm) = (self.machine.clone(), self.vm.clone());
        self.session
            .call(TIMEOUT, |driver| Box::pin(async move { hypervisor(driver)?.parts(&machine, &vm).await }))
            .await
    }

    pub async fn create(&mut self) -> Result<VmChange, Fault> {
        self.change(true).await
    }

    pub async fn destroy(&mut self) -> Result<VmChange, Fault> {
        self.change(false).await
    }

    async fn change(&mut self, is_creation: bool) -> Result<VmChange, Fault> {
        let (app, machine, vm) = (self.session.app.clone(), self.machine.clone(), self.vm.clone());
        let _turn = app.power.vm_changes.lock().await;
        let change = self.session.call(TIMEOUT, |driver| {
            Box::pin(async move {
                let hypervisor = hypervisor(driver)?;
                if is_creation {
                    hypervisor.create(&machine, &vm).await
                } else {
                    hypervisor.destroy(&machine, &vm).await
                }
            })
        });
        let change = change.await?;
        if change.is_made {
            info!(machine = %self.machine.name, stage = "vm", "{} its VM", if is_creation { "made" } else { "removed" });
            app.power.switch(&self.session.subject).nudge.notify_one();
        }
        Ok(change)
    }

    /// With a last look, so that `machine show` is up to date.
    pub async fn end(mut self) {
        let reading = self.session.state().await;
        let _ = self.session.end(reading).await;
    }
}

fn hypervisor(driver: &mut dyn Driver) -> Result<&mut dyn Hypervisor, Fault> {
    driver.as_hypervisor().ok_or_else(|| Fault::unsupported("its `bmc` is not a hypervisor"))
}
