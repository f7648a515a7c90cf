//! Files that a key names, and that are read with the configuration.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use muster_core::secret::Secret;

use super::{credential, encoding, problem::Checked, table::Table, value::Value};

const LARGEST_FILE: u64 = 1 << 20;

pub fn bytes(value: Value) -> Checked<Vec<u8>> {
    let path = value.path()?;
    read_bounded(&path).or_else(|error| match value.text()?.strip_prefix(credential::PREFIX) {
        Some(name) => credential::unread(value, name, &error),
        None => {
            Err(value.refuse(format!("cannot read {}: {error}", path.display()), "give the path of a readable file"))
        }
    })
}

/// Without a byte order mark, and with `\n` line ends.
pub fn text(value: Value) -> Checked<String> {
    decoded(value, &bytes(value)?)
}

/// A password in the table itself or in a file. No complaint repeats it.
pub fn secret(table: &Table, key: &str, file_key: &str) -> Checked<Option<Secret>> {
    password(table, key, file_key, |value, text| match text.is_empty() || text.contains(char::is_control) {
        true => Err(value.refuse_key("a password must be one line, and not empty", "correct it")),
        false => Ok(Secret::new(text.to_owned())),
    })
}

pub fn password<T>(
    table: &Table,
    key: &str,
    file_key: &str,
    checked: impl Fn(Value, &str) -> Checked<T>,
) -> Checked<Option<T>> {
    // Not trimmed: white space counts in a password.
    let inline = table.placed(key, |value| checked(value, value.exact_text()?));
    let filed = table.placed(file_key, |value| checked(value, text(value)?.trim_end_matches('\n')));
    match (inline?, filed?) {
        (Some(_), Some((_, file))) => Err(file.refuse_key(format!("`{key}` is given too"), "keep one of the two")),
        (inline, filed) => Ok(inline.or(filed).map(|(password, _)| password)),
    }
}

pub fn decoded(value: Value, bytes: &[u8]) -> Checked<String> {
    let decoded = encoding::decode(bytes);
    match decoded.first_invalid {
        None => Ok(decoded.text),
        Some(at) => {
            let line = decoded.text[..at].matches('\n').count() + 1;
            Err(value.refuse(format!("line {line} of this file is not UTF-8 text"), "save it as UTF-8"))
        }
    }
}

pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    let found = path.metadata()?;
    if !found.is_file() || found.len() > LARGEST_FILE {
        return Err(io::Error::other("it is not a regular file of at most 1 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// For a file that is read when it is needed, and not with the configuration.
pub fn read_text(path: &Path) -> io::Result<String> {
    let decoded = encoding::decode(&read_bounded(path)?);
    decoded.first_invalid.map_or(Ok(decoded.text), |_| Err(io::Error::other("it is not UTF-8 text")))
}
