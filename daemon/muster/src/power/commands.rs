//! What an operator or a Redfish client asks for.

use std::sync::Arc;

use muster_core::{
    lifecycle::{Action, Input, PowerInput, State, Switcher},
    name::MachineName,
    power::{Boot, Button, PowerState, Reading},
};

use super::{Fault, Session, Subject, detached};
use crate::{
    app::App,
    config::{Bmc, Machine},
    tracker::{ApplyError, declared},
};

#[derive(Debug, Clone, Copy)]
pub struct Command {
    pub action: Action,
    /// Set just before it is switched on.
    pub boot: Option<Boot>,
    pub by: Switcher,
    /// Even during an install.
    pub force: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum PowerError {
    #[error("it has no `bmc`; give it one")]
    NoBmc,
    #[error(
        "it is {1}, and a loss of power would spoil that; `muster wait {0} --for done` waits, and `--force` does not"
    )]
    AtWork(MachineName, &'static str),
    #[error("{0} wants it off, and would switch it off again; change that first")]
    WantedOff(String),
    #[error("it has been switched off meanwhile")]
    Overruled,
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Apply(#[from] ApplyError),
}

fn subject(machine: &Machine) -> Result<Subject, PowerError> {
    machine.bmc.as_ref().map(|_| Subject::Machine(machine.name.clone())).ok_or(PowerError::NoBmc)
}

/// Asks the BMC, also while something else is being done through it.
pub async fn read(app: &App, machine: &Machine) -> Result<Reading, PowerError> {
    let mut session = Session::only_reading(app, &subject(machine)?)?;
    detached(async move {
        let reading = session.state().await;
        Ok(session.end(reading).await?)
    })
    .await
}

/// Lets a password that was refused be sent once more.
pub async fn retry_login(app: &App, machine: &Machine) -> Result<(), PowerError> {
    Session::only_reading(app, &subject(machine)?)?.forgive_login().await
}

/// The same for the Ironic of leases, which has no machine that a command could name.
pub async fn retry_login_of_node(app: &App, bmc: Bmc) -> Result<(), PowerError> {
    Session::only_reading(app, &Subject::Node(Arc::new(bmc)))?.forgive_login().await
}

pub async fn set_boot(app: &App, machine: &Machine, boot: Boot) -> Result<(), PowerError> {
    let (app, subject) = (app.clone(), subject(machine)?);
    detached(async move {
        let mut session = Session::begin(&app, &subject).await?;
        let outcome = session.set_boot(boot).await;
        Ok(session.end(outcome).await?)
    })
    .await
}

/// Waits until it has taken effect, but for a shutdown. Gives the state then.
pub async fn command(app: &App, machine: &Arc<Machine>, command: Command) -> Result<Reading, PowerError> {
    let (app, machine, subject) = (app.clone(), machine.clone(), subject(machine)?);
    let Command { action, by, .. } = command;
    let may_cut = {
        let (app, machine) = (app.clone(), machine.clone());
        move || check_may_cut(&app, &machine, command)
    };
    may_cut()?;
    let before = subject.situation(&app);
    if action.ends() == PowerState::On && before.wanted == Some(PowerState::Off) && !before.is_in_install {
        let holder = app.power.claim(&machine.name).map(|(holder, _)| holder).filter(|_| machine.power.is_none());
        return Err(PowerError::WantedOff(holder.unwrap_or_else(|| "its `power` in the configuration".to_owned())));
    }
    detached(async move {
        let applied = app.tracker.apply(&machine, Input::Power(PowerInput::Commanded { action, by })).await?;
        let new_hold = applied.record.power.held_off.filter(|_| before.held_off.is_none());
        if action.ends() == PowerState::Off {
            app.power.switch(&subject).offs.send_replace(());
        }
        let mut session = Session::begin(&app, &subject).await?;
        let outcome = carry_out(&mut session, command, &|| may_cut().is_ok()).await;
        // A peer that fences must be able to count on the hold, whatever it was told.
        if let Some(hold) = new_hold.filter(|_| outcome.is_err() && !session.has_pressed && by == Switcher::Operator) {
            let _ = session.record(PowerInput::NotSent(hold.at)).await;
        }
        session.end(outcome).await?.ok_or_else(|| may_cut().err().unwrap_or(PowerError::Overruled))
    })
    .await
}

/// For one that another program is about to switch on, so nothing holds it off.
pub async fn leave_off(app: &App, machine: &Machine) -> Result<(), PowerError> {
    let (app, subject) = (app.clone(), subject(machine)?);
    detached(async move {
        let mut session = Session::begin(&app, &subject).await?;
        let off = Command { action: Action::Off, boot: None, by: Switcher::Cluster, force: true };
        let outcome = carry_out(&mut session, off, &|| true).await;
        Ok(session.end(outcome).await.map(drop)?)
    })
    .await
}

fn check_may_cut(app: &App, machine: &Machine, command: Command) -> Result<(), PowerError> {
    let work = work_under_way(app, machine).filter(|_| command.action != Action::On && !command.force);
    work.map_or(Ok(()), |work| Err(PowerError::AtWork(machine.name.clone(), work)))
}

/// What a loss of power would spoil, to follow "it is".
pub fn work_under_way(app: &App, machine: &Machine) -> Option<&'static str> {
    let record = app.tracker.record(&machine.name);
    record.is_at_work(&declared(machine)).then(|| match record.state {
        _ if record.must_leave_first() => "leaving its cluster",
        State::Installed => "at its post-install steps",
        State::Failed => "perhaps still installing",
        state => state.name(),
    })
}

/// `None` where it has ceased to be due.
async fn carry_out(
    session: &mut Session,
    Command { action, boot, by, .. }: Command,
    may_cut: &(dyn Fn() -> bool + Sync),
) -> Result<Option<Reading>, Fault> {
    let reading = if action == Action::On { session.steady_state().await? } else { session.state_to_cut().await? };
    let is_restart = action == Action::Cycle && reading != Reading::Off;
    if is_restart {
        session.record(PowerInput::Cycling).await?;
    }
    let is_done = match action {
        Action::On => true,
        _ if reading == Reading::Off => true,
        Action::Shutdown => session.press(Button::Shutdown, may_cut).await?,
        Action::Off | Action::Cycle => session.switch(PowerState::Off, may_cut).await?,
    };
    if !is_done {
        return Ok(None);
    }
    if action.ends() == PowerState::On {
        let is_on = action == Action::On && reading == Reading::On;
        // A Redfish client paces itself, and gives up early.
        if !is_on && by == Switcher::Operator {
            session.stagger().await?;
        }
        let mut unset = None;
        if let Some(boot) = boot {
            match session.set_boot(boot).await {
                Err(fault) if is_restart => unset = Some(fault),
                other => other?,
            }
        }
        let (app, subject) = (session.app.clone(), session.subject.clone());
        if !is_on && !session.switch(PowerState::On, &|| subject.situation(&app).held_off.is_none()).await? {
            return Ok(None);
        }
        // Left to the keeper, the on that a cycle is owed would undo a fencing that comes first.
        if is_restart {
            session.record(PowerInput::LeftOn).await?;
        }
        if let Some(fault) = unset {
            return Err(Fault::new(
                fault.kind,
                format!("it is restarted, and boots as its boot order has it: {fault}"),
            ));
        }
    }
    Ok(Some(match reading {
        _ if action == Action::Shutdown => reading,
        // Ironic knows a new node's power only once it has switched it.
        Reading::Unknown => session.state().await?,
        _ => action.ends().into(),
    }))
}
