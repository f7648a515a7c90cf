//! Keeps one task running for the work that each machine's record calls for, and minds deadlines.
//!
//! It holds nothing that the records do not, so after a restart it simply starts again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_core::{
    lifecycle::{Departure, Input, SeatInput, State, Work},
    name::MachineName,
};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    app::App,
    cluster,
    config::{Access, Machine},
    install, openshift, steps,
    tracker::declared,
};

const SWEEP: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);
/// For a system that muster has stopped expecting.
const SLOW_RETRY: Duration = Duration::from_secs(15);

#[derive(PartialEq)]
enum Job {
    Tick,
    Work(Work),
    /// Beside the others, since it goes on while the machine netboots.
    Leave(Departure),
}

struct Task {
    /// Of the cluster that the machine was in when the task began.
    access: Option<Access>,
    job: Job,
    handle: AbortOnDropHandle<()>,
}

type Running = HashMap<MachineName, Task>;

pub async fn run(app: App) {
    let mut running: [Running; 2] = Default::default();
    let mut changes = app.tracker.changes();
    let mut sweep = interval(SWEEP);
    sweep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = sweep.tick() => {
                let machines = &app.config().machines;
                // Other edits leave a try under way alone, and the next try goes by them.
                for tasks in &mut running {
                    tasks.retain(|name, task| machines.get(name).is_some_and(|now| access(now) == task.access.as_ref()));
                }
                machines.values().for_each(|machine| review(&app, machine, &mut running));
            }
            Ok(()) = changes.changed() => {
                for machine in app.tracker.take_changed().iter().filter_map(|name| app.machine(name.as_str())) {
                    review(&app, &machine, &mut running);
                }
            }
        }
    }
}

fn review(app: &App, machine: &Arc<Machine>, [working, leaving]: &mut [Running; 2]) {
    let (record, clock) = (app.tracker.record(&machine.name), app.tracker.clock());
    let wanted =
        if record.is_due(&declared(machine), clock) { Some(Job::Tick) } else { record.work(clock.now).map(Job::Work) };
    keep_running(app, machine, wanted, working);
    keep_running(app, machine, record.departure(clock.now).map(Job::Leave), leaving);
}

fn keep_running(app: &App, machine: &Arc<Machine>, wanted: Option<Job>, running: &mut Running) {
    let Some(wanted) = wanted else {
        running.remove(&machine.name);
        return;
    };
    if running.get(&machine.name).is_some_and(|task| task.job == wanted && !task.handle.is_finished()) {
        return;
    }
    let (app, name) = (app.clone(), machine.name.clone());
    let handle = AbortOnDropHandle::new(match &wanted {
        Job::Tick if app.tracker.record(&name).state == State::Joining => tokio::spawn(async move {
            record_input(&app, &name, Input::TickWithLog(cluster::last_log_lines(&app, &name).await)).await
        }),
        Job::Tick => tokio::spawn(async move { record_input(&app, &name, Input::Tick).await }),
        Job::Work(work) => tokio::spawn(persevere(app, name, work.clone())),
        Job::Leave(departure) => tokio::spawn(leave(app, name, departure.clone())),
    });
    running.insert(machine.name.clone(), Task { access: access(machine).cloned(), job: wanted, handle });
}

fn access(machine: &Machine) -> Option<&Access> {
    machine.membership.as_ref().map(|membership| &membership.cluster.access)
}

/// Ends by being dropped, once the record calls for something else.
async fn persevere(app: App, name: MachineName, work: Work) {
    let pause = if matches!(work, Work::FindSystem { given_up: true, .. }) { SLOW_RETRY } else { RETRY };
    while let Some(machine) = app.machine(name.as_str()) {
        let outcome = match &work {
            Work::Deliver(delivery) => Some(install::deliver(&app, &machine, delivery).await),
            Work::Trigger { runtime } => install::trigger(&app, &machine, runtime).await,
            Work::FindSystem { system, .. } => Some(install::find_system(&app, &machine, system).await),
            Work::Step { system, current } => Some(steps::follow(&app, &machine, system, current).await),
            Work::Join { system } if machine.openshift().is_some() => {
                Some(openshift::join(&app, &machine, system).await)
            }
            Work::Join { system } => Some(cluster::join(&app, &machine, system).await),
        };
        if let Some(outcome) = outcome {
            record_input(&app, &name, Input::Worked { work: Box::new(work.clone()), outcome }).await;
        }
        sleep(pause).await;
    }
}

/// Ends as [`persevere`] does.
async fn leave(app: App, name: MachineName, departure: Departure) {
    while let Some(machine) = app.machine(name.as_str()) {
        let end = cluster::depart(&app, &machine, &departure).await;
        record_input(&app, &name, Input::Seat(SeatInput::Departed { departure: departure.clone(), end })).await;
        sleep(RETRY).await;
    }
}

async fn record_input(app: &App, name: &MachineName, input: Input) {
    let Some(machine) = app.machine(name.as_str()) else { return };
    if let Err(error) = app.tracker.apply(&machine, input).await {
        error.log(&machine.name);
        sleep(SLOW_RETRY).await;
    }
}
