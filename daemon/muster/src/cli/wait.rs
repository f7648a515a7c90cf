//! `muster wait`, and `install --follow`.

use std::{collections::HashMap, str::FromStr, time::Duration};

use anyhow::{anyhow, bail};
use muster_core::{lifecycle::State, name::MachineName};
use tokio::time::{Instant, sleep};

use super::{
    board::Board,
    client::{Client, ClientError, RECONNECT},
    output,
    selection::Selection,
};
use crate::api::{MachineView, RescueView};

/// For more, one list of all is less work than a request for each.
const MOST_ASKED_SINGLY: usize = 16;
const BETWEEN_LISTS: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub(super) enum Goal {
    State(State),
    /// The rescue system takes SSH.
    Rescue,
    /// It waits in its installer, as `install --hold` has it do.
    Held,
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

struct Deadline(Option<Instant>);

impl Deadline {
    fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    fn has_passed(&self) -> bool {
        self.0.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

pub(super) struct Followed {
    /// As last seen, in the order given.
    pub machines: Vec<MachineView>,
    pub verdict: anyhow::Result<()>,
}

/// Ends at the first failure.
pub(super) async fn wait(
    client: &Client,
    selection: &Selection,
    goal: Goal,
    timeout: Option<Duration>,
) -> anyhow::Result<()> {
    let deadline = Deadline::after(timeout);
    let machines = match goal {
        Goal::State(State::Discovered) => first_sight(client, selection, &deadline).await?,
        _ => selection.declared(client).await?,
    };
    let board = Board::new(&machines, false);
    let Followed { machines, verdict } =
        Watch { client, goal, deadline, board, outlasts_failures: false }.run(machines).await?;
    output::json(&machines)?;
    verdict
}

/// Stays with the others when one fails.
pub(super) async fn follow(
    client: &Client,
    machines: Vec<MachineView>,
    goal: Goal,
    timeout: Option<Duration>,
) -> anyhow::Result<Followed> {
    let (deadline, board) = (Deadline::after(timeout), Board::new(&machines, true));
    Watch { client, goal, deadline, board, outlasts_failures: true }.run(machines).await
}

async fn first_sight(client: &Client, selection: &Selection, deadline: &Deadline) -> anyhow::Result<Vec<MachineView>> {
    loop {
        match selection.with_discovered(client).await {
            Ok(machines) if !machines.is_empty() => return Ok(machines),
            Err(error) if !(selection.has_only_macs() && matches!(error, ClientError::Refused(_))) => {
                return Err(error.into());
            }
            _ if deadline.has_passed() => bail!("timed out; {} has not been seen", selection.in_words()),
            _ => sleep(RECONNECT).await,
        }
    }
}

struct Watch<'a> {
    client: &'a Client,
    goal: Goal,
    deadline: Deadline,
    board: Board,
    outlasts_failures: bool,
}

impl Watch<'_> {
    async fn run(mut self, mut machines: Vec<MachineView>) -> anyhow::Result<Followed> {
        let lapses = Vec::from_iter(machines.iter().map(|machine| machine.lapsed_order.clone()));
        let (mut waiting, mut failures) = (Vec::from_iter(0..machines.len()), Vec::new());
        loop {
            waiting.retain(|&index| {
                let machine = &machines[index];
                let arrival = match machine.lapsed_order.as_ref().filter(|_| machine.lapsed_order != lapses[index]) {
                    // Otherwise the state that the machine falls back to would pass for the order's success.
                    Some(lapse) => Err(anyhow!(
                        "the order of {} {}",
                        machine.name,
                        if lapse.expired { "has expired" } else { "was cancelled" }
                    )),
                    None => has_arrived(machine, self.goal),
                };
                match &arrival {
                    Ok(false) => self.board.show(index, machine),
                    Ok(true) if matches!(self.goal, Goal::Rescue) => {
                        self.board.end(index, machine, Some("in the rescue system"))
                    }
                    Ok(true) => self.board.end(index, machine, Some(machine.state.name())),
                    Err(_) => self.board.end(index, machine, None),
                }
                !arrival.unwrap_or_else(|failure| {
                    failures.push(failure.to_string());
                    true
                })
            });
            let gives_up = !failures.is_empty() && !self.outlasts_failures;
            if !waiting.is_empty() && !gives_up && self.deadline.has_passed() {
                let late = waiting.drain(..).map(|index| &machines[index]);
                let lines = Vec::from_iter(late.map(|it| format!("{} is still {}: {}", it.name, it.state, it.status)));
                failures.push(format!("timed out; {}", lines.join("\n")));
            }
            if waiting.is_empty() || gives_up {
                let verdict = if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\n"))) };
                return Ok(Followed { machines, verdict });
            }
            self.refresh(&mut machines, &waiting).await?;
        }
    }

    async fn refresh(&self, machines: &mut [MachineView], waiting: &[usize]) -> anyhow::Result<()> {
        let is_long = waiting.len() > MOST_ASKED_SINGLY;
        sleep(if is_long { BETWEEN_LISTS } else { RECONNECT }).await;
        let all: Vec<MachineView> =
            if is_long { self.client.get("/v1/machines").await.unwrap_or_default() } else { Vec::new() };
        let mut listed: HashMap<MachineName, _> =
            all.into_iter().map(|machine| (machine.name.clone(), machine)).collect();
        for &index in waiting {
            let machine = &mut machines[index];
            let latest = match listed.remove(&machine.name) {
                Some(latest) => Ok(latest),
                None => self.client.machine(&machine.name).await,
            };
            match latest {
                Err(error) if error.may_be_a_restart() => machine.status = error.to_string(),
                latest => *machine = latest?,
            }
        }
        Ok(())
    }
}

fn has_arrived(machine: &MachineView, goal: Goal) -> anyhow::Result<bool> {
    let name = &machine.name;
    let goal = match (goal, machine.rescue) {
        (Goal::State(state), _) => state,
        (Goal::Held, _) => State::AwaitingInstall,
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
