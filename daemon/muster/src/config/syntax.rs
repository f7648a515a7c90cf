//! Parsing a file as TOML, and saving what can be saved of one that does not parse.
//!
//! The parser's own recovery guesses, and its guesses would come back as false errors. So a table
//! with a syntax error is blanked out whole, and the rest of the file is checked as usual.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use toml::de::DeTable;

use super::{
    file::File,
    problem::{Problem, Report},
    redact::holds_private_key,
};

pub struct Document<'a> {
    pub file: &'a File,
    pub root: DeTable<'a>,
    /// The lower-case kind and name of what the blanked tables seem to declare.
    pub lost: Vec<(String, String)>,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a File, report: &Report) -> Self {
        Self::parse_with(file, |_| report)
    }

    /// `report_for` chooses where an error goes by the kinds and names that are lost with it.
    pub fn parse_with<'r>(file: &'a File, report_for: impl Fn(&[(String, String)]) -> &'r Report) -> Self {
        if let (Ok(root), None) = (DeTable::parse(&file.text), file.first_invalid) {
            return Self { file, root: root.into_inner(), lost: Vec::new() };
        }
        let mut text = file.text.clone();
        let mut lost = Vec::new();
        let sections = sections(&file.text);
        let mut broken =
            Vec::from_iter(file.first_invalid.map(|at| (section_at(&sections, at), vec![not_text(file, at)])));
        loop {
            for (section, problems) in broken {
                let section = sections[section].clone();
                let names = declared_names(&file.text[section.clone()]);
                for problem in problems {
                    report_for(&names).add(problem);
                }
                lost.extend(names);
                text.replace_range(section.clone(), &"\n".repeat(section.len()));
            }
            broken = broken_sections(file, &text, &sections);
            if broken.is_empty() {
                break;
            }
        }
        let root = DeTable::parse_recoverable(file.parsable.get_or_init(|| text)).0.into_inner();
        Self { file, root, lost }
    }
}

/// Cuts the text before each table header.
fn sections(text: &str) -> Vec<Range<usize>> {
    // UTF-16 without its mark is one mistake, not one for each table.
    let headers = lines(text).filter(|(at, line)| *at > 0 && line.trim_start().starts_with('['));
    let is_text = !text.contains('\0');
    let cuts: Vec<usize> =
        [0].into_iter().chain(headers.map(|(at, _)| at).filter(|_| is_text)).chain([text.len()]).collect();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn section_at(sections: &[Range<usize>], offset: usize) -> usize {
    sections.partition_point(|section| section.start <= offset) - 1
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| Some((std::mem::replace(next, *next + line.len()), line)))
}

fn broken_sections(file: &File, text: &str, sections: &[Range<usize>]) -> Vec<(usize, Vec<Problem>)> {
    let mut suspects = BTreeMap::new();
    for error in errors(text) {
        suspects.entry(section_at(sections, error.span.start)).or_insert(error);
    }
    // An unclosed bracket upsets the tables after it too, but only its own fails when parsed alone.
    let mut broken: Vec<_> =
        suspects.keys().map(|&index| (index, own_problems(file, text, &sections[index]))).collect();
    broken.retain(|(_, problems)| !problems.is_empty());
    if !broken.is_empty() {
        return broken;
    }
    // What is left are tables that clash with an earlier one.
    let header =
        |section: &Range<usize>| file.text[section.clone()].split([']', '\n']).next().unwrap_or_default().trim();
    let first_with: HashMap<&str, usize> =
        sections.iter().rev().map(|section| (header(section), section.start)).collect();
    suspects.retain(|&index, _| !text[sections[index].clone()].trim().is_empty());
    let clash = |(index, error): (usize, Error)| {
        let section = &sections[index];
        let first = first_with[header(section)];
        if first == section.start {
            return (index, vec![not_toml(file, 0, &error)]);
        }
        let line = |at| file.place(file.line_at(at).1);
        let problem = Problem::new(format!("{}] is defined twice", header(section)), "remove or rename one of them");
        (index, vec![problem.at(line(section.start)).and(line(first), "first defined here")])
    };
    suspects.into_iter().map(clash).collect()
}

/// A section's first error, and those of later `key = value` lines that are wrong in themselves.
fn own_problems(file: &File, text: &str, section: &Range<usize>) -> Vec<Problem> {
    let text = &text[section.clone()];
    let Some(first) = first_error(text) else { return Vec::new() };
    // A key pasted between plain quotes fails at its first line break, and the key is the real mistake.
    if let Some((at, _)) =
        lines(text).find(|(at, line)| holds_private_key(line) && (*at..at + line.len()).contains(&first.span.start))
    {
        let problem = Problem::new("this is a private key", "keep it secret, and give the public key: its .pub file");
        return vec![problem.at(file.place(file.line_at(section.start + at).1))];
    }
    let later = lines(text).filter(|(at, line)| *at > first.span.start && is_simple_assignment(line));
    let later = later.filter_map(|(at, line)| Some(not_toml(file, section.start + at, &first_error(line)?)));
    [not_toml(file, section.start, &first)].into_iter().chain(later).collect()
}

fn first_error(text: &str) -> Option<Error> {
    errors(text).min_by_key(|error| error.span.start)
}

fn is_simple_assignment(line: &str) -> bool {
    line.split_once(" = ").is_some_and(|(key, value)| {
        key.trim().chars().all(|c| c.is_ascii_lowercase() || c == '_')
            && !["[", "]", "{", "}", "\"\"\"", "'''"].iter().any(|open| value.contains(open))
            && !value.trim_end().ends_with(',')
    })
}

struct Error {
    message: String,
    span: Range<usize>,
}

fn errors(text: &str) -> impl Iterator<Item = Error> {
    DeTable::parse_recoverable(text).1.into_iter().map(|error| {
        let mut span = error.span().unwrap_or_default();
        // The parser notices an unclosed string at the end of the file, far from the mistake.
        if error.message().starts_with("invalid multi-line") && span.start == text.len() {
            let quotes = if error.message().contains("literal") { "'''" } else { "\"\"\"" };
            span = text.rfind(quotes).map_or(span, |at| at..at + quotes.len());
        }
        Error { message: error.message().to_owned(), span }
    })
}

fn not_toml(file: &File, offset: usize, error: &Error) -> Problem {
    let span = offset + error.span.start..offset + error.span.end;
    let line = &file.text[file.line_at(span.start).1];
    let value = line.split_once('=').map(|(_, value)| value.trim());
    let mut cause = error.message.as_str();
    let mend = if error.message.contains("duplicate key") {
        "remove one of the two"
    } else if line.contains(['“', '”', '‘', '’', '„']) {
        "replace the curly quotes with straight ones (\")"
    } else if line.contains(|c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}')) {
        "retype the spaces in this line: one of them is a no-break or other special space"
    } else if error.message.contains("escape") {
        "write a backslash twice, or put the text in single quotes"
    } else if value.is_some_and(|value| !value.starts_with(['"', '\'', '[', '{'])) {
        // The parser speaks of whichever number or date the value looks like.
        if value.is_some_and(|value| !value.is_empty() && first_error(&format!("key = {value}")).is_some()) {
            cause = "the value is not in quotes";
        }
        "put text, addresses and durations in double quotes; only numbers, true and false go without"
    } else {
        "write each line as key = \"value\" or [table.name], and close every quote and bracket"
    };
    Problem::new(format!("this is not valid TOML: {cause}"), mend).at(file.place(span))
}

fn not_text(file: &File, at: usize) -> Problem {
    let end = file.text.ceil_char_boundary(at + 1);
    Problem::new("this line is not valid UTF-8", "save the file as UTF-8").at(file.place(at..end))
}

/// A guess at the kinds and names that a section was meant to declare.
fn declared_names(section: &str) -> Vec<(String, String)> {
    let mut lines = section.lines().filter(|line| !line.trim_start().starts_with('#'));
    let header = if section.trim_start().starts_with('[') { lines.next().map(key_words) } else { None };
    let mut header = header.unwrap_or_default();
    let pair = |words: &[String]| Some((words.first()?.clone(), words.get(1).cloned().unwrap_or_default()));
    let mut names = Vec::from_iter(pair(&header));
    for line in lines {
        if !line.contains('=') {
            // Perhaps a header that has lost its bracket.
            names.extend(pair(&key_words(line)));
        } else if header.len() < 2 {
            let length = header.len();
            header.extend(key_words(line));
            names.extend(pair(&header));
            header.truncate(length);
        }
    }
    names
}

/// The parts of a dotted key or a header, however it is punctuated.
fn key_words(line: &str) -> Vec<String> {
    let key = line.split(['=', '#']).next().unwrap_or_default().to_ascii_lowercase();
    let words = key.split(['"', '\'']).enumerate().flat_map(|(index, part)| {
        let is_quoted = index % 2 == 1;
        part.split(move |c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c) || (is_quoted && c == '.')))
    });
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
