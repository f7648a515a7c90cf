//! Running a program to its end, with an error that shows what it said.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub trait CommandExt {
    /// Runs to the end and returns standard output. Any exit status but 0 is an error.
    fn checked(&mut self) -> Result<String>;

    /// Runs to the end, silently, and tells whether the exit status was 0.
    fn succeeds(&mut self) -> Result<bool>;
}

impl CommandExt for Command {
    fn checked(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success(),
            "{self:?} ended with {}\n{}\n{}",
            output.status,
            last_lines(&stdout, 20),
            last_lines(&String::from_utf8_lossy(&output.stderr), 40),
        );
        Ok(stdout.into_owned())
    }

    fn succeeds(&mut self) -> Result<bool> {
        self.stdin(Stdio::null());
        let output = self.output().with_context(|| cannot_start(self))?;
        Ok(output.status.success())
    }
}

pub(crate) fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|directory| directory.join(program).is_file())
}

pub(crate) fn cannot_start(command: &Command) -> String {
    format!("cannot start {command:?}; scripts/setup.sh installs the lab's tools")
}

pub(crate) fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
