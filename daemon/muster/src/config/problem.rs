//! Mistakes in a configuration, and how they are shown.

use std::{
    cell::{Cell, RefCell},
    fmt,
    ops::Range,
    path::{Path, PathBuf},
};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};
use muster_core::text::printable;

use super::{NamedPath, file::Place, redact::redact};

/// Says that the cause of a failure is in the [`Report`] already. Whatever depends on the failed
/// value passes this on in silence, so one mistake makes one error.
#[derive(Debug, Clone, Copy)]
pub struct Reported;

pub type Checked<T> = Result<T, Reported>;

/// Collects like `Result` does, but goes on after a failure so that every item is checked.
pub fn check_all<T>(items: impl IntoIterator<Item = Checked<T>>) -> Checked<Vec<T>> {
    Vec::from_iter(items).into_iter().collect()
}

pub struct Excerpt {
    pub path: PathBuf,
    pub number: usize,
    pub line: String,
    pub span: Range<usize>,
}

impl Excerpt {
    fn snippet<'a>(&'a self, kind: AnnotationKind, label: Option<&'a str>) -> Snippet<'a, Annotation<'a>> {
        Snippet::source(&self.line)
            .path(self.path.to_string_lossy())
            .line_start(self.number)
            .annotation(kind.span(self.span.clone()).label(label))
    }
}

pub struct Problem {
    cause: String,
    mend: String,
    at: Option<Excerpt>,
    other: Option<(Excerpt, &'static str)>,
}

impl Problem {
    pub fn new(cause: impl AsRef<str>, mend: impl AsRef<str>) -> Self {
        let shown = |text: &str| printable(&redact(text), 600);
        Self { cause: shown(cause.as_ref()), mend: shown(mend.as_ref()), at: None, other: None }
    }

    pub fn at(self, place: Place) -> Self {
        Self { at: Some(place.excerpt()), ..self }
    }

    /// Adds the other side of a conflict.
    pub fn and(self, place: Place, label: &'static str) -> Self {
        Self { other: Some((place.excerpt(), label)), ..self }
    }

    fn position(&self) -> Option<(PathBuf, usize, usize)> {
        self.at.as_ref().map(|at| (at.path.clone(), at.number, at.span.start))
    }

    fn group(&self) -> Group<'_> {
        Group::with_title(Level::ERROR.primary_title(&self.cause))
            .elements(self.at.iter().map(|at| at.snippet(AnnotationKind::Primary, None)))
            .elements(self.other.iter().map(|(at, label)| at.snippet(AnnotationKind::Context, Some(label))))
            .element(Level::HELP.message(&self.mend))
    }
}

/// The problems found so far.
#[derive(Default)]
pub struct Report {
    problems: RefCell<Vec<Problem>>,
    lacks_a_file: Cell<bool>,
    pub paths: RefCell<Vec<NamedPath>>,
    /// Nothing will be served from what is read.
    pub is_preview: bool,
}

impl Report {
    pub fn for_preview() -> Self {
        Self { is_preview: true, ..Self::default() }
    }

    pub fn add(&self, problem: Problem) -> Reported {
        self.problems.borrow_mut().push(problem);
        Reported
    }

    pub fn add_unreadable(&self, problem: Problem) -> Reported {
        self.lacks_a_file.set(true);
        self.add(problem)
    }

    /// Whether a file went unread, and with it whatever it declares.
    pub fn lacks_a_file(&self) -> bool {
        self.lacks_a_file.get()
    }

    pub fn conclude<T>(&self, outcome: Checked<T>) -> Result<T, Problems> {
        let mut problems = self.problems.take();
        problems.sort_by_cached_key(Problem::position);
        outcome.ok().filter(|_| problems.is_empty()).ok_or(Problems(problems))
    }
}

/// Everything that is wrong with a configuration, in order of file and line.
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a `file` that the user never sees: `origin` tells where one of its lines came from.
    pub fn without_file(mut self, file: &Path, origin: impl Fn(&str) -> Option<&'static str>) -> Self {
        for problem in &mut self.0 {
            problem.other.take_if(|(at, _)| at.path == file);
            if let Some(origin) = problem.at.take_if(|at| at.path == file).and_then(|at| origin(&at.line)) {
                problem.cause = format!("{origin}: {}", problem.cause);
            }
        }
        self
    }

    /// Each with the number of its line, if it lies in `file`; else with its place in words.
    pub fn by_line(&self, file: &Path) -> impl Iterator<Item = (Option<usize>, String)> {
        self.0.iter().map(move |Problem { cause, mend, at, .. }| match at {
            Some(at) if at.path == file => (Some(at.number), format!("{cause}; {mend}")),
            Some(at) => (None, format!("{}:{}: {cause}; {mend}", at.path.display(), at.number)),
            None => (None, format!("{cause}; {mend}")),
        })
    }

    /// The first problem, and how many follow it.
    pub fn in_one_line(&self) -> String {
        let Some(Problem { cause, mend, at, .. }) = self.0.first() else { return String::new() };
        let place = at.as_ref().map(|at| format!("{}:{}: ", at.path.display(), at.number)).unwrap_or_default();
        let more = match self.len() - 1 {
            0 => String::new(),
            more => format!(" (`muster check` shows {more} more)"),
        };
        format!("{}{cause}; {mend}{more}", printable(&place, 600))
    }

    /// Each problem with its file, line, cause and mend. There is no final newline.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        self.0.iter().map(|problem| renderer.render(&[problem.group()])).collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.render(false))
    }
}

impl fmt::Debug for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Problems {}
