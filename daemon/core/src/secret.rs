//! Text that must stay out of logs.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A token or password. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares without stopping at the first difference, so that timing gives nothing away.
    pub fn matches(&self, offered: &str) -> bool {
        let differences =
            self.0.bytes().zip(offered.bytes()).fold(0, |sum, (a, b)| std::hint::black_box(sum | (a ^ b)));
        self.0.len() == offered.len() && differences == 0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(…)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_secret_matches() {
        let secret = Secret::new("abcd".into());
        assert!(secret.matches("abcd"));
        for offered in ["", "abc", "abcde", "abce"] {
            assert!(!secret.matches(offered), "{offered}");
        }
        assert!(!format!("{secret:?}").contains("abcd"));
    }
}
