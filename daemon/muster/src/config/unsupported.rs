//! Keys and values that belong to muster's configuration, but that this version cannot act on.

pub struct Keys {
    kinds: &'static [&'static str],
    keys: &'static [&'static str],
    pub mend: &'static str,
}

const KEYS: &[Keys] = &[Keys {
    kinds: &["cluster"],
    keys: &["method", "base_domain", "pull_secret_file", "bootstrap"],
    mend: "remove it; this version knows only kubeadm clusters",
}];

const VALUES: &[(&str, &[&str])] = &[("kind", &["openshift"])];

pub fn key(kind: &str, key: &str) -> Option<&'static Keys> {
    KEYS.iter().find(|entry| entry.kinds.contains(&kind) && entry.keys.contains(&key))
}

pub fn is_value(key: &str, value: &str) -> bool {
    VALUES.iter().any(|(name, values)| *name == key && values.iter().any(|known| known.eq_ignore_ascii_case(value)))
}
