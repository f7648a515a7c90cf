//! `credential:NAME` in place of a path: a file that systemd hands to the service.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use super::{problem::Checked, value::Value};
use crate::unit::{self, Credential, Unit};

pub const PREFIX: &str = "credential:";
/// Those whose content can be any text, or whose readers ask [`is_placeholder`].
const KEYS_WITH_PLACEHOLDER: &[&str] = &[
    "password_file",
    "source",
    "secret_env_files",
    "ssh_identity_file",
    "tls_cert_file",
    "tls_key_file",
    "secret_file",
    "url_file",
];
const PLACEHOLDER: &str = "CREDENTIAL";

fn own_folder() -> Option<PathBuf> {
    env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from).filter(|folder| folder.is_absolute())
}

/// Outside the service, this is the file that systemd will load it from, or else the running service's copy.
pub fn path(value: Value, name: &str) -> Checked<PathBuf> {
    if !unit::is_credential_name(name) {
        let mend = "use letters, digits, `.`, `-` and `_`, as in \"credential:admin.conf\"";
        return Err(value.refuse(format!("{name:?} cannot be the name of a credential"), mend));
    }
    if let Some(folder) = own_folder() {
        return Ok(folder.join(name));
    }
    Ok(match Unit::installed().and_then(|unit| unit.credential(name)) {
        Some(Credential::File(source)) => source,
        _ => Path::new("/run/credentials").join(unit::NAME).join(name),
    })
}

/// What stands for the content of a credential that cannot be read.
pub fn unread(value: Value, name: &str, error: &io::Error) -> Checked<Vec<u8>> {
    let is_out_of_sight = own_folder().is_none()
        && Unit::installed().is_none_or(|unit| match unit.credential(name) {
            Some(Credential::File(_)) => error.kind() == io::ErrorKind::PermissionDenied,
            Some(Credential::Opaque) => true,
            None => false,
        });
    if value.report.is_preview && is_out_of_sight && KEYS_WITH_PLACEHOLDER.iter().any(|key| value.key.ends_with(key)) {
        return Ok(PLACEHOLDER.into());
    }
    let mend = format!(
        "give {} the line LoadCredential={name}:FILE with a file that exists, and restart it: \
         a reload passes no new credential",
        unit::NAME
    );
    Err(value.refuse(format!("cannot read the credential {name}: {error}"), mend))
}

pub fn is_placeholder(value: Value, text: &str) -> bool {
    value.report.is_preview && text == PLACEHOLDER
}
