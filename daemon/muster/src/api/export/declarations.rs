//! The machines' tables as their files have them, without the secrets that are written into them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use muster_core::name::MachineName;
use toml::{Table, Value};

use crate::config::{self, Machine, encoding};

/// In any case, for a step's `env`.
const SECRET_KEY_ENDS: [&str; 4] = ["password", "passwd", "secret", "token"];

#[derive(Debug, thiserror::Error)]
#[error("{} no longer declares {name} as the daemon has it; run `muster reload` first", file.display())]
pub struct ExportError {
    name: MachineName,
    file: PathBuf,
}

pub(super) fn of(machines: &[Arc<Machine>]) -> Result<String, ExportError> {
    let mut files: HashMap<&Path, HashMap<String, Value>> = HashMap::new();
    let mut tables = Vec::new();
    for machine in machines {
        let (name, file) = (&machine.name, &machine.file);
        let Some(Value::Table(mut table)) = files.entry(file).or_insert_with(|| tables_in(file)).remove(name.as_str())
        else {
            return Err(ExportError { name: name.clone(), file: file.clone() });
        };
        let mut text = format!("[machine.{name}]\n");
        for key in take_secrets(&mut table, "") {
            text += &format!("# `{key}` is left out, as it holds a secret; put that in a file that git ignores\n");
        }
        if has_relative_paths(&table) {
            let folder = file.parent().unwrap_or(file).display().to_string();
            text += &format!("# Its relative paths start at {}\n", muster_core::text::printable(&folder, 500));
        }
        text.extend(["mac", "ip", "nics"].map(|key| config::table_lines(Table::from_iter(table.remove_entry(key)))));
        tables.push(text + &config::table_lines(table));
    }
    Ok(tables.join("\n"))
}

/// By names in lower case. Empty if the file cannot be read.
fn tables_in(file: &Path) -> HashMap<String, Value> {
    let root = std::fs::read(file).ok().and_then(|bytes| encoding::decode(&bytes).text.parse::<Table>().ok());
    let Some(Value::Table(machines)) = root.and_then(|mut root| root.remove("machine")) else { return HashMap::new() };
    machines.into_iter().map(|(name, table)| (name.to_ascii_lowercase(), table)).collect()
}

/// Tells their keys. `within` is the table's own. A list goes whole, since the rest of it would mean something else.
fn take_secrets(table: &mut Table, within: &str) -> Vec<String> {
    let mut taken = Vec::new();
    table.retain(|key, value| {
        let items = match value {
            Value::Array(items) => &mut items[..],
            other => std::slice::from_mut(other),
        };
        let is_named_so = SECRET_KEY_ENDS.iter().any(|end| key.to_ascii_lowercase().ends_with(end));
        // A BMC's address may have a user and a query, and is refused with a password.
        let is_secret = (within, key) != ("bmc", "address")
            && items.iter().filter_map(Value::as_str).any(|text| is_named_so || holds_secret(text));
        if is_secret {
            taken.push(key.escape_default().to_string());
        } else {
            taken.extend(items.iter_mut().filter_map(Value::as_table_mut).flat_map(|inner| take_secrets(inner, key)));
        }
        !is_secret
    });
    taken
}

fn holds_secret(text: &str) -> bool {
    let text = match text.strip_prefix("ssh://").and_then(|rest| rest.split_once('@')) {
        // A user alone is no secret.
        Some((user, place)) if !user.contains([':', '?']) => &format!("ssh://{place}"),
        _ => text,
    };
    config::redact(text) != text
}

fn has_relative_paths(table: &Table) -> bool {
    table.iter().any(|(key, value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().any(|item| match item {
            Value::Table(inner) => has_relative_paths(inner),
            Value::String(text) => {
                let may_be_a_path =
                    key.contains("file") && key != "profile" || text.contains('/') && !text.contains([' ', ':']);
                may_be_a_path && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '.') && !text.contains(':')
            }
            _ => false,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_from_lists_and_variables_and_a_user_or_a_query_in_an_address_stays() {
        let kept = "bmc = { address = 'qemu+ssh://ops@kvm1/system?keyfile=/key', password_file = 'p' }
            post = [{ git = 'ssh://git@example.com/r', args = ['-v'], env = { TOKENS = '2' } }]";
        let whole = kept
            .replace("password_file", "args = ['-v', 'https://admin:hunter2@pdu1/'], password_file")
            .replace("TOKENS", "DB_PASSWORD = 'hunter2', address = 'ssh://a:hunter2@h', TOKENS");
        let mut table: Table = whole.parse().unwrap();
        let mut taken = take_secrets(&mut table, "");
        taken.sort();
        assert_eq!(taken, ["DB_PASSWORD", "address", "args"]);
        assert_eq!(table, kept.parse().unwrap());
        assert!(holds_secret("ssh://git@example.com/r?key=hunter2"));
    }
}
