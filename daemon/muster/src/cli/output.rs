//! Writing to standard output.

use std::{
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

use console::{Alignment, Style, measure_text_width, pad_str};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

/// Output was piped to something like `head`, which has had enough.
#[derive(Debug, thiserror::Error)]
#[error("the reader has gone")]
pub(super) struct ReaderGone;

enum Mode {
    Text,
    /// `--json`. These lines are the answer, unless the command gives a better one.
    Gathering(Vec<String>),
    Answered,
}

static MODE: Mutex<Mode> = Mutex::new(Mode::Text);

fn mode() -> MutexGuard<'static, Mode> {
    MODE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, nothing but JSON is printed.
pub(super) fn speak_json() {
    *mode() = Mode::Gathering(Vec::new());
}

pub(super) fn is_json() -> bool {
    !matches!(*mode(), Mode::Text)
}

/// For a command that has run to its end.
pub(super) fn finish() -> anyhow::Result<()> {
    let lines = if let Mode::Gathering(lines) = &mut *mode() { std::mem::take(lines) } else { return Ok(()) };
    json(&serde_json::json!({"lines": lines}))
}

pub(super) fn line(text: &str) -> anyhow::Result<()> {
    match &mut *mode() {
        Mode::Text => return write(text.trim_end()),
        Mode::Gathering(lines) => lines.extend(text.trim_end().lines().map(str::to_owned)),
        Mode::Answered => {}
    }
    Ok(())
}

fn write(text: &str) -> anyhow::Result<()> {
    writeln!(io::stdout(), "{text}").map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ReaderGone.into(),
        _ => anyhow::Error::new(error).context("cannot write the output"),
    })
}

/// Prints nothing without `--json`.
pub(super) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    if is_json() { json_lines([serde_json::to_string_pretty(value)?]) } else { Ok(()) }
}

/// For a command whose answer is any number of objects, also none.
pub(super) fn json_lines(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    *mode() = Mode::Answered;
    lines.into_iter().try_for_each(|line| write(&line))
}

/// A column headed `STATE` or `PHASE` has colours, on a terminal.
pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let coloured = |mut row: [String; N]| {
        let states = row.iter_mut().zip(header).filter(|(_, heading)| matches!(*heading, "STATE" | "PHASE"));
        states.for_each(|(cell, _)| *cell = style_of(cell).apply_to(&cell).to_string());
        row
    };
    let headings = header.map(|heading| Style::new().bold().apply_to(heading).to_string());
    let rows: Vec<[String; N]> = [headings].into_iter().chain(rows.into_iter().map(coloured)).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width + 2, Alignment::Left, None));
        line(&cells.collect::<String>())
    })
}

/// For the state of a machine, a cluster or an image. It adds nothing off a terminal, or with `NO_COLOR`.
pub(super) fn style_of(state: &str) -> Style {
    match state.trim() {
        "failed" | "unusable" => Style::new().red().bold(),
        "awaiting-install" | "partial" => Style::new().yellow(),
        "installed" | "joined" | "ready" | "pulled" | "local" => Style::new().green(),
        "discovered" => Style::new().magenta(),
        "booting" | "installing" | "rebooting" | "joining" | "preparing" | "bootstrapping" | "forming" => {
            Style::new().cyan()
        }
        _ => Style::new(),
    }
}

pub(super) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(super) fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
