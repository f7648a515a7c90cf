//! Names of the things that a lab declares. All are kept in lower case.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mac::MacAddr;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadName {
    #[error(
        "{0:?} is not a name that DNS allows; use 1 to 63 letters, digits and hyphens, with no hyphen first or last"
    )]
    Label(String),
    #[error(
        "{0:?} is not a domain that DNS allows; join names of letters, digits and hyphens with dots, as in lab.example.com"
    )]
    Domain(String),
    #[error(
        "{0:?} cannot be a name; start with a letter or digit and use at most 63 letters, digits, dots, hyphens and underscores"
    )]
    Identifier(String),
}

fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

fn is_domain(text: &str) -> bool {
    // Leaves room for a machine's name and a dot within the 253 bytes of a full name.
    text.len() <= 189 && text.split('.').all(is_label)
}

fn is_identifier(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $is_valid:ident, $error:path) => {
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        $(#[$doc])*
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                if $is_valid(text) {
                    Ok(Self(text.to_ascii_lowercase()))
                } else {
                    Err($error(text.to_owned()))
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadName;

            fn try_from(text: String) -> Result<Self, BadName> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(&self.0)
            }
        }
    };
}

name_type!(
    /// A machine's name, which is also its host name and its Kubernetes node name.
    #[schemars(extend("pattern" = "^[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?$"))]
    MachineName, is_label, BadName::Label
);
name_type!(ClusterName, is_label, BadName::Label);
name_type!(Domain, is_domain, BadName::Domain);
name_type!(BmcName, is_identifier, BadName::Identifier);
name_type!(NetworkName, is_identifier, BadName::Identifier);
name_type!(ImageName, is_identifier, BadName::Identifier);
name_type!(StepName, is_identifier, BadName::Identifier);
name_type!(TokenName, is_identifier, BadName::Identifier);
name_type!(WebhookName, is_identifier, BadName::Identifier);
name_type!(ProfileName, is_identifier, BadName::Identifier);

impl MachineName {
    /// For a machine that is not declared. It reads as the MAC again.
    pub fn of_card(mac: MacAddr) -> Self {
        Self(mac.to_string().replace(':', "-"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn machine_names_are_dns_labels_in_lower_case() {
        assert_eq!("Node-1".parse::<MachineName>().unwrap().as_str(), "node-1");
        for text in ["", "_", "node_1", "-a", "a-", "a.b", "nodé", &"a".repeat(64)] {
            assert!(text.parse::<MachineName>().is_err(), "{text}");
        }
    }

    #[test]
    fn identifiers_cannot_leave_a_path() {
        assert!("rocky9.4_min".parse::<ImageName>().is_ok());
        for text in ["..", "a/b", ""] {
            assert!(text.parse::<ImageName>().is_err(), "{text}");
        }
    }
}
