//! A table whose keys are known in advance.

use super::{
    problem::{Checked, Reported},
    spelling,
    value::Value,
};

/// A kind of table.
pub struct Shape {
    /// What messages call it.
    pub kind: &'static str,
    /// How one is written.
    pub example: &'static str,
    /// In groups, so that kinds can share some.
    pub keys: &'static [&'static [&'static str]],
}

impl Shape {
    fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.keys.iter().copied().flatten().copied()
    }
}

pub struct Table<'a> {
    shape: &'static Shape,
    values: Vec<Value<'a>>,
    /// Keys that a refused key seems to stand for. They count as wrong, not as missing.
    meant: Vec<&'static str>,
    has_refused_a_key: bool,
}

impl<'a> Table<'a> {
    pub fn open(value: Value<'a>, shape: &'static Shape) -> Checked<Self> {
        Ok(Self::of(value.entries(shape.example)?, shape))
    }

    /// Refuses every key that the shape lacks.
    pub fn of(mut values: Vec<Value<'a>>, shape: &'static Shape) -> Self {
        let given = values.len();
        let unknown = values.extract_if(.., |value| !shape.keys().any(|key| key == value.key));
        let meant = unknown.filter_map(|value| refuse_key(value, shape)).collect();
        Self { shape, has_refused_a_key: values.len() < given, values, meant }
    }

    /// As [`Self::of`], for keys that are spread over several files.
    pub fn merged(values: impl IntoIterator<Item = Value<'a>>, shape: &'static Shape) -> Self {
        let mut distinct: Vec<Value> = Vec::new();
        for value in values {
            match distinct.iter().find(|first| first.key == value.key) {
                Some(first) => value.refuse_repeat(*first, "remove one of them"),
                None => distinct.push(value),
            }
        }
        Self::of(distinct, shape)
    }

    pub fn kind(&self) -> &'static str {
        self.shape.kind
    }

    pub fn has_refused_a_key(&self) -> bool {
        self.has_refused_a_key
    }

    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        debug_assert!(self.shape.keys().any(|known| known == key), "a {} has no key {key}", self.shape.kind);
        self.values.iter().find(|value| value.key == key).copied()
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(Value<'a>) -> Checked<T>) -> Checked<Option<T>> {
        match self.get(key) {
            Some(value) => read(value).map(Some),
            None if self.meant.contains(&key) => Err(Reported),
            None => Ok(None),
        }
    }

    /// Like [`Self::optional`], with the value itself for later complaints about it.
    pub fn placed<T>(&self, key: &str, read: impl FnOnce(Value<'a>) -> Checked<T>) -> Checked<Option<(T, Value<'a>)>> {
        self.optional(key, |value| Ok((read(value)?, value)))
    }
}

/// Returns the key that this one takes the place of.
fn refuse_key(value: Value, shape: &Shape) -> Option<&'static str> {
    let (key, kind) = (value.key, shape.kind);
    let known: Vec<&str> = shape.keys().collect();
    value.refuse_key(format!("unknown key `{key}` in this {kind} table"), spelling::suggest(key, &known));
    spelling::nearest(key, &known)
}
