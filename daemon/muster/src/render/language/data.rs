//! YAML and JSON. A template is parsed with a token in place of each value, and the values are
//! put into the parsed data, so that no value ever meets the parser.

use std::fmt::Write;

use serde_json::Value;

use super::{Language, Piece, Rendered, as_text, quoting};

const LIBRARY_HINT: &str = ", set DuplicateKeyPolicy in Options if acceptable";

/// `Err` is the parser's complaint.
pub(super) fn parse(rendered: &Rendered) -> Result<Value, String> {
    let mut fence = "MusterValue".to_owned();
    while rendered.text.contains(&fence) {
        fence.push('X');
    }
    let (mut text, mut values) = (String::new(), Vec::new());
    for piece in rendered.pieces() {
        match piece {
            Piece::Literal(literal) => text += literal,
            Piece::Value { value, .. } => {
                let is_quoted = text.ends_with(['"', '\'']);
                let _ = write!(text, "{fence}{}{fence}", values.len());
                values.push(if is_quoted { as_text(value).into() } else { value.clone() });
            }
        }
    }
    let tokens = Tokens { fence, values };
    let complaint = |error: serde_saphyr::Error| {
        error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").replace(LIBRARY_HINT, "")
    };
    // cloud-init reads YAML 1.1, where `permissions: 0644` is octal.
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    tokens.fill(serde_saphyr::from_str_with_options(&text, options).map_err(complaint)?).map_err(str::to_owned)
}

struct Tokens {
    fence: String,
    values: Vec<Value>,
}

impl Tokens {
    fn fill(&self, data: Value) -> Result<Value, &'static str> {
        Ok(match data {
            Value::String(text) => match text.split(&self.fence).collect::<Vec<_>>()[..] {
                ["", index, ""] => self.value(index),
                _ => self.fill_text(&text, false)?.into(),
            },
            Value::Array(items) => items.into_iter().map(|item| self.fill(item)).collect::<Result<_, _>>()?,
            Value::Object(members) => {
                let mut filled = serde_json::Map::new();
                for (key, item) in members {
                    let item = match item {
                        Value::Array(commands) if holds_commands(&key) => {
                            commands.into_iter().map(|command| self.fill_command(command)).collect()
                        }
                        item => self.fill(item),
                    };
                    filled.insert(self.fill_text(&key, false)?, item?);
                }
                filled.into()
            }
            other => other,
        })
    }

    /// A command is a line of shell, or else a list of arguments.
    fn fill_command(&self, command: Value) -> Result<Value, &'static str> {
        match command {
            Value::String(line) => self.fill_text(&line, true).map(Value::from),
            arguments => self.fill(arguments),
        }
    }

    fn fill_text(&self, text: &str, is_shell: bool) -> Result<String, &'static str> {
        let mut filled = String::new();
        for (at, part) in text.split(&self.fence).enumerate() {
            filled += &match at % 2 {
                0 => part.to_owned(),
                _ if is_shell => quoting::write(Language::Shell, &filled, &as_text(&self.value(part)))?,
                _ => as_text(&self.value(part)),
            };
        }
        Ok(filled)
    }

    fn value(&self, index: &str) -> Value {
        index.parse().ok().and_then(|index: usize| self.values.get(index).cloned()).unwrap_or_default()
    }
}

/// The keys under which Subiquity and cloud-init run shell.
fn holds_commands(key: &str) -> bool {
    key.ends_with("-commands") || matches!(key, "runcmd" | "bootcmd")
}

/// JSON that YAML 1.1 reads the same: there, some raw characters are line breaks or errors.
pub fn cloud_config(data: &Value) -> String {
    let mut text = "#cloud-config\n".to_owned();
    for c in format!("{data:#}\n").chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                let _ = write!(text, "\\u{:04x}", u32::from(c));
            }
            _ => text.push(c),
        }
    }
    text
}
