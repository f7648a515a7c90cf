//! The settings of one cloud as they are written, in a file or in `OS_*` variables.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::Value as Json;

/// Read as they are spelled, so that the password `0123` or `no` stays that.
const TEXTS: &[&str] = &[
    "profile",
    "auth_type",
    "auth_url",
    "username",
    "user_id",
    "password",
    "user_domain_id",
    "user_domain_name",
    "project_id",
    "project_name",
    "project_domain_id",
    "project_domain_name",
    "domain_id",
    "domain_name",
    "default_domain",
    "system_scope",
    "application_credential_id",
    "application_credential_name",
    "application_credential_secret",
    "endpoint",
    "baremetal_endpoint_override",
    "baremetal_region_name",
    "cacert",
    "verify",
    "insecure",
    "cert",
];
/// One word or a list, which is kept with commas.
const LISTS: &[&str] = &["region_name", "interface", "baremetal_interface"];
const OLD_NAMES: &[(&str, &str)] = &[
    ("auth_plugin", "auth_type"),
    ("tenant_id", "project_id"),
    ("tenant_name", "project_name"),
    ("default_domain_id", "default_domain"),
    ("endpoint_type", "interface"),
    ("baremetal_endpoint_type", "baremetal_interface"),
    ("baremetal_endpoint", "baremetal_endpoint_override"),
];

/// What stands under `auth` is lifted out of it, since OpenStack's tools take most keys in either place.
#[derive(Clone, Default)]
pub struct Settings {
    values: BTreeMap<String, String>,
    /// Each has settings of its own. The first is the default.
    regions: Vec<(String, Settings)>,
}

impl Settings {
    pub fn of_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let mut settings = Self::default();
        pairs.into_iter().for_each(|(key, value)| settings.set(&usual_name(key), value));
        settings
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        debug_assert!(TEXTS.contains(&key) || LISTS.contains(&key), "{key} is never read");
        self.values.get(key).map(String::as_str)
    }

    pub fn first_of(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key))
    }

    pub fn set(&mut self, key: &str, value: String) {
        if !value.is_empty() {
            self.values.insert(key.to_owned(), value);
        }
    }

    pub fn under(mut self, upper: Self) -> Self {
        self.values.extend(upper.values);
        Self { regions: if upper.regions.is_empty() { self.regions } else { upper.regions }, ..self }
    }

    /// With one `region_name`, and with what is set for that region alone.
    pub fn in_region(mut self, chosen: Option<&str>) -> Self {
        let named = self.get("region_name").and_then(|names| names.split(',').next());
        let listed = self.regions.first().map(|(name, _)| name.as_str());
        let Some(region) = chosen.or(listed).or(named).map(str::to_owned) else { return self };
        let own = self.regions.iter().find(|(name, _)| *name == region).map(|(_, own)| own.clone());
        self.set("region_name", region);
        self.under(own.unwrap_or_default())
    }
}

fn usual_name(key: &str) -> String {
    let key = key.to_ascii_lowercase().replace('-', "_");
    OLD_NAMES.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| (*new).to_owned())
}

fn words(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn region(entry: &Json) -> (String, Settings) {
    let own = entry["values"].as_object().into_iter().chain(entry["values"]["auth"].as_object()).flatten();
    (words(entry.get("name").unwrap_or(entry)), Settings::of_pairs(own.map(|(key, value)| (&**key, words(value)))))
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Settings {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the settings of a cloud")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let mut auth = None;
        while let Some(key) = map.next_key::<String>()? {
            match &*usual_name(&key) {
                "auth" => auth = map.next_value()?,
                "regions" => {
                    self.regions = map.next_value::<Option<Vec<Json>>>()?.iter().flatten().map(region).collect();
                }
                key if TEXTS.contains(&key) => self.set(key, map.next_value::<Option<String>>()?.unwrap_or_default()),
                key if LISTS.contains(&key) => self.set(key, words(&map.next_value()?)),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self.under(auth.unwrap_or_default()))
    }
}
