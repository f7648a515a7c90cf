//! What is wrong with a file, and what of it is left out.

use std::fmt;

use muster_core::text::printable;

const MOST_FAULTS: usize = 50;
/// An import goes on in spite of its notes, so all those of a large lab must be seen.
const MOST_NOTES: usize = 20_000;
const LONGEST_LINE: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    File,
    /// As a spreadsheet numbers them.
    Row(usize),
    Line(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File => out.write_str("the file"),
            Self::Row(number) => write!(out, "row {number}"),
            Self::Line(number) => write!(out, "line {number}"),
        }
    }
}

#[derive(Default)]
pub struct Findings {
    faults: Vec<(Place, String)>,
    notes: Vec<(Place, String)>,
}

impl Findings {
    pub fn fault(&mut self, place: Place, cause: impl fmt::Display) {
        self.faults.push((place, cause.to_string()));
    }

    pub fn note(&mut self, place: Place, text: impl fmt::Display) {
        self.notes.push((place, text.to_string()));
    }

    pub fn accept<T>(&mut self, place: Place, read: Result<T, impl fmt::Display>) -> Option<T> {
        read.map_err(|cause| self.fault(place, cause)).ok()
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    /// The notes.
    pub fn conclude(self) -> Result<Vec<String>, Faults> {
        if self.faults.is_empty() {
            Ok(in_order(self.notes, MOST_NOTES))
        } else {
            Err(Faults(in_order(self.faults, MOST_FAULTS)))
        }
    }
}

fn in_order(mut found: Vec<(Place, String)>, most: usize) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    found.retain(|it| seen.insert(it.clone()));
    found.sort_by_key(|(place, _)| *place);
    let more = found.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let line = |(place, text): (Place, String)| match place {
        Place::File => printable(&text, LONGEST_LINE),
        place => format!("{place}: {}", printable(&text, LONGEST_LINE)),
    };
    found.into_iter().take(most).map(line).chain(more).collect()
}

#[derive(Debug, thiserror::Error)]
#[error("nothing was imported:\n  {}", .0.join("\n  "))]
pub struct Faults(Vec<String>);
