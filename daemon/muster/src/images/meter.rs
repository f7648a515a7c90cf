//! Showing how far a long transfer has come.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};
use muster_core::text::byte_size;

const BETWEEN_LINES: Duration = Duration::from_secs(15);
const BAR: &str = "{wide_msg} {bar:20} {binary_bytes}/{binary_total_bytes} {binary_bytes_per_sec} {eta}";
const COUNTER: &str = "{wide_msg} {binary_bytes} {binary_bytes_per_sec}";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    Log,
    /// Whoever ran the command, on its standard error.
    Operator,
}

impl Audience {
    pub fn tell(self, news: &str) {
        match self {
            Self::Log => tracing::info!("{news}"),
            Self::Operator => eprintln!("{news}"),
        }
    }

    pub fn meter(self, task: String, done: u64, total: Option<u64>) -> Meter {
        let bar = (self == Self::Operator && io::stderr().is_terminal()).then(|| {
            let style = ProgressStyle::with_template(if total.is_some() { BAR } else { COUNTER });
            let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_position(done);
            bar.reset_eta();
            bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())).with_message(task.clone())
        });
        Meter { audience: self, task, done, total, bar, last_line: Instant::now() }
    }
}

pub(super) struct Meter {
    audience: Audience,
    task: String,
    done: u64,
    total: Option<u64>,
    bar: Option<ProgressBar>,
    last_line: Instant,
}

impl Meter {
    pub fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        if let Some(bar) = &self.bar {
            bar.set_position(self.done);
        } else if self.last_line.elapsed() >= BETWEEN_LINES {
            self.last_line = Instant::now();
            let total = self.total.map(|total| format!(" of {}", byte_size(total))).unwrap_or_default();
            self.audience.tell(&format!("{}: {}{total}", self.task, byte_size(self.done)));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
