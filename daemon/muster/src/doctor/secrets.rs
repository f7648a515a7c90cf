//! Secrets that every user of this host can read.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    Finding, Patient,
    finding::{or_ok, quoted},
};
use crate::{config::redact, face, render::shell_word, ssh::SshKey};

pub fn check(patient: &Patient) -> Vec<Finding> {
    if patient.inspection.files.is_empty() {
        return Vec::new();
    }
    let named = patient.inspection.paths.iter().filter(|named| named.is_secret() || named.credential.is_some());
    let inline =
        patient.inspection.files.iter().filter(|file| fs::read_to_string(file).is_ok_and(|it| holds_secret(&it)));
    let own_keys = [SshKey::path, face::own_file].map(|path| path(&patient.server.state_dir));
    let files: BTreeSet<&PathBuf> = named.map(|named| &named.path).chain(inline).chain(&own_keys).collect();
    let findings = files.into_iter().filter(|path| is_public(path)).map(|path| {
        let finding = Finding::warn(format!("every user can read {}, which holds a secret", path.display()));
        let is_credential =
            patient.inspection.paths.iter().any(|named| named.path == *path && named.credential.is_some());
        let is_owned = |uid: u32| path.metadata().is_ok_and(|found| found.uid() == uid);
        // The daemon must not lose what it reads as one of everybody.
        match patient.account.as_ref().filter(|it| !it.uid.is_root() && !is_owned(it.uid.as_raw()) && !is_credential) {
            Some(account) => finding.run([
                format!("chgrp {} {}", shell_word(&account.group), quoted(path)),
                format!("chmod g=r,o= {}", quoted(path)),
            ]),
            None => finding.run([format!("chmod go= {}", quoted(path))]),
        }
    });
    or_ok(findings.collect(), "no secret is open to every user")
}

fn holds_secret(toml: &str) -> bool {
    toml.lines().filter(|line| !line.trim_start().starts_with('#')).any(|line| redact(line) != line)
}

fn is_public(path: &Path) -> bool {
    let others_may = |path: &Path, bit| path.metadata().is_ok_and(|found| found.mode() & bit != 0);
    path.canonicalize()
        .is_ok_and(|path| others_may(&path, 0o004) && path.ancestors().skip(1).all(|it| others_may(it, 0o001)))
}
