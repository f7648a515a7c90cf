//! Templates in which a value stays a value.
//!
//! A template is rendered with a mark in place of each value. The values go in afterwards, when it
//! is known what stands before each: inside quotes a value is written otherwise than outside.

mod data;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod names;
mod quoting;
mod shell;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};

pub(super) use data::cloud_config;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, syntax::SyntaxConfig, value::Serde};
pub use quoting::word as shell_word;
use serde::Serialize;
use serde_json::Value;

use crate::config::OwnTemplate;

const FUEL: u64 = 1_000_000;
/// On both sides of a value's number. No template holds one.
const MARK: char = '\0';
/// No key of an operator's variables is like it: they hold no control characters.
const CODE: &str = "\0code";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{template}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct RenderError {
    /// The path of an operator's template, or the name of a built-in one.
    template: String,
    line: Option<usize>,
    cause: String,
}

impl RenderError {
    pub(super) fn new(template: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { template: template.into(), line: None, cause: cause.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Ipxe,
    Grub,
    Shell,
    Kickstart,
    Preseed,
    /// And JSON. For [`Template::render_data`].
    Yaml,
    /// The configuration of dnsmasq or ISC dhcpd.
    DhcpServer,
}

/// Kickstart is read by Python, which breaks lines at more than `\n`.
fn is_line_break(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}')
}

/// A value that is written as it is, since it is code that muster made.
pub(super) fn code(text: &str) -> Value {
    serde_json::json!({CODE: text})
}

fn as_code(value: &Value) -> Option<&str> {
    value.get(CODE)?.as_str()
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) struct Template {
    /// What an operator's template extends it by.
    pub name: &'static str,
    pub language: Language,
    pub source: &'static str,
}

impl Template {
    pub fn render(&self, values: &impl Serialize) -> Result<String, RenderError> {
        self.render_own(None, values)
    }

    /// Renders `own` in place of this one, if there is one.
    pub fn render_own(&self, own: Option<&OwnTemplate>, values: &impl Serialize) -> Result<String, RenderError> {
        // Our own scripts have values only between words, and an order may be megabytes long.
        let is_always_bare = own.is_none() && matches!(self.language, Language::Shell | Language::Grub);
        let rendered = self.mark(own, values)?;
        let mut text = String::new();
        for piece in rendered.pieces() {
            match piece {
                Piece::Literal(literal) => text += literal,
                Piece::Value { value, offset } => {
                    text += &match as_text(value) {
                        value if is_always_bare && !value.contains('\0') => shell::quoted(&value),
                        value => {
                            quoting::write(self.language, &text, &value).map_err(|why| rendered.error(offset, why))?
                        }
                    };
                }
            }
        }
        Ok(text)
    }

    pub fn render_data(&self, own: Option<&OwnTemplate>, values: &impl Serialize) -> Result<Value, RenderError> {
        data::parse(&self.mark(own, values)?).map_err(|complaint| {
            RenderError::new(
                self.entry_name(own),
                format!("what it renders is not valid YAML or JSON; in that text, {complaint}"),
            )
        })
    }

    fn entry_name(&self, own: Option<&OwnTemplate>) -> String {
        own.map_or(self.name.to_owned(), |own| own.path.display().to_string())
    }

    fn mark(&self, own: Option<&OwnTemplate>, values: &impl Serialize) -> Result<Rendered, RenderError> {
        let name = self.entry_name(own);
        let explain = |error| explain(&name, &error);
        let values = serde_json::to_value(values).map_err(|error| RenderError::new(&name, error.to_string()))?;
        let marked = Marked::default();
        let mut environment = environment(marked.clone()).map_err(explain)?;
        environment.add_template(self.name, self.source).map_err(explain)?;
        if let Some(own) = own {
            // Ours drop the line break after a tag. In theirs, that would join two commands unnoticed.
            environment.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().map_err(explain)?);
            environment.add_template(&name, &own.text).map_err(explain)?;
        }
        let template = environment.get_template(&name).map_err(explain)?;
        if own.is_some()
            && let Some((line, cause)) = names::mistake(&environment, &template, self.source, &values)
        {
            return Err(RenderError { template: name.clone(), line: Some(line), cause });
        }
        let (text, spans) = template.render_with_spans(Serde(&values)).map_err(explain)?;
        let origins = spans.iter().map(|span| (span.output_range().end, span.name().to_owned(), span.line())).collect();
        let values = std::mem::take(&mut *marked.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(Rendered { text, values, origins })
    }
}

type Marked = Arc<Mutex<Vec<Value>>>;

fn environment<'source>(marked: Marked) -> Result<Environment<'source>, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // What a macro or `super()` gives then counts as safe: its values are marked already.
    environment.set_auto_escape_callback(|_| AutoEscape::Custom("marks".into()));
    environment.set_debug(true);
    environment.set_fuel(Some(FUEL));
    environment.add_filter("shell", |text: String| shell::quoted(&text));
    environment.set_formatter(move |out, _, value: &minijinja::Value| {
        if let Some(text) = value.as_str().filter(|_| value.is_safe()) {
            return Ok(out.write_str(text)?);
        }
        if value.is_none() || holds_undefined(value, 0) {
            return Err(ErrorKind::UndefinedError.into());
        }
        let value =
            serde_json::to_value(value).map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))?;
        if let Some(code) = as_code(&value) {
            return Ok(out.write_str(code)?);
        }
        let mut marked = marked.lock().unwrap_or_else(PoisonError::into_inner);
        write!(out, "{MARK}{}{MARK}", marked.len())?;
        marked.push(value);
        Ok(())
    });
    Ok(environment)
}

/// A namespace can be made to hold itself, and then has no value that could be written.
fn holds_undefined(value: &minijinja::Value, depth: usize) -> bool {
    use minijinja::value::ValueKind::{Map, Seq};
    const DEEPEST: usize = 100;
    let mut items = matches!(value.kind(), Map | Seq).then(|| value.try_iter().ok()).flatten().into_iter().flatten();
    value.is_undefined()
        || depth > DEEPEST
        || items.any(|item| {
            let member = if value.kind() == Map { value.get_item(&item).unwrap_or_default() } else { item };
            holds_undefined(&member, depth + 1)
        })
}

/// The innermost error has the place. Its debug text is not used, as that lists the values.
fn explain(entry: &str, error: &Error) -> RenderError {
    let causes = std::iter::successors(Some(error), |error| std::error::Error::source(*error)?.downcast_ref());
    let error = causes.last().unwrap_or(error);
    let expression = error.template_source().zip(error.range()).and_then(|(source, range)| source.get(range));
    let cause = match (error.kind(), expression, error.detail()) {
        (ErrorKind::UndefinedError, Some(expression), _) => format!("`{expression}` is undefined, or has no value"),
        (kind, _, Some(detail)) if detail.contains("end of comment") => {
            format!(
                "{kind}: `{{#` begins a comment; put shell such as `${{#name}}` between {{% raw %}} and {{% endraw %}}"
            )
        }
        (kind, _, Some(detail)) => format!("{kind}: {detail}"),
        (kind, ..) => kind.to_string(),
    };
    RenderError { template: error.name().unwrap_or(entry).to_owned(), line: error.line(), cause }
}

struct Rendered {
    /// With marks.
    text: String,
    values: Vec<Value>,
    /// Where each stretch of the text ends, with the template and the line that made it.
    origins: Vec<(usize, String, usize)>,
}

enum Piece<'a> {
    Literal(&'a str),
    Value { value: &'a Value, offset: usize },
}

impl Rendered {
    fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut end = 0;
        self.text.split(MARK).enumerate().map(move |(at, part)| {
            end += part.len() + 1;
            let value = part.parse().ok().filter(|_| at % 2 == 1).and_then(|index: usize| self.values.get(index));
            value.map_or(Piece::Literal(part), |value| Piece::Value { value, offset: end - 1 })
        })
    }

    fn error(&self, offset: usize, cause: &str) -> RenderError {
        let origin = self.origins.iter().find(|(end, ..)| offset < *end);
        RenderError {
            template: origin.map(|(_, name, _)| name.clone()).unwrap_or_default(),
            line: origin.map(|(.., line)| *line),
            cause: cause.to_owned(),
        }
    }
}
