//! The machines' tables as their files have them, without the secrets that are written into them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use muster_core::name::MachineName;
use toml::{Table, Value};

use crate::config::{self, Machine, encoding};

/// Each has a twin that names a file.
const SECRET_KEYS: [&str; 2] = ["password", "root_password"];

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
        for key in take_secrets(&mut table) {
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

/// Tells their keys.
fn take_secrets(table: &mut Table) -> Vec<String> {
    let mut taken = Vec::new();
    table.retain(|key, value| {
        let is_secret = SECRET_KEYS.contains(&key) || value.as_str().is_some_and(|text| config::redact(text) != text);
        let items = match value {
            _ if is_secret => Vec::new(),
            Value::Array(items) => items.iter_mut().collect(),
            other => vec![other],
        };
        taken.extend(items.into_iter().filter_map(Value::as_table_mut).flat_map(take_secrets));
        taken.extend(is_secret.then(|| key.escape_default().to_string()));
        !is_secret
    });
    taken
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
