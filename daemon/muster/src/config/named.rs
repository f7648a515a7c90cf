//! The paths that a configuration names.

use std::path::{Path, PathBuf};

use super::value::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedPath {
    pub key: String,
    pub path: PathBuf,
    /// The name of the systemd credential that it stands for.
    pub credential: Option<String>,
    /// Where it is written.
    pub file: PathBuf,
    pub line: usize,
    /// As it is written there, with its quotes.
    pub literal: String,
}

impl NamedPath {
    pub(super) fn of(value: Value, path: &Path, credential: Option<&str>) -> Self {
        let file = value.place.file;
        Self {
            key: value.key.to_owned(),
            path: path.to_owned(),
            credential: credential.map(str::to_owned),
            file: file.path.clone(),
            line: file.line_at(value.place.start).0,
            literal: value.place.text().to_owned(),
        }
    }

    pub fn is_secret(&self) -> bool {
        matches!(
            self.key.as_str(),
            "kubeconfig"
                | "pull_secret_file"
                | "clouds_file"
                | "ssh_identity_file"
                | "secret_env_files"
                | "tls_key_file"
        ) || self.key.ends_with("password_file")
    }

    pub fn starts_at_home(&self) -> bool {
        self.literal.trim_start_matches(['"', '\'', ' ']).starts_with("~/")
    }
}
