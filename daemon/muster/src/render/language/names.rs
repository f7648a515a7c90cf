//! Mistakes in an operator's template that rendering would pass over in silence.

use minijinja::{Environment, Template};
use serde_json::Value;

/// The line and the cause of the first one. `built_in` is the source that it may extend.
pub(super) fn mistake(
    environment: &Environment,
    own: &Template,
    built_in: &str,
    values: &Value,
) -> Option<(usize, String)> {
    let source = own.source();
    let is_defined = |name: &str| {
        let mut parts = name.split('.');
        match (parts.next().unwrap_or(name), parts.next()) {
            ("super" | "self" | "caller", _) => true,
            ("vars", Some(variable)) => values["vars"].get(variable).is_some() || is_optional(source, variable),
            (first, _) => values.get(first).is_some() || environment.globals().any(|(global, _)| global == first),
        }
    };
    // Also in a branch that is not taken, and in a list, where rendering would let them through.
    let undefined = own.undeclared_variables(true).into_iter().filter(|name| !is_defined(name));
    let undefined = undefined.map(|name| (line_of(source, &name), format!("`{name}` is undefined")));

    let known: Vec<&str> = tags(built_in, "block").map(|(_, name)| name).collect();
    let extends = tags(source, "extends").next().is_some();
    let stray = tags(source, "block").filter(|(_, name)| extends && !known.contains(name));
    let stray =
        stray.map(|(line, name)| (line, format!("there is no block `{name}`; there are: {}", known.join(", "))));
    let lost = extends.then(|| text_outside_blocks(source)).flatten();
    let lost = lost
        .map(|at| (line_at(source, at), "after `extends`, text outside a block is lost; move it into one".to_owned()));
    undefined.chain(stray).chain(lost).min()
}

/// The offset of the first.
fn text_outside_blocks(source: &str) -> Option<usize> {
    let (mut rest, mut depth) = (source, 0_i32);
    loop {
        let start = ["{%", "{#"].iter().filter_map(|mark| rest.find(mark)).min().unwrap_or(rest.len());
        if let Some(at) = rest[..start].find(|c: char| !c.is_whitespace()).filter(|_| depth <= 0) {
            return Some(source.len() - rest.len() + at);
        }
        let is_comment = rest[start..].starts_with("{#");
        let (tag, after) = rest.get(start + 2..)?.split_once(if is_comment { "#}" } else { "%}" })?;
        rest = after;
        match tag.trim_matches(['-', '+']).split_whitespace().next().filter(|_| !is_comment) {
            Some("block" | "macro") => depth += 1,
            Some("set") if !tag.contains('=') => depth += 1,
            Some("endblock" | "endmacro" | "endset") => depth -= 1,
            Some("raw") => rest = rest.split_once("endraw")?.1.split_once("%}")?.1,
            _ => {}
        }
    }
}

/// Whether the template reckons with the variable's absence.
fn is_optional(source: &str, variable: &str) -> bool {
    let packed: String = source.split_whitespace().collect();
    let guards = ["|default", "|d(", "isdefined", "isnotdefined", "isundefined"];
    guards.iter().any(|guard| packed.contains(&format!("vars.{variable}{guard}")))
        || ['"', '\''].iter().any(|quote| packed.contains(&format!("{variable}{quote}invars")))
}

/// The first line on which `name` is a word within a tag.
fn line_of(source: &str, name: &str) -> usize {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_use = |&(at, _): &(usize, &str)| {
        let before = &source[..at];
        let last = |marks: [&str; 2]| marks.iter().filter_map(|mark| before.rfind(mark)).max();
        last(["{{", "{%"]) > last(["}}", "%}"])
            && !before.ends_with(|c| is_in_name(c) || c == '.')
            && !source[at + name.len()..].starts_with(is_in_name)
    };
    source.match_indices(name).find(is_use).map_or(1, |(at, _)| line_at(source, at))
}

/// The line and the next word of each `{% keyword … %}`.
fn tags<'s>(source: &'s str, keyword: &'s str) -> impl Iterator<Item = (usize, &'s str)> {
    source.match_indices("{%").filter_map(move |(at, _)| {
        let mut words =
            source[at + 2..].split(|c: char| c.is_whitespace() || "-+%".contains(c)).filter(|it| !it.is_empty());
        (words.next()? == keyword).then(|| Some((line_at(source, at), words.next()?)))?
    })
}

fn line_at(source: &str, offset: usize) -> usize {
    source[..offset].matches('\n').count() + 1
}
