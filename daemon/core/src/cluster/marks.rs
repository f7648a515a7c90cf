//! The labels and taints of a node.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Marks {
    pub labels: BTreeMap<MarkKey, MarkValue>,
    /// `None` leaves kubeadm's own, which keeps workloads off a control plane.
    pub taints: Option<Vec<Taint>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MarkKey(String);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MarkValue(String);

/// Its JSON is Kubernetes's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: MarkKey,
    #[serde(default)]
    pub value: MarkValue,
    pub effect: Effect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Debug, thiserror::Error)]
pub enum BadMark {
    #[error("Kubernetes takes no key {0:?}; give NAME or DOMAIN/NAME, with a name of {WORD}")]
    Key(String),
    #[error("Kubernetes takes no value {0:?}; give {WORD}")]
    Value(String),
    #[error(
        "{0:?} is not a taint; write KEY=VALUE:EFFECT or KEY:EFFECT with NoSchedule, PreferNoSchedule or NoExecute"
    )]
    Taint(String),
}

const WORD: &str = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

impl FromStr for MarkKey {
    type Err = BadMark;

    fn from_str(text: &str) -> Result<Self, BadMark> {
        let (domain, name) = text.split_once('/').unwrap_or(("none", text));
        let is_label = |label: &str| is_word(label) && !label.contains(|c: char| c == '_' || c.is_ascii_uppercase());
        let is_valid = domain.len() <= 253 && domain.split('.').all(is_label) && is_word(name);
        is_valid.then(|| Self(text.to_owned())).ok_or_else(|| BadMark::Key(text.to_owned()))
    }
}

impl FromStr for MarkValue {
    type Err = BadMark;

    fn from_str(text: &str) -> Result<Self, BadMark> {
        (text.is_empty() || is_word(text)).then(|| Self(text.to_owned())).ok_or_else(|| BadMark::Value(text.to_owned()))
    }
}

impl FromStr for Taint {
    type Err = BadMark;

    fn from_str(text: &str) -> Result<Self, BadMark> {
        let (pair, effect) = match text.rsplit_once(':') {
            Some((pair, "NoSchedule")) => (pair, Effect::NoSchedule),
            Some((pair, "PreferNoSchedule")) => (pair, Effect::PreferNoSchedule),
            Some((pair, "NoExecute")) => (pair, Effect::NoExecute),
            _ => return Err(BadMark::Taint(text.to_owned())),
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self { key: key.parse()?, value: value.parse()?, effect })
    }
}

impl fmt::Display for MarkKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

impl Taint {
    /// A node has at most one taint for each.
    pub fn identity(&self) -> String {
        format!("{}:{:?}", self.key, self.effect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taints_are_written_as_for_kubectl() {
        let read = |text: &str| text.parse::<Taint>().map(|taint| serde_json::to_string(&taint).unwrap()).ok();
        assert_eq!(read("a.io/b=c:NoExecute").unwrap(), r#"{"key":"a.io/b","value":"c","effect":"NoExecute"}"#);
        assert_eq!(read("gpu:NoSchedule").unwrap(), r#"{"key":"gpu","value":"","effect":"NoSchedule"}"#);
        for bad in ["gpu", "gpu:noschedule", ":NoSchedule", "a/b/c:NoSchedule", "A.io/b:NoSchedule", "a=b c:NoSchedule"]
        {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
