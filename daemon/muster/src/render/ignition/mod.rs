//! Fedora CoreOS, RHCOS and SCOS: one Ignition config for the live system, and one for the installed.

mod installed;
mod live;
mod openshift;
mod partitions;

use data_encoding::BASE64;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub use installed::for_clone;
pub(super) use installed::{order_settings, preview};
pub(super) use live::{arguments, live};
pub use openshift::guestinfo;
pub(super) use openshift::role_preview;

pub(super) const HOOKS: &str = include_str!("../../../../../templates/ignition.sh");

const SPEC: &str = "3.3.0";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Text stays readable.
fn resource(content: impl AsRef<[u8]>) -> Value {
    match str::from_utf8(content.as_ref()) {
        Ok(text) if text.is_ascii() => json!({"source": format!("data:,{}", utf8_percent_encode(text, ESCAPED))}),
        _ => packed(content),
    }
}

fn packed(content: impl AsRef<[u8]>) -> Value {
    json!({"source": format!("data:;base64,{}", BASE64.encode(content.as_ref()))})
}

fn file(path: &str, mode: u32, content: impl AsRef<[u8]>) -> Value {
    json!({"path": path, "mode": mode, "overwrite": true, "contents": resource(content)})
}

fn unit(name: &str, contents: &str) -> Value {
    json!({"name": name, "enabled": true, "contents": contents})
}

/// Ignition refuses a list that repeats an item.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// Without nulls, empty lists and empty tables.
fn pruned(value: Value) -> Value {
    let is_empty = |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
    match value {
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key, pruned(value))).filter(|(_, value)| !is_empty(value)).collect()
        }
        other => other,
    }
}
