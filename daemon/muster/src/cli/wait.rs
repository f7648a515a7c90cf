//! `muster wait`.

use std::{collections::HashSet, str::FromStr, time::Duration};

use anyhow::bail;
use muster_core::{lifecycle::State, mac::MacAddr, name::MachineName};
use tokio::time::{Instant, sleep};

use super::{
    client::{Client, ClientError, RECONNECT},
    output,
};
use crate::api::{MachineView, RescueView};

#[derive(Debug, Clone, Copy)]
pub(super) enum Goal {
    State(State),
    /// The rescue system takes SSH.
    Rescue,
    Done,
}

impl FromStr for Goal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "done" => Ok(Self::Done),
            "rescue" => Ok(Self::Rescue),
            _ => text.parse().map(Self::State).map_err(|unknown| format!("{unknown}; `done` is the last that applies")),
        }
    }
}

pub(super) async fn wait(
    client: &Client,
    names: &[MachineName],
    goal: Goal,
    timeout: Option<Duration>,
) -> anyhow::Result<()> {
    let give_up = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let is_late = || give_up.is_some_and(|give_up| Instant::now() >= give_up);
    let mut waiting = Vec::new();
    for name in names {
        waiting.push(loop {
            let may_appear = matches!(goal, Goal::State(State::Discovered)) && name.as_str().parse::<MacAddr>().is_ok();
            match client.machine(name).await {
                Err(ClientError::Refused(_)) if may_appear && is_late() => bail!("timed out; {name} has not been seen"),
                Err(ClientError::Refused(_)) if may_appear => sleep(RECONNECT).await,
                machine => break machine?,
            }
        });
    }
    let mut told = HashSet::new();
    loop {
        let mut unfinished = Vec::new();
        for machine in waiting {
            if has_arrived(&machine, goal)? {
                let place = if matches!(goal, Goal::Rescue) { "in the rescue system" } else { machine.state.name() };
                // The exit status is what counts, whether or not anyone reads this.
                let _ = output::line(&format!("{} is {place}", machine.name));
            } else {
                let is_held =
                    matches!(machine.state, State::AwaitingInstall | State::Joining) && machine.deadline.is_none();
                // Each member waits a moment for its turn, before a reason is known.
                let has_reason = machine.state != State::Joining || machine.status.contains(':');
                let is_unreachable =
                    machine.state == State::Pending && machine.power.iter().any(|it| it.fault.is_some());
                if (is_unreachable || is_held && has_reason)
                    && told.insert((machine.name.clone(), machine.status.clone()))
                {
                    eprintln!("{} is held: {}", machine.name, machine.status);
                }
                unfinished.push(machine);
            }
        }
        waiting = unfinished;
        if waiting.is_empty() {
            return Ok(());
        }
        if is_late() {
            let lines: Vec<_> =
                waiting.iter().map(|late| format!("{} is still {}: {}", late.name, late.state, late.status)).collect();
            bail!("timed out; {}", lines.join("\n"));
        }
        sleep(RECONNECT).await;
        for machine in &mut waiting {
            refresh(client, machine).await?;
        }
    }
}

fn has_arrived(machine: &MachineView, goal: Goal) -> anyhow::Result<bool> {
    let name = &machine.name;
    let goal = match (goal, machine.rescue) {
        (Goal::State(state), _) => state,
        (Goal::Done, _) if machine.cluster.is_some() => State::Joined,
        (Goal::Done, _) if machine.failure.is_none() && !machine.steps_left.is_empty() => return Ok(false),
        (Goal::Done, _) => State::Installed,
        (Goal::Rescue, Some(rescue)) => return Ok(rescue == RescueView::Ready),
        (Goal::Rescue, None) => bail!("{name} is to boot no rescue system; run `muster boot {name} --once rescue`"),
    };
    if goal == State::Discovered {
        return Ok(true);
    }
    if machine.state.has_reached(goal) {
        return Ok(true);
    }
    if let Some(failure) = &machine.failure {
        bail!("{name} {failure}{}", failure.log.iter().map(|line| format!("\n  {line}")).collect::<String>());
    }
    if matches!(goal, State::Joining | State::Joined) && machine.cluster.is_none() {
        bail!("{name} is in no cluster, so it will never be {goal}; wait for `installed` or `done`");
    }
    Ok(false)
}

async fn refresh(client: &Client, machine: &mut MachineView) -> anyhow::Result<()> {
    let latest = match client.machine(&machine.name).await {
        Err(error) if error.may_be_a_restart() => {
            machine.status = error.to_string();
            return Ok(());
        }
        latest => latest?,
    };
    // Otherwise the state that the machine falls back to would pass for the order's success.
    if let Some(lapse) = latest.lapsed_order.as_ref().filter(|_| latest.lapsed_order != machine.lapsed_order) {
        bail!("the order of {} {}", latest.name, if lapse.expired { "has expired" } else { "was cancelled" });
    }
    *machine = latest;
    Ok(())
}
