//! A line for each machine that is waited for: redrawn on a terminal, and elsewhere printed when it has news.

use std::{io::IsTerminal, time::Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use muster_core::lifecycle::State;

use super::output;
use crate::api::MachineView;

const STATE_WIDTH: usize = "awaiting-install".len();

pub(super) struct Board {
    began: Instant,
    name_width: usize,
    /// On a terminal.
    live: Option<(MultiProgress, Vec<ProgressBar>)>,
    /// Off a terminal: every step, and not only why a machine is held.
    tells_steps: bool,
    told: Vec<String>,
}

impl Board {
    pub fn new(machines: &[MachineView], tells_steps: bool) -> Self {
        let live = Some(MultiProgress::new())
            .filter(|lines| std::io::stderr().is_terminal() && !lines.is_hidden())
            .map(|lines| {
                let style =
                    ProgressStyle::with_template("{wide_msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
                let bars =
                    machines.iter().map(|_| lines.add(ProgressBar::no_length().with_style(style.clone()))).collect();
                (lines, bars)
            });
        let name_width = machines.iter().map(|machine| machine.name.as_str().len()).max().unwrap_or(0);
        Self { began: Instant::now(), name_width, live, tells_steps, told: vec![String::new(); machines.len()] }
    }

    pub fn show(&mut self, index: usize, machine: &MachineView) {
        if let Some((_, bars)) = &self.live {
            return bars[index].set_message(self.line(machine));
        }
        let news = format!("{} {}", machine.state, machine.activity());
        let is_news = std::mem::replace(&mut self.told[index], news.clone()) != news;
        if is_news && self.tells_steps {
            eprintln!("{}", self.line(machine));
        } else if is_news && is_held(machine) {
            eprintln!("{} is held: {}", machine.name, machine.status);
        }
    }

    /// `place` is where it has arrived, unless it has failed to.
    pub fn end(&mut self, index: usize, machine: &MachineView, place: Option<&str>) {
        // The exit status is what counts, whether or not anyone reads this.
        let tell = || place.map(|place| output::line(&format!("{} is {place}", machine.name)));
        match &self.live {
            // Above the others, so that those under way stay in sight on a short screen.
            Some((lines, bars)) => {
                bars[index].finish_and_clear();
                lines.remove(&bars[index]);
                lines.suspend(|| {
                    eprintln!("{}", self.line(machine));
                    (!std::io::stdout().is_terminal()).then(tell);
                });
            }
            None if self.tells_steps && place.is_none() => eprintln!("{}", self.line(machine)),
            None => drop(tell()),
        }
    }

    fn line(&self, machine: &MachineView) -> String {
        let state =
            output::style_of(machine.state.name()).for_stderr().apply_to(format!("{:STATE_WIDTH$}", machine.state));
        let seconds = self.began.elapsed().as_secs();
        let (name, width) = (&machine.name, self.name_width);
        format!("{name:width$}  {state}  {:3}:{:02}  {}", seconds / 60, seconds % 60, machine.activity())
    }
}

fn is_held(machine: &MachineView) -> bool {
    let has_no_deadline =
        matches!(machine.state, State::AwaitingInstall | State::Joining) && machine.deadline.is_none();
    // Each member waits a moment for its turn, before a reason is known.
    let has_reason = machine.state != State::Joining || machine.status.contains(':');
    let is_unreachable = machine.state == State::Pending && machine.power.iter().any(|it| it.fault.is_some());
    is_unreachable || has_no_deadline && has_reason
}
