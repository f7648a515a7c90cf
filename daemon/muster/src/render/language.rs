//! Templates, with a formatter for each language so that a value stays a value.

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value, syntax::SyntaxConfig, value::Serde,
};
use serde::Serialize;

const FUEL: u64 = 1_000_000;

#[derive(Debug, thiserror::Error)]
#[error("cannot render {template}")]
pub struct RenderError {
    template: &'static str,
    source: Error,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Language {
    Ipxe,
    Grub,
    Shell,
    /// The configuration of dnsmasq or ISC dhcpd.
    DhcpServer,
}

impl Language {
    fn word(self, text: &str) -> Result<String, Error> {
        let refuse = |why| Err(Error::new(ErrorKind::InvalidOperation, why));
        match self {
            // GRUB quotes as the shell does.
            Self::Shell | Self::Grub if text.contains('\0') => refuse("a shell word cannot hold a NUL"),
            Self::Shell | Self::Grub => Ok(format!("'{}'", text.replace('\'', r"'\''"))),
            Self::Ipxe if is_plain_to_ipxe(text) => Ok(text.to_owned()),
            // iPXE has no quoting.
            Self::Ipxe => refuse("a value holds something that iPXE would interpret"),
            Self::DhcpServer if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c)) => {
                Ok(text.to_owned())
            }
            Self::DhcpServer => refuse("a value holds something that a DHCP server would interpret"),
        }
    }
}

fn is_plain_to_ipxe(word: &str) -> bool {
    !word.contains(|c: char| c.is_control() || c.is_whitespace())
        && !word.contains("${")
        && !word.starts_with('#')
        && !word.ends_with('\\')
        && !["||", "&&", ";"].contains(&word)
}

pub(super) struct Template {
    pub name: &'static str,
    pub language: Language,
    pub source: &'static str,
}

impl Template {
    pub fn render(&self, values: &impl Serialize) -> Result<String, RenderError> {
        self.try_render(values).map_err(|source| RenderError { template: self.name, source })
    }

    fn try_render(&self, values: &impl Serialize) -> Result<String, Error> {
        let language = self.language;
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment.set_formatter(move |out, _, value: &Value| {
            if value.is_undefined() || value.is_none() {
                return Err(ErrorKind::UndefinedError.into());
            }
            Ok(out.write_str(&language.word(&value.to_string())?)?)
        });
        environment.render_named_str(self.name, self.source, Serde(values))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_real_shell_reads_back_exactly_the_value() {
        let template = Template { name: "t", language: Language::Shell, source: "printf %s {{ v }}" };
        for value in ["", "it's", "$(exit 3) `exit 3` \\", "a\n}\nexit 3", "'\\''", "é\"*"] {
            let script = template.render(&json!({"v": value})).unwrap();
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), value);
        }
    }

    #[test]
    fn what_a_dhcp_server_would_interpret_is_refused() {
        let template = Template { name: "t", language: Language::DhcpServer, source: "{{ v }}" };
        assert_eq!(template.render(&json!({"v": "tftp://10.0.0.1/a-b.efi"})).unwrap(), "tftp://10.0.0.1/a-b.efi");
        for value in ["a,b", "a\"", "a;", "#", "a\nb"] {
            assert!(template.render(&json!({"v": value})).is_err(), "{value}");
        }
    }

    #[test]
    fn what_ipxe_would_interpret_and_missing_values_are_refused() {
        let template = Template { name: "t", language: Language::Ipxe, source: "echo {{ v }}" };
        assert_eq!(template.render(&json!({"v": "ds=nocloud;s=x"})).unwrap(), "echo ds=nocloud;s=x");
        for value in ["a\nshell", "${x}", "||", "#", "a\\", "a b"] {
            assert!(template.render(&json!({"v": value})).is_err(), "{value}");
        }
        assert!(template.render(&json!({})).is_err());
    }
}
