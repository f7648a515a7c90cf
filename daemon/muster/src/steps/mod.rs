//! Running post-install steps over SSH. `templates/step.sh` is the other side.

mod call;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod preparation;
mod standing;

use muster_core::{
    lifecycle::{Input, Outcome, SshTarget, Step, Try, Work},
    text::{log_tail, printable},
};

use self::{
    call::Call,
    preparation::Circumstances,
    standing::{End, Standing, State},
};
use crate::{
    app::App,
    config::Machine,
    error::chain,
    ssh::SshError,
    store::{StoreError, step_logs},
};

/// Of one try's output, from its end.
const OUTPUT_KEPT: usize = 256 << 10;
/// For what a login script prints before it.
const OUTPUT_ROOM: usize = OUTPUT_KEPT + (32 << 10);
const ANOTHER_RUNS: u32 = 75;

#[derive(Debug, thiserror::Error)]
enum Hitch {
    #[error(transparent)]
    Ssh(#[from] SshError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("an earlier step still runs on the machine")]
    Busy,
    #[error("the machine cannot run it, which takes flock, setsid, timeout and room in /var/lib: {0}")]
    Unable(String),
}

/// Returns when the try has ended, or the machine cannot be asked.
pub async fn follow(app: &App, machine: &Machine, system: &SshTarget, current: &Try) -> Outcome {
    let call = Call::new(machine, current, &circumstances(app, machine, system));
    match until_its_end(app, machine, system, current, &call).await {
        Ok((End::Status(0), _)) => Outcome::StepDone,
        Ok((end, output)) => {
            Outcome::Failed { step: Step::Setup, cause: end.in_words(current), log: log_tail(&output) }
        }
        Err(hitch) => Outcome::Trouble(call.without_secrets(&chain(&hitch))),
    }
}

fn circumstances(app: &App, machine: &Machine, system: &SshTarget) -> Circumstances {
    let config = app.config();
    let network = machine.membership.as_ref().and_then(|membership| membership.cluster.network.as_ref());
    let subnet_of = |name| app.layout.borrow().subnets.get(name).copied().or(config.networks.get(name)?.subnet);
    Circumstances {
        now: jiff::Timestamp::now(),
        domain: config.server.domain.clone(),
        address: app.present_address(machine, system).address,
        subnet: network.and_then(subnet_of),
    }
}

async fn until_its_end(
    app: &App,
    machine: &Machine,
    system: &SshTarget,
    current: &Try,
    call: &Call<'_>,
) -> Result<(End, String), Hitch> {
    let session = app.log_in(machine, &app.present_address(machine, system)).await?;
    let unable = |output: &str| Hitch::Unable(printable(&log_tail(output).pop().unwrap_or_default(), 300));
    let (mut seen, mut output, mut has_begun) = (None, String::new(), false);
    loop {
        let answer = session.run_keeping("sh", call.look(seen).as_bytes(), OUTPUT_ROOM).await?;
        let Standing { state, size, tail } =
            Standing::read(&answer.output, current.id).ok_or_else(|| unable(&answer.output))?;
        let end = match state {
            State::Unknown if has_begun => return Err(unable("it forgets what it has begun")),
            State::Unknown => {
                // Made anew, since it may tell the machine the time.
                let begin = Call::new(machine, current, &circumstances(app, machine, system)).begin();
                let Some(begin) = begin else { return Ok((End::Withdrawn, output)) };
                match session.run("sh", begin.expose().as_bytes()).await? {
                    begun if begun.status == 0 => has_begun = true,
                    begun if begun.status == ANOTHER_RUNS => return Err(Hitch::Busy),
                    begun => return Err(unable(&begun.output)),
                }
                None
            }
            State::Running => {
                withdraw_trouble(app, machine, Work::Step { system: system.clone(), current: current.clone() }).await;
                None
            }
            State::Ended(end) => Some(end),
        };
        let is_news = seen.replace(size) != Some(size);
        if is_news {
            output = tail.to_owned();
        }
        if is_news || end.is_some() {
            let is_cut = size > OUTPUT_KEPT;
            let lines = call.without_secrets(whole_lines(&output, is_cut, end.is_none()));
            let shown = if is_cut { format!("[the start is left out]\n{lines}") } else { lines };
            let log = step_logs::Update {
                machine: machine.name.clone(),
                current: current.clone(),
                end: end.map(|end| end.in_words(current)),
                output: shown.clone(),
            };
            app.store.run(move |db| step_logs::save(db, &log, jiff::Timestamp::now())).await?;
            if let Some(end) = end {
                return Ok((end, shown));
            }
        }
    }
}

async fn withdraw_trouble(app: &App, machine: &Machine, work: Work) {
    let has_trouble = app.tracker.record(&machine.name).trouble.is_some();
    // As it is declared now: a step may outlast a reload.
    if let Some(machine) = app.machine(machine.name.as_str()).filter(|_| has_trouble) {
        let _ = app.tracker.apply(&machine, Input::Worked { work: Box::new(work), outcome: Outcome::StepRuns }).await;
    }
}

/// A secret that is cut in two would not be recognised.
fn whole_lines(mut output: &str, lacks_its_start: bool, lacks_its_end: bool) -> &str {
    if lacks_its_start {
        output = output.split_once(['\n', '\r']).unwrap_or_default().1;
    }
    if lacks_its_end {
        output = output.rfind(['\n', '\r']).map_or("", |end| &output[..=end]);
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_line_is_left_out_at_either_open_end() {
        let shown =
            [(false, false), (true, false), (false, true)].map(|(start, end)| whole_lines("ret\nb\nsec", start, end));
        assert_eq!(shown, ["ret\nb\nsec", "b\nsec", "ret\nb\n"]);
    }
}
