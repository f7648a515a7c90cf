//! The declarations of one kind, for others to refer to.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    str::FromStr,
    sync::Arc,
};

use super::{
    problem::{Checked, Reported},
    spelling,
    value::Value,
};

pub struct Catalog<N, T> {
    kind: &'static str,
    valid: BTreeMap<N, Arc<T>>,
    /// Declared, but with a mistake. To name one of these is no further mistake.
    broken: BTreeSet<String>,
    has_every_name: bool,
}

impl<N: Ord, T> Catalog<N, T> {
    pub fn new(kind: &'static str, has_every_name: bool) -> Self {
        Self { kind, valid: BTreeMap::new(), broken: BTreeSet::new(), has_every_name }
    }

    pub fn insert(&mut self, name: N, item: T) {
        self.valid.insert(name, Arc::new(item));
    }

    pub fn get(&self, name: &N) -> Option<Arc<T>> {
        self.valid.get(name).cloned()
    }

    pub fn share(&mut self, name: N, item: Arc<T>) {
        self.valid.insert(name, item);
    }

    pub fn valid(&self) -> impl Iterator<Item = &Arc<T>> {
        self.valid.values()
    }

    pub fn insert_broken(&mut self, name: &str) {
        self.broken.insert(name.to_owned());
    }

    /// Every item, unless some could not be read.
    pub fn all(&self) -> Checked<impl Iterator<Item = &Arc<T>> + Clone> {
        if self.has_every_name && self.broken.is_empty() { Ok(self.valid.values()) } else { Err(Reported) }
    }

    pub fn into_valid(self) -> BTreeMap<N, Arc<T>> {
        self.valid
    }
}

impl<N: Ord + FromStr + Display, T> Catalog<N, T> {
    /// The item that `reference` names.
    pub fn find(&self, reference: Value) -> Checked<Arc<T>> {
        let (kind, name) = (self.kind, reference.text()?);
        if let Some(item) = name.parse().ok().and_then(|name| self.valid.get(&name)) {
            return Ok(item.clone());
        }
        if !self.has_every_name || self.broken.contains(&name.to_ascii_lowercase()) {
            return Err(Reported);
        }
        let valid: Vec<String> = self.valid.keys().map(N::to_string).collect();
        let names: Vec<&str> = valid.iter().chain(&self.broken).map(String::as_str).collect();
        let mend = match spelling::nearest(name, &names) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if names.is_empty() => format!("declare it as [{kind}.{name}]"),
            None => format!("declare it as [{kind}.{name}], or use {}", spelling::alternatives(&names)),
        };
        Err(reference.refuse(format!("unknown {kind} `{name}`"), mend))
    }
}
