//! What must hold for every parser, whatever it is given.
//!
//! The unit tests try each check briefly, and the crate in `fuzz/` at length. No check reaches the network, runs a
//! program or opens a file outside a temporary folder of its own.

mod dhcp;
mod events;
mod targets;
#[cfg(test)]
mod tests;
mod values;

use std::{borrow::Cow, fs, path::PathBuf};

pub use targets::*;

/// Parts an input that stands for several packets, files or sectors.
pub(crate) const SEPARATOR: &[u8] = b"\n--\n";

pub(crate) struct Parser {
    pub name: &'static str,
    /// Panics where a property is broken, and tells whether the parser accepted the input.
    pub check: fn(&[u8]) -> bool,
    /// Inputs that the parser accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Parsers of about the same speed, so that a slow one does not starve the others.
pub struct Target(&'static [Parser]);

impl Target {
    /// To be called before libFuzzer reads its corpus.
    pub fn prepare(&self) {
        // libFuzzer's hook aborts even on a panic that muster catches. One that escapes still ends the run.
        drop(std::panic::take_hook());
        let Some(corpus) = std::env::var_os("MUSTER_FUZZ_CORPUS").map(PathBuf::from) else { return };
        for (choice, parser) in (0..=u8::MAX).zip(self.0) {
            for (number, seed) in (parser.seeds)().iter().enumerate() {
                let path = corpus.join(format!("seed-{}-{number}", parser.name));
                fs::write(path, [&[choice], &seed[..]].concat()).expect("the corpus is a writable folder");
            }
        }
    }

    /// The first byte picks the parser.
    pub fn run(&self, input: &[u8]) {
        if let Some((choice, input)) = input.split_first() {
            (self.0[usize::from(*choice) % self.0.len()].check)(input);
        }
    }
}

pub(crate) fn seeds(all: &[impl AsRef<[u8]>]) -> Vec<Vec<u8>> {
    all.iter().map(|seed| seed.as_ref().to_vec()).collect()
}

pub(crate) fn lossy(input: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(input)
}

pub(crate) fn pieces(mut input: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(at) = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        pieces.push(&input[..at]);
        input = &input[at + SEPARATOR.len()..];
    }
    pieces.push(input);
    pieces
}

/// It can neither forge a line of the journal nor steer a terminal.
#[track_caller]
pub(crate) fn assert_one_line(message: impl ToString) {
    let message = message.to_string();
    assert!(!message.contains(char::is_control), "{message:?}");
}
