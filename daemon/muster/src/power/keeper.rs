//! Keeps a task for each machine that is to be started, or whose power is wanted on or off.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use muster_core::{
    lifecycle::{Input, PowerInput, StartStage},
    power::{Button, PowerState, Reading, Situation},
};
use tokio::{sync::watch, time::sleep};
use tracing::info;

use super::{Fault, Session, Subject, locked, start, subject::Key};
use crate::{app::App, config::Bmc};

/// A room that boots changes records all the time.
const BETWEEN_SWEEPS: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(2);

/// Any change in it has the task look at once.
#[derive(PartialEq)]
struct Duty {
    subject: Subject,
    bmc: Arc<Bmc>,
    situation: Situation,
    start: Option<StartStage>,
    leased_since: Option<Timestamp>,
    interval: Duration,
}

pub async fn look_after(app: App) {
    let (mut records, mut config, mut claims) =
        (app.tracker.changes(), app.config_changes(), app.power.claims.subscribe());
    let mut tasks: HashMap<Key, watch::Sender<Duty>> = HashMap::new();
    loop {
        let duties = duties(&app).await;
        // A task ends by itself once its sender is gone, so that it leaves nothing half done.
        tasks.retain(|key, _| duties.contains_key(key));
        for (key, duty) in duties {
            match tasks.get(&key) {
                Some(task) if *task.borrow() == duty => {}
                Some(task) => drop(task.send_replace(duty)),
                None => {
                    let (task, duty) = watch::channel(duty);
                    tokio::spawn(attend(app.clone(), duty));
                    tasks.insert(key, task);
                }
            }
        }
        forget_the_gone(&app);
        sleep(BETWEEN_SWEEPS).await;
        tokio::select! {
            _ = records.changed() => {}
            _ = config.changed() => {}
            _ = claims.changed() => {}
        }
    }
}

async fn duties(app: &App) -> HashMap<Key, Duty> {
    let (config, claims) = (app.config(), app.power.claims.borrow().clone());
    let mut subjects: Vec<_> = claims.values().map(|claim| (claim.subject.clone(), None)).collect();
    for machine in config.machines.values() {
        let start = app.tracker.record(&machine.name).due_start();
        if machine.bmc.is_none() && start.is_some() {
            let withdrawn = app.tracker.apply(machine, Input::Power(PowerInput::NoStart)).await;
            withdrawn.err().inspect(|error| error.log(&machine.name));
        } else if start.is_some() || machine.power.is_some() {
            subjects.push((Subject::Machine(machine.name.clone()), start));
        }
    }
    let duty = |(subject, start): (Subject, _)| {
        let (key, bmc, situation) = (subject.key(), subject.bmc(app)?, subject.situation(app));
        let leased_since = claims.get(&key).map(|claim| claim.since);
        Some((key, Duty { subject, bmc, situation, start, leased_since, interval: config.pace.interval }))
    };
    subjects.into_iter().filter_map(duty).collect()
}

fn forget_the_gone(app: &App) {
    let config = app.config();
    locked(&app.power.switches).retain(|key, switch| {
        let is_declared =
            matches!(key, Key::Machine(name) if config.machines.get(name).is_some_and(|it| it.bmc.is_some()));
        is_declared || Arc::strong_count(switch) > 1 || switch.status.receiver_count() > 0
    });
}

async fn attend(app: App, mut duty: watch::Receiver<Duty>) {
    let mut retry = FIRST_RETRY;
    loop {
        let subject = duty.borrow_and_update().subject.clone();
        let (switch, interval) = (app.power.switch(&subject), app.config().pace.interval);
        let may_pass = look(&app, &subject).await.is_err_and(|fault| fault.kind.may_pass());
        let pause = if may_pass { retry.min(interval) } else { interval };
        retry = if may_pass { pause * 2 } else { FIRST_RETRY };
        tokio::select! {
            biased;
            changed = duty.changed() => if changed.is_err() { return },
            () = switch.nudge.notified() => {}
            () = sleep(pause) => {}
        }
    }
}

async fn look(app: &App, subject: &Subject) -> Result<(), Fault> {
    let mut session = Session::begin(app, subject).await?;
    let outcome = match subject {
        Subject::Machine(name) if app.tracker.record(name).due_start().is_some() => {
            start::attempt(&mut session, name).await
        }
        _ if subject.situation(app).wanted.is_some() => keep(&mut session).await,
        _ => return Ok(()),
    };
    session.end(outcome).await
}

async fn keep(session: &mut Session) -> Result<(), Fault> {
    let (app, subject) = (session.app.clone(), session.subject.clone());
    let reading = session.steady_state().await?;
    let Some(wanted) = subject.situation(&app).calls_for(reading) else { return Ok(()) };
    // An order that comes meanwhile switches it on itself, with its boot device set.
    let has_start = || subject.machine(&app).is_some_and(|it| app.tracker.record(&it.name).due_start().is_some());
    let is_due = || subject.situation(&app).calls_for(reading) == Some(wanted) && !has_start();
    if wanted == PowerState::On {
        session.stagger().await?;
    }
    let is_switched = wanted == PowerState::Off && shut_down(session, &is_due).await?;
    if (is_switched || session.switch(wanted, &is_due).await?) && reading != Reading::Unknown {
        session.record(PowerInput::Kept(wanted)).await?;
        if matches!(subject, Subject::Node(_)) {
            info!(stage = "power", "switched {subject} {wanted}, as its lease wants");
        }
    }
    Ok(())
}

/// Tells whether it has gone off.
async fn shut_down(session: &mut Session, is_due: &(dyn Fn() -> bool + Sync)) -> Result<bool, Fault> {
    let limit = session.app.config().pace.soft_off;
    if limit.is_zero() || session.press(Button::Shutdown, is_due).await != Ok(true) {
        return Ok(false);
    }
    Ok(session.watch(limit, |reading| reading == Reading::Off || !is_due()).await? == Reading::Off)
}
