//! What clients do to a system, done through the machine's own driver.

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use muster_core::{
    lifecycle::{Action, Switcher},
    name::MachineName,
    power::{Boot, BootDevice, FaultKind, PowerState, Reading},
};
use serde::{Deserialize, Serialize};
use tokio::{sync::Semaphore, task::JoinHandle, time::timeout};
use tracing::{info, warn};

use super::{
    boot_override::{Change, Mode, Override},
    refusal::Refusal,
};
use crate::{
    app::App,
    config::{BootMode, Machine, Protocol},
    power::{self, Command, PowerError},
};

/// Of each kind for one machine, so that a BMC that hangs gathers no crowd, and reads leave room for a fencing.
const MOST_WAITING: usize = 16;
/// A reset that takes longer goes on after its answer, and the client sees its end in the power state.
const RESET_ANSWERED_WITHIN: Duration = Duration::from_secs(10);
const TOO_SLOW: Refusal = Refusal::Unavailable("the machine's BMC is slow to answer");

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum ResetType {
    On,
    ForceOn,
    ForceOff,
    GracefulShutdown,
    ForceRestart,
    PowerCycle,
}

impl ResetType {
    pub const ALL: [Self; 6] =
        [Self::On, Self::ForceOn, Self::ForceOff, Self::GracefulShutdown, Self::ForceRestart, Self::PowerCycle];

    fn action(self) -> Action {
        match self {
            Self::On | Self::ForceOn => Action::On,
            Self::ForceOff => Action::Off,
            Self::GracefulShutdown => Action::Shutdown,
            Self::ForceRestart | Self::PowerCycle => Action::Cycle,
        }
    }
}

#[derive(Default)]
pub struct Systems(Mutex<HashMap<MachineName, Arc<Kept>>>);

struct Kept {
    boot: Mutex<Override>,
    reads: Arc<Semaphore>,
    boot_changes: Arc<Semaphore>,
    resets: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct System {
    app: App,
    pub machine: Arc<Machine>,
    kept: Arc<Kept>,
}

impl Systems {
    pub fn get(&self, app: &App, machine: Arc<Machine>) -> System {
        let (mut all, config) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), app.config());
        all.retain(|name, _| config.machines.contains_key(name));
        let kept = all.entry(machine.name.clone()).or_insert_with(|| {
            let [reads, boot_changes, resets] = [(); 3].map(|()| Arc::new(Semaphore::new(MOST_WAITING)));
            Arc::new(Kept { boot: Mutex::default(), reads, boot_changes, resets })
        });
        System { app: app.clone(), machine, kept: kept.clone() }
    }
}

impl System {
    pub fn boot(&self) -> MutexGuard<'_, Override> {
        self.kept.boot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` where muster does not know it.
    pub fn mode(&self) -> Option<Mode> {
        let configured = match self.machine.bmc.as_ref().map(|bmc| &bmc.protocol) {
            Some(Protocol::Ipmi(ipmi)) => ipmi.boot_mode,
            _ => self.machine.vm.as_ref().map(|vm| vm.firmware),
        };
        let record = self.app.tracker.record(&self.machine.name);
        let seen = BootMode::WORDS.iter().find(|(word, _)| record.facts.iter().any(|facts| facts.firmware == *word));
        configured
            .or(seen.map(|(_, mode)| *mode))
            .map(|mode| if mode == BootMode::Uefi { Mode::Uefi } else { Mode::Legacy })
    }

    pub async fn power_state(&self) -> Result<&'static str, Refusal> {
        let Self { app, machine, .. } = self.clone();
        let reading = spawn(&self.kept.reads, async move { Ok(power::read(&app, &machine).await?) })?;
        match reading.await.unwrap_or(Err(TOO_SLOW))? {
            Reading::On => Ok("On"),
            Reading::Off => Ok("Off"),
            // Ironic would take `PoweringOff` for off.
            Reading::Changing => Ok("PoweringOn"),
            Reading::Unknown => Err(Refusal::Unavailable("the machine's BMC cannot tell its power")),
        }
    }

    pub async fn reset(&self, kind: ResetType, peer: Ipv4Addr) -> Result<(), Refusal> {
        let system = self.clone();
        let work = spawn(&self.kept.resets, async move {
            system.logged(peer, &format!("{kind:?}"), system.carry_out(kind.action())).await
        })?;
        timeout(RESET_ANSWERED_WITHIN, work).await.map_or(Ok(()), |ended| ended.unwrap_or(Err(TOO_SLOW)))
    }

    /// The override is given again just before the start, as IPMI forgets it after a minute.
    async fn carry_out(&self, action: Action) -> Result<(), Refusal> {
        let wanted = *self.boot();
        let mut boot = wanted.boot().filter(|_| action.ends() == PowerState::On);
        if boot.is_some() && action == Action::On && power::read(&self.app, &self.machine).await? == Reading::On {
            boot = None;
        }
        // A fencing cannot wait for an install.
        power::command(&self.app, &self.machine, Command { action, boot, by: Switcher::Peer, force: true }).await?;
        let mut kept = self.boot();
        if boot.is_some_and(|boot| boot.once) && *kept == wanted {
            *kept = Override::default();
        }
        Ok(())
    }

    /// The driver gets it at once too, for a restart that does not come through here.
    pub async fn change_boot(&self, change: Change, peer: Ipv4Addr) -> Result<(), Refusal> {
        if change.mode.is_some_and(|mode| Some(mode) != self.mode()) {
            return Err(Refusal::Value("muster cannot change a machine's boot mode".to_owned()));
        }
        if change.target.is_none() && change.enabled.is_none() {
            return Ok(());
        }
        let system = self.clone();
        let work = spawn(&self.kept.boot_changes, async move {
            let former = *system.boot();
            let wanted = former.with(&change);
            let set = |boot| power::set_boot(&system.app, &system.machine, boot);
            let work = async {
                match (wanted.boot(), former.boot()) {
                    (Some(boot), _) => set(boot).await?,
                    // No driver can withdraw one, but this takes its place and then lapses.
                    (None, Some(Boot { device: BootDevice::Network, .. })) => {
                        match set(Boot { device: BootDevice::Disk, once: true }).await {
                            Err(PowerError::Fault(fault)) if fault.kind == FaultKind::Unsupported => {}
                            other => other?,
                        }
                    }
                    (None, _) => {}
                }
                *system.boot() = wanted;
                Ok(())
            };
            system.logged(peer, &format!("the boot override {:?}, {:?}", wanted.target, wanted.enabled), work).await
        })?;
        work.await.unwrap_or(Err(TOO_SLOW))
    }

    async fn logged(
        &self,
        peer: Ipv4Addr,
        what: &str,
        work: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<(), Refusal> {
        let machine = &self.machine.name;
        info!(%machine, stage = "power", anew = true, "the Redfish client at {peer} asks for {what}");
        work.await.inspect_err(|why| warn!(%machine, stage = "power", "cannot give {peer} {what}: {why}"))
    }
}

/// It goes on when its client hangs up, and keeps its place in `queue` until it ends.
fn spawn<T: Send + 'static>(
    queue: &Arc<Semaphore>,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<JoinHandle<T>, Refusal> {
    let place = queue.clone().try_acquire_owned().map_err(|_| TOO_SLOW)?;
    Ok(tokio::spawn(async move {
        let _place = place;
        work.await
    }))
}
