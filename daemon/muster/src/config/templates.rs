//! `templates` and `variables`: an operator's own documents.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde_json::{Map, Value as Json};
use toml::de::DeValue;

use super::{
    attachment,
    problem::{Checked, check_all},
    table::{Shape, Table},
    value::Value,
};

pub const KEYS: &[&str] = &["templates", "variables"];

const DOCUMENTS: &[&str] = &["kickstart", "preseed", "autoinstall", "ignition", "ipxe", "grub"];
const SHAPE: Shape = Shape { kind: "templates", example: "{ kickstart = \"node.ks.j2\" }", keys: &[DOCUMENTS] };

#[derive(Debug, Clone)]
pub struct OwnTemplate {
    pub path: PathBuf,
    pub text: Arc<str>,
}

#[derive(Debug, Clone, Default)]
pub struct Templates {
    /// By the name of the built-in one that each stands in for.
    pub own: BTreeMap<&'static str, OwnTemplate>,
    pub variables: Map<String, Json>,
}

/// A machine's are laid over its profile's, name by name.
pub fn read(table: &Table, mut base: Templates) -> Checked<Templates> {
    let own = table.optional("templates", own);
    let variables = table.optional("variables", variables);
    base.own.extend(own?.unwrap_or_default());
    base.variables.extend(variables?.unwrap_or_default());
    Ok(base)
}

fn own(value: Value) -> Checked<Vec<(&'static str, OwnTemplate)>> {
    let table = Table::open(value, &SHAPE)?;
    let read = |name: &'static str| {
        table
            .optional(name, |file| Ok((name, OwnTemplate { text: attachment::text(file)?.into(), path: file.path()? })))
    };
    Ok(check_all(DOCUMENTS.iter().copied().map(read))?.into_iter().flatten().collect())
}

fn variables(value: Value) -> Checked<Map<String, Json>> {
    let entries = value.entries("{ rack = 4 }")?.into_iter();
    let read = |entry: Value| match entry.key.contains(char::is_control) {
        true => Err(entry.refuse_key("a variable's name holds a control character", "remove it")),
        false => Ok((entry.key.to_owned(), variable(entry)?)),
    };
    Ok(check_all(entries.map(read))?.into_iter().collect())
}

fn variable(value: Value) -> Checked<Json> {
    Ok(match value.node {
        DeValue::String(_) => value.exact_text()?.into(),
        DeValue::Integer(_) => value.number(i64::MIN..=i64::MAX)?.into(),
        DeValue::Float(number) => {
            let number = number.as_str().parse().ok().and_then(serde_json::Number::from_f64);
            number.ok_or_else(|| value.refuse("this is not a finite number", "put it in quotes"))?.into()
        }
        DeValue::Boolean(truth) => (*truth).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(_) => value.list(variable)?.into(),
        DeValue::Table(_) => variables(value)?.into(),
    })
}
