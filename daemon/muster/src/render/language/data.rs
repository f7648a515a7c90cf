//! YAML and JSON. A template is parsed with a token in place of each value, and the values are
//! put into the parsed data, so that no value ever meets the parser.

use std::fmt::Write;

use serde_json::Value;

use super::{Piece, Rendered, as_text};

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
    let complaint = |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
    serde_saphyr::from_str(&text).map(|data| tokens.fill(data)).map_err(complaint)
}

struct Tokens {
    fence: String,
    values: Vec<Value>,
}

impl Tokens {
    fn fill(&self, data: Value) -> Value {
        match data {
            Value::String(text) => match text.split(&self.fence).collect::<Vec<_>>()[..] {
                ["", index, ""] => self.value(index),
                _ => self.fill_text(&text).into(),
            },
            Value::Array(items) => items.into_iter().map(|item| self.fill(item)).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, item)| (self.fill_text(&key), self.fill(item))).collect()
            }
            other => other,
        }
    }

    fn fill_text(&self, text: &str) -> String {
        let parts = text.split(&self.fence).enumerate();
        parts.map(|(at, part)| if at % 2 == 0 { part.to_owned() } else { as_text(&self.value(part)) }).collect()
    }

    fn value(&self, index: &str) -> Value {
        index.parse().ok().and_then(|index: usize| self.values.get(index).cloned()).unwrap_or_default()
    }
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
