//! Keeps one task running for the work that each machine's record calls for, and minds deadlines.
//!
//! It holds nothing that the records do not, so after a restart it simply starts again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_core::{
    lifecycle::{Input, Work},
    name::MachineName,
};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{app::App, cluster, config::Machine, error::chain, install, tracker::declared};

const SWEEP: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);
/// For a system that muster has stopped expecting.
const SLOW_RETRY: Duration = Duration::from_secs(15);

#[derive(PartialEq)]
enum Job {
    Tick,
    Work(Work),
}

struct Task {
    /// As it was declared when the task began.
    machine: Arc<Machine>,
    job: Job,
    handle: AbortOnDropHandle<()>,
}

type Running = HashMap<MachineName, Task>;

pub async fn run(app: App) {
    let mut running = Running::new();
    let mut changes = app.tracker.changes();
    let mut sweep = interval(SWEEP);
    sweep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = sweep.tick() => {
                let machines = &app.config().machines;
                running.retain(|name, task| machines.get(name).is_some_and(|now| Arc::ptr_eq(now, &task.machine)));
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

fn review(app: &App, machine: &Arc<Machine>, running: &mut Running) {
    let (record, clock) = (app.tracker.record(&machine.name), app.tracker.clock());
    let wanted =
        if record.is_due(&declared(machine), clock) { Some(Job::Tick) } else { record.work(clock.now).map(Job::Work) };
    let Some(wanted) = wanted else {
        running.remove(&machine.name);
        return;
    };
    if running.get(&machine.name).is_some_and(|task| task.job == wanted && !task.handle.is_finished()) {
        return;
    }
    let (app, own) = (app.clone(), machine.clone());
    let handle = AbortOnDropHandle::new(match &wanted {
        Job::Tick => tokio::spawn(async move { record_input(&app, &own, Input::Tick).await }),
        Job::Work(work) => tokio::spawn(persevere(app, own, work.clone())),
    });
    running.insert(machine.name.clone(), Task { machine: machine.clone(), job: wanted, handle });
}

/// Ends by being dropped, once the record calls for something else.
async fn persevere(app: App, machine: Arc<Machine>, work: Work) {
    let pause = if matches!(work, Work::FindSystem { given_up: true, .. }) { SLOW_RETRY } else { RETRY };
    loop {
        let outcome = match &work {
            Work::Deliver(delivery) => Some(install::deliver(&app, &machine, delivery).await),
            Work::Trigger { runtime } => install::trigger(&app, &machine, runtime).await,
            Work::FindSystem { system, .. } => Some(install::find_system(&app, &machine, system).await),
            Work::Join { system } => Some(cluster::join(&app, &machine, system).await),
        };
        if let Some(outcome) = outcome {
            record_input(&app, &machine, Input::Worked { work: Box::new(work.clone()), outcome }).await;
        }
        sleep(pause).await;
    }
}

async fn record_input(app: &App, machine: &Machine, input: Input) {
    if let Err(error) = app.tracker.apply(machine, input).await {
        tracing::error!("{}: cannot record its progress: {}", machine.name, chain(&error));
        sleep(SLOW_RETRY).await;
    }
}
